//go:build unix

package report

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"example.com/dagrun/internal/journal"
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
	for _, domain := range []string{"Network", "Log", "Runtime"} {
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

func (b *browser) open(run *digest.Run) {
	path := filepath.Join(b.t.TempDir(), "report.html")
	if err := os.WriteFile(path, []byte(written(b.t, run, "html")), 0o600); err != nil {
		b.t.Fatal(err)
	}
	b.events = nil
	b.call("Page.navigate", object{"url": "file://" + path})
	b.eval(`new Promise(loaded => document.readyState == "complete" ? loaded() : onload = () => loaded())`)
}

// settle waits for the page to handle its pending events and draw.
func (b *browser) settle() {
	b.eval(`new Promise(done => requestAnimationFrame(() => requestAnimationFrame(() => setTimeout(done))))`)
}

func (b *browser) press(key, text string) {
	b.call("Input.dispatchKeyEvent", object{"type": "keyDown", "key": key, "text": text})
	b.settle()
}

func TestPageInABrowser(t *testing.T) {
	const panel = `document.querySelector("aside:target")?.innerText ?? "closed"`
	b := newBrowser(t)
	b.open(sampleRun())
	b.expect(`document.title + document.images.length`, "Ship <it> · dagrun "+journal.Short(sampleRun().ID)+"0")
	b.expect(`[".node", ".node.critical", ".lane:not(.axis)", ".bar.critical"].map(s => document.querySelectorAll(s).length)`, "[5 3 2 3]")
	b.expect(`document.querySelector("#repairs").innerText`, "the mirror is down")
	b.expect(`document.querySelector(".sides").textContent.replace(/\s+/g, " ")`, "Beforeid: fetch run: curl mirror Afterid: copy run: cp cache .")
	b.expect(`document.querySelector("#model tbody").innerText`, "repair\t1\t0\t0\t120")

	b.expect(panel, "closed")
	b.eval(`document.querySelector(".bar.bad[href='#t2']").click()`)
	b.settle()
	b.expect(panel, "log of </script><img src=x")
	b.press("Escape", "")
	b.expect(panel, "closed")

	b.press("/", "/")
	b.call("Input.insertText", object{"text": "build"})
	b.eval(`document.querySelector("#tasks tbody tr:not([hidden]) a").focus()`)
	b.press("Enter", "\r")
	b.expect(panel, "log of build")
	b.press("Escape", "")
	b.expect(`document.activeElement.outerHTML`, `<a href="#t1">build</a>`)

	for scheme, paper := range map[string]string{"light": "rgb(255, 255, 255)", "dark": "rgb(24, 28, 36)"} {
		b.call("Emulation.setEmulatedMedia", object{"features": []object{{"name": "prefers-color-scheme", "value": scheme}}})
		b.expect(`getComputedStyle(document.querySelector("section#graph")).backgroundColor`, paper)
	}
	events := strings.Join(b.events, " ")
	if strings.Count(events, "Network.requestWillBeSent") != 1 || strings.Contains(events, "Log.entryAdded") || strings.Contains(events, "exceptionThrown") {
		t.Errorf("the page fetched something or had an error: %s", events)
	}

	b.open(largeRun(2000))
	b.expect(`document.querySelectorAll(".node").length`, "2000")
	b.eval(`document.querySelector(".bar[href='#t1999']").click()`)
	b.expect(panel, "log of task-1999")
}
