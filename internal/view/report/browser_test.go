//go:build unix

package report

import (
	"bufio"
	"bytes"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"example.com/dagrun/internal/must"
	"example.com/dagrun/internal/view/digest"
)

type object = map[string]any

// browser drives headless Chromium through its DevTools pipe, so that it opens no port.
type browser struct {
	t        *testing.T
	commands *os.File
	replies  *bufio.Reader
	session  string
	id       int
	// events are those that came since the page was opened.
	events []string
}

func newBrowser(t *testing.T) *browser {
	if testing.Short() {
		t.Skip("starts a browser")
	}
	program, err := exec.LookPath("chromium")
	if err != nil {
		t.Skip("chromium is not on PATH, so the page is not tested in a browser")
	}
	theirCommands, commands, _ := os.Pipe()
	replies, theirReplies, _ := os.Pipe()
	cmd := exec.Command(program, "--headless", "--remote-debugging-pipe", "--user-data-dir="+t.TempDir(), "--disable-gpu", "--no-first-run",
		"--disable-background-networking", "--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND", "--no-proxy-server")
	if os.Geteuid() == 0 {
		cmd.Args = append(cmd.Args, "--no-sandbox")
	}
	cmd.ExtraFiles, cmd.SysProcAttr = []*os.File{theirCommands, theirReplies}, &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	theirCommands.Close()
	theirReplies.Close()
	t.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		_ = cmd.Wait()
		commands.Close()
		replies.Close()
	})
	b := &browser{t: t, commands: commands, replies: bufio.NewReader(replies)}
	target := b.call("Target.createTarget", object{"url": "about:blank"})["targetId"]
	b.session = fmt.Sprint(b.call("Target.attachToTarget", object{"targetId": target, "flatten": true})["sessionId"])
	for _, domain := range []string{"Page", "Network", "Log", "Runtime"} {
		b.call(domain+".enable", object{})
	}
	return b
}

func (b *browser) call(method string, params object) object {
	b.t.Helper()
	b.id++
	request := object{"id": b.id, "method": method, "params": params}
	if b.session != "" {
		request["sessionId"] = b.session
	}
	text, _ := json.Marshal(request)
	_, err := b.commands.Write(append(text, 0))
	for err == nil {
		var reply struct {
			ID     int            `json:"id"`
			Method string         `json:"method"`
			Result object         `json:"result"`
			Error  jsontext.Value `json:"error"`
		}
		if text, err = b.replies.ReadBytes(0); err == nil {
			err = json.Unmarshal(text[:len(text)-1], &reply)
		}
		if reply.Error != nil {
			b.t.Fatalf("%s: %s", method, reply.Error)
		} else if reply.ID == b.id {
			return reply.Result
		}
		b.events = append(b.events, reply.Method)
	}
	b.t.Fatalf("%s: %v", method, err)
	return nil
}

func (b *browser) eval(script string) string {
	b.t.Helper()
	reply := b.call("Runtime.evaluate", object{"expression": script, "returnByValue": true, "awaitPromise": true})
	if problem := reply["exceptionDetails"]; problem != nil {
		b.t.Fatalf("%s: %v", script, problem)
	}
	return fmt.Sprint(reply["result"].(object)["value"])
}

func (b *browser) expect(script, want string) {
	b.t.Helper()
	if got := b.eval(script); !strings.Contains(got, want) {
		b.t.Errorf("%s is %q, want %q in it", script, got, want)
	}
}

func (b *browser) open(run *digest.Run, logs Logs) {
	path := filepath.Join(b.t.TempDir(), "report.html")
	var page bytes.Buffer
	must.Pass(b.t, Write(&page, run, "html", logs))
	must.Pass(b.t, os.WriteFile(path, page.Bytes(), 0o600))
	b.navigate("Page.navigate", object{"url": "file://" + path})
}

// navigate calls a method that leads to another page, and waits for that to load.
func (b *browser) navigate(method string, params object) {
	b.events = nil
	b.call(method, params)
	must.Eventually(b.t, "the browser has left the page", func() bool {
		b.call("Browser.getVersion", object{}) // events are read with replies
		return slices.Contains(b.events, "Page.frameNavigated")
	})
	b.eval(`new Promise(loaded => document.readyState == "complete" ? loaded() : onload = () => loaded())`)
	b.eval(helpers)
	b.settle()
}

// helpers are what the tests' scripts can use in the page.
const helpers = `
var one = selector => document.querySelector(selector);
var box = target => (typeof target == "string" ? one(target) : target).getBoundingClientRect();
var inside = (inner, outer) => {
	const [a, b] = [box(inner), box(outer)];
	return a.width > 0 && a.left >= b.left - 1 && a.right <= b.right + 1 && a.top >= b.top - 1 && a.bottom <= b.bottom + 1;
};
var shown = selector => all(selector).filter(element => element.checkVisibility());
`

func (b *browser) resize(width, height int) {
	b.call("Emulation.setDeviceMetricsOverride", object{"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false})
}

func (b *browser) click(selector string) {
	b.t.Helper()
	b.eval(fmt.Sprintf(`one(%q).dispatchEvent(new MouseEvent("click", {bubbles: true, cancelable: true}))`, selector))
	b.settle()
}

func (b *browser) enter(selector, text string) {
	b.t.Helper()
	b.eval(fmt.Sprintf(`one(%[1]q).focus(); one(%[1]q).select()`, selector))
	b.call("Input.insertText", object{"text": text})
	b.settle()
}

func (b *browser) number(script string) float64 {
	b.t.Helper()
	return must.Get(strconv.ParseFloat(b.eval(script), 64))
}

func (b *browser) mouse(kind string, x, y float64, more object) {
	event := object{"type": kind, "x": x, "y": y}
	maps.Copy(event, more)
	b.call("Input.dispatchMouseEvent", event)
	b.settle()
}

// expectQuiet checks that the page has fetched nothing, and had no error.
func (b *browser) expectQuiet() {
	b.t.Helper()
	events := strings.Join(b.events, " ")
	if strings.Count(events, "Network.requestWillBeSent") != 1 || strings.Contains(events, "Log.entryAdded") ||
		strings.Contains(events, "exceptionThrown") {
		b.t.Errorf("the page fetched something or had an error: %s", events)
	}
}

// settle waits for the page to handle its pending events and draw.
func (b *browser) settle() {
	b.eval(`new Promise(done => requestAnimationFrame(() => requestAnimationFrame(() => setTimeout(done))))`)
}

func (b *browser) press(key, text string) {
	b.call("Input.dispatchKeyEvent", object{"type": "keyDown", "key": key, "text": text})
	b.settle()
}
