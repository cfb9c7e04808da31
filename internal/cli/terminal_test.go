//go:build unix

package cli_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"

	"example.com/dagrun/internal/modeltest"
)

// terminal is the real command on a real pseudo-terminal, with a scripted model.
type terminal struct {
	t       *testing.T
	dir     string
	command *exec.Cmd
	pty     *os.File
	// screen is all that the command has written, and seen how much of it a test has passed.
	screen string
	seen   int
}

func openTerminal(t *testing.T, planFile, args string, replies ...modeltest.Reply) *terminal {
	t.Parallel()
	c := &terminal{t: t, dir: t.TempDir(), command: exec.Command("dagrun", strings.Fields(args)...)}
	if planFile != "" {
		c.write("plan.yaml", planFile)
	}
	c.command.Dir = c.dir
	c.command.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + c.dir, "TERM=xterm",
		"OPENAI_BASE_URL=" + modeltest.Sequence(t, replies...).URL, "DAGRUN_MODEL=scripted",
	}
	var err error
	if c.pty, err = pty.StartWithSize(c.command, &pty.Winsize{Cols: 80, Rows: 24}); err != nil {
		t.Fatal(err)
	}
	// A command that hangs is ended, so that the test fails with the screen in view.
	watchdog := time.AfterFunc(time.Minute, func() { _ = c.command.Process.Signal(syscall.SIGKILL) })
	t.Cleanup(func() {
		watchdog.Stop()
		_ = c.command.Process.Kill()
		c.pty.Close()
	})
	return c
}

func (c *terminal) write(name, text string) {
	if err := os.WriteFile(filepath.Join(c.dir, name), []byte(text), 0o600); err != nil {
		c.t.Fatal(err)
	}
}

func (c *terminal) read() bool {
	chunk := make([]byte, 4096)
	n, err := c.pty.Read(chunk)
	c.screen += string(chunk[:n])
	return err == nil
}

// sees waits for each text to appear, in order.
func (c *terminal) sees(texts ...string) {
	c.t.Helper()
	for _, text := range texts {
		for !strings.Contains(c.screen[c.seen:], text) {
			if !c.read() && !strings.Contains(c.screen[c.seen:], text) {
				c.t.Fatalf("%q never appeared in:\n%q", text, c.screen)
			}
		}
		c.seen += strings.Index(c.screen[c.seen:], text) + len(text)
	}
}

func (c *terminal) types(keys string) {
	if _, err := c.pty.WriteString(keys); err != nil {
		c.t.Fatal(err)
	}
}

func (c *terminal) exits(status int) {
	c.t.Helper()
	for c.read() {
	}
	_ = c.command.Wait()
	if got := c.command.ProcessState.ExitCode(); got != status {
		c.t.Fatalf("exit status %d, want %d:\n%q", got, status, c.screen)
	}
}

func (c *terminal) made(name string, want bool) {
	c.t.Helper()
	if _, err := os.Stat(filepath.Join(c.dir, name)); (err == nil) != want {
		c.t.Errorf("%s exists: %v, want %v", name, err == nil, want)
	}
}

const needsAFolder = `
tasks:
  - {id: build, run: touch dist/app}
  - {id: ship, dependencies: [build], run: touch shipped}
`

var makeTheFolder = modeltest.Text(`{"reason": "dist is missing\u001b[2J", "decision": "fix",
	"tasks": [{"id": "folder", "description": "Make it", "dependencies": [], "run": "mkdir dist"}]}`)

func TestTerminalYesToARepair(t *testing.T) {
	c := openTerminal(t, needsAFolder, "exec --replan", makeTheFolder)
	c.sees(`dist is missing\x1b[2J`, "\x1b[32m  +   run: mkdir dist", "Apply this repair?", "[y/N]")
	c.made("dist", false)
	c.types("y\r")
	c.sees("1 repaired", "fix by the model, approved")
	c.exits(0)
	c.made("shipped", true)
	if strings.Contains(c.screen, "\x1b[2J") {
		t.Error("the model cleared the screen")
	}
}

func TestTerminalNoToARepair(t *testing.T) {
	c := openTerminal(t, needsAFolder, "exec --replan", makeTheFolder)
	c.sees("Apply this repair?", "[y/N]")
	c.types("n\r")
	c.sees("declined", "build failed:", "dist/app", "dagrun resume")
	c.exits(1)
	c.made("dist", false)
	c.made("shipped", false)
}

func TestTerminalApprovesAPlanAndStreamsTheAnswer(t *testing.T) {
	drafting, finishPlan := context.WithCancel(t.Context())
	defer finishPlan()
	c := openTerminal(t, "", "run hello", modeltest.Reply{
		Text:  `{"tasks": [{"id": "greet", "description": "Say hello", "dependencies": [], "run": "touch greeted"}`,
		Pause: func() string { <-drafting.Done(); return "]}" },
	}, modeltest.Text("It is done."))
	c.sees("greet  touch greeted", "planning")
	finishPlan()
	c.sees("run: touch greeted", "Run this plan?", "[y/N]")
	c.made("greeted", false)
	c.types("yes\r")
	c.sees("It is done.", "1 ran", "2 calls")
	c.exits(0)
	c.made("greeted", true)
}

func TestTerminalConfirm(t *testing.T) {
	const planFile = `
tasks:
  - {id: wait, run: "echo waiting; until test -f go; do sleep 0.02; done"}
  - {id: deploy, dependencies: [wait], confirm: "Deploy now?", run: touch deployed}
`
	for keys, status := range map[string]int{"y\r": 0, "\r": 1, "\x03": 130} {
		t.Run(keys, func(t *testing.T) {
			c := openTerminal(t, planFile, "exec")
			c.sees("waiting")
			c.types("yes\r") // too early to count
			c.sees("yes")
			c.write("go", "")
			c.sees("Deploy now?", "[y/N]")
			c.types(keys)
			c.exits(status)
			c.made("deployed", status == 0)
		})
	}
}

func TestTerminalGoesToAnInteractiveTask(t *testing.T) {
	c := openTerminal(t, `
tasks:
  - id: login
    interactive: true
    run: test -t 0; test -t 1; touch asking; until test -f printed; do sleep 0.02; done; read -rp "Name? " name; echo "hello $name"
  - {id: other, run: "until test -f asking; do sleep 0.02; done; echo meanwhile; touch printed"}
`, "exec")
	c.sees("Name? ")
	c.types("Ada\r")
	c.sees("hello Ada", "meanwhile", "2 ran")
	c.exits(0)
}

func TestTerminalResizeAndCtrlC(t *testing.T) {
	c := openTerminal(t, `
tasks:
  - {id: lock, run: "true", cleanup: touch unlocked}
  - {id: serve, dependencies: [lock], run: "echo listening on every address that there is; sleep 600"}
`, "exec")
	c.sees("listening", "1/2")
	if err := pty.Setsize(c.pty, &pty.Winsize{Cols: 30, Rows: 10}); err != nil {
		t.Fatal(err)
	}
	c.sees("…", "1/2")
	c.types("\x03")
	c.sees("cancelled after", "dagrun resume")
	c.exits(130)
	c.made("unlocked", true)
}
