//go:build unix

package term

import (
	"context"
	"errors"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/creack/pty"
	xterm "golang.org/x/term"

	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// console is a scene on a real pseudo-terminal.
type console struct {
	*scene
	t             *testing.T
	keyboard, tty *os.File
	unread        string
}

func newConsole(t *testing.T, env ...string) *console {
	keyboard, tty, err := pty.Open()
	if err != nil {
		t.Fatal(err)
	}
	c := &console{scene: newScene(Config{Stdin: tty, Stdout: tty, Stderr: tty}, env...), t: t, keyboard: keyboard, tty: tty}
	t.Cleanup(func() {
		keyboard.Close()
		c.Close()
		tty.Close()
	})
	return c
}

// await returns what the screen is sent, up to the end of want.
func (c *console) await(want string) string {
	c.t.Helper()
	chunk := make([]byte, 64<<10)
	for !strings.Contains(c.unread, want) {
		n, err := c.keyboard.Read(chunk)
		if err != nil {
			c.t.Fatalf("%v before %q in %q", err, want, c.unread)
		}
		c.unread += string(chunk[:n])
	}
	before, after, _ := strings.Cut(c.unread, want)
	c.unread = after
	return before + want
}

func (c *console) press(keys string) {
	if _, err := c.keyboard.WriteString(keys); err != nil {
		c.t.Fatal(err)
	}
}

type reply struct {
	yes bool
	err error
}

func (c *console) ask(ctx context.Context) <-chan reply {
	replies := make(chan reply, 1)
	go func() {
		yes, err := c.Ask(ctx, scheduler.Question{Task: "a", Text: "Go on?"})
		replies <- reply{yes, err}
	}()
	c.await("[y/N] ")
	return replies
}

func TestOnlyAYesTypedAfterTheQuestionCounts(t *testing.T) {
	for _, test := range []struct {
		ahead, keys string
		want        bool
	}{{"", "y\n", true}, {"", " YES\n", true}, {"", "\n", false}, {"", "yo\n", false}, {"", "\x04", false}, {"y\n", "n\n", false}, {"y", "\n", false}} {
		c := newConsole(t)
		c.press(test.ahead)
		c.await(strings.TrimSpace(test.ahead))
		replies := c.ask(t.Context())
		c.press(test.keys)
		if got := <-replies; got != (reply{yes: test.want}) {
			t.Errorf("%+v: got %+v", test, got)
		}
	}
}

func TestOutputWaitsForTheAnswer(t *testing.T) {
	c := newConsole(t)
	c.play(chain("a", "b"), started("b"))
	c.ask(t.Context())
	const lines = 40_000
	c.play(printed("b", "stdout", strings.Repeat("meanwhile\n", lines)+"the end\n"))
	c.press("y\n")
	if got := c.await("the end"); !strings.HasPrefix(got, "y\r\n") || strings.Count(got, "meanwhile") != lines {
		t.Errorf("%d lines, after %.40q", strings.Count(got, "meanwhile"), got)
	}
}

func TestAQuestionEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	replies := newConsole(t).ask(ctx)
	cancel()
	if got := <-replies; got.yes || !errors.Is(got.err, context.Canceled) {
		t.Errorf("got %+v", got)
	}
}

func TestNobodyIsAskedWithoutATerminal(t *testing.T) {
	s := newScene(Config{})
	if yes, err := s.Ask(t.Context(), scheduler.Question{Text: "Go on?"}); yes || s.Attended() || !errors.Is(err, ErrUnattended) {
		t.Errorf("got %v, %v", yes, err)
	}
}

func TestAcquireTerminalIsExclusiveAndRestoresTheTerminal(t *testing.T) {
	c := newConsole(t)
	release, err := c.AcquireTerminal(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	before, _ := xterm.MakeRaw(int(c.tty.Fd()))
	ctx, cancel := context.WithTimeout(t.Context(), inputPoll)
	defer cancel()
	if _, err := c.AcquireTerminal(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a second task got the terminal: %v", err)
	}
	release()
	if after, _ := xterm.GetState(int(c.tty.Fd())); !reflect.DeepEqual(before, after) {
		t.Error("the terminal is still raw")
	}
}

func TestWhatTheTerminalIsSent(t *testing.T) {
	for env, want := range map[string]struct{ colour, footer bool }{"TERM=xterm": {true, true}, "NO_COLOR=1": {false, true}, "TERM=dumb": {}} {
		c := newConsole(t, env)
		c.play(chain("a"), started("a"), printed("a", "stdout", "\x1b[31mred\n"))
		got := c.await("red")
		if want.footer {
			got += c.await("0/1")
		}
		c.play(completed("a"), ended(plan.Completed, ""))
		go c.Close()
		got += c.await("1 ran")
		if strings.Contains(got, reset) != want.colour || strings.Contains(got, eraseFooter) != want.footer {
			t.Errorf("%s: got %q", env, got)
		}
	}
}
