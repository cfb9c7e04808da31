package term

import (
	"context"
	"errors"
	"io"
	"strings"
	"sync"
	"time"

	xterm "golang.org/x/term"

	"example.com/dagrun/scheduler"
)

// ErrUnattended is returned for a question when there is no terminal to ask at.
var ErrUnattended = errors.New("there is no terminal to ask at")

// inputPoll is how soon a waiting question notices that its context has ended.
const inputPoll = 50 * time.Millisecond

// Attended reports whether a person can be asked.
func (v *View) Attended() bool { return v.attended }

// Ask puts a question and waits for the answer, which is no unless it is "y" or "yes".
// Questions take turns, and other output is held back meanwhile.
func (v *View) Ask(ctx context.Context, q scheduler.Question) (bool, error) {
	if !v.attended {
		return false, ErrUnattended
	}
	body := page{style: v.err.style}
	prompt, err := body.question(q, v.config.Reasoning)
	if err != nil {
		return false, err
	}
	release, err := v.lockTerminal(ctx)
	if err != nil {
		return false, err
	}
	defer release()
	if err := body.writeTo(v.config.Stderr); err != nil {
		return false, err
	}
	// Discard type-ahead, which is not an answer to this question.
	if err := discardInput(v.config.Stdin); err != nil {
		return false, err
	}
	if _, err := io.WriteString(v.config.Stderr, body.paint(bold, prompt)+" [y/N] "); err != nil {
		return false, err
	}
	reply, err := v.readLine(ctx)
	if err != nil {
		_, _ = io.WriteString(v.config.Stderr, "\n")
		return false, ctx.Err()
	}
	reply = strings.ToLower(strings.TrimSpace(reply))
	return reply == "y" || reply == "yes", nil
}

// readLine leaves editing and Ctrl-C to the terminal, and reads only when that will not block.
func (v *View) readLine(ctx context.Context) (string, error) {
	var line []byte
	chunk := make([]byte, 4096)
	for ctx.Err() == nil {
		ready, err := waitForInput(v.config.Stdin, inputPoll)
		if err != nil {
			return "", err
		} else if !ready {
			continue
		}
		n, err := v.config.Stdin.Read(chunk)
		if err != nil {
			return "", err
		}
		if line = append(line, chunk[:n]...); strings.ContainsAny(string(chunk[:n]), "\r\n") {
			return string(line), nil
		}
	}
	return "", ctx.Err()
}

// AcquireTerminal gives the terminal to an interactive task until release is called.
// It waits for any question or other such task. release restores the terminal's modes.
func (v *View) AcquireTerminal(ctx context.Context) (release func(), err error) {
	unlock, err := v.lockTerminal(ctx)
	if err != nil || !v.attended {
		return unlock, err
	}
	fd := int(v.config.Stdin.Fd())
	state, err := xterm.GetState(fd)
	if err != nil {
		unlock()
		return nil, err
	}
	return sync.OnceFunc(func() {
		_ = xterm.Restore(fd, state)
		if v.live != nil {
			// A row of spaces wraps only if the task left its last line open, which the footer would erase.
			columns, _ := v.err.size()
			_, _ = io.WriteString(v.config.Stderr, strings.Repeat(" ", columns)+"\r\x1b[K")
		}
		unlock()
	}), nil
}

func (v *View) lockTerminal(ctx context.Context) (release func(), err error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	select {
	case v.terminalLock <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.endAnswer()
	// A pipe may end at this terminal, so hold it too, unless a program reads JSON events from it.
	if v.mode != JSON || v.out.terminal != nil {
		v.out.hold()
	}
	v.err.hold()
	return sync.OnceFunc(func() {
		v.mu.Lock()
		defer v.mu.Unlock()
		v.out.release()
		v.err.release()
		<-v.terminalLock
	}), nil
}
