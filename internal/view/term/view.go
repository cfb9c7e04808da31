// Package term shows plans and runs to a person: as they happen, and afterwards.
// Text from tasks, ids and models is cleaned on its way through, and cannot rewrite the screen.
package term

import (
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"example.com/dagrun/internal/view/digest"
	"example.com/dagrun/scheduler"
)

// Mode is a way to show a run.
type Mode int

// The modes. Auto is Live on a terminal, Grouped under GitHub Actions, and otherwise Prefixed.
const (
	Auto Mode = iota
	Live
	Prefixed
	Grouped
	Quiet
	JSON
)

// ParseMode reads the value of the --output flag.
func ParseMode(name string) (Mode, error) {
	if mode := slices.Index([]string{"auto", "live", "prefixed", "grouped", "quiet", "json"}, name); mode >= 0 {
		return Mode(mode), nil
	}
	return Auto, fmt.Errorf("%q is not an output mode; use auto, live, prefixed, grouped, quiet or json", name)
}

// Continuation gives the command that continues a run, or its undo.
type Continuation func(runID string, undo bool) string

// Config sets up a View. Only Stdout and Stderr are required. The callbacks must not call the View.
type Config struct {
	Mode           Mode
	Stdin          *os.File
	Stdout, Stderr io.Writer
	Getenv         func(string) string
	// Reasoning shows a model's account of its plans and repairs.
	Reasoning bool
	// Locate gives the place of a task in its plan file, for annotations.
	Locate   func(task string) (file string, line int)
	Continue Continuation
	// Broken is called once if Stdout can no longer be written.
	Broken func(error)
}

const (
	flushDelay = 20 * time.Millisecond
	frameDelay = 80 * time.Millisecond
	// In a run of up to smallRun tasks each gets a line. In a larger one only those that take slowTask do.
	smallRun = 100
	slowTask = time.Second
)

// View shows one run. Its methods may be called from any goroutine.
type View struct {
	config   Config
	mode     Mode
	github   bool
	attended bool
	// terminalLock is held by a question or an interactive task.
	terminalLock chan struct{}

	mu       sync.Mutex
	run      *digest.Run
	out, err *stream
	live     *footer
	groups   map[string]*group
	// answered says that some of the answer has been shown, and midLine that its last line is open.
	answered, midLine bool
	// outputHidden says that the live view has left task output to the logs.
	outputHidden bool
	// serving says that the run only keeps its services up.
	serving bool
	timer   *time.Timer
	// flushPending says that the timer is set.
	flushPending bool
	closed       bool
}

// NewView returns a View that has written nothing yet.
func NewView(c Config) *View {
	if c.Getenv == nil {
		c.Getenv = os.Getenv
	}
	v := &View{config: c, mode: c.Mode, run: digest.New(), terminalLock: make(chan struct{}, 1), groups: map[string]*group{}}
	v.github = c.Getenv("GITHUB_ACTIONS") == "true"
	v.out, v.err = openStreams(c)
	v.attended = v.err.terminal != nil && isTerminal(c.Stdin)
	canDraw := v.err.terminal != nil && c.Getenv("TERM") != "dumb"
	switch {
	case v.mode == Auto && v.github:
		v.mode = Grouped
	case canDraw && (v.mode == Live || v.mode == Auto && v.out == v.err):
		v.mode, v.live = Live, newFooter()
	case v.mode == Auto || v.mode == Live:
		v.mode = Prefixed
	}
	return v
}

// Event shows the next event of the run.
func (v *View) Event(e scheduler.Event) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.closed {
		return
	}
	v.run.Apply(&e)
	if t := v.current().Task(e.Task); t != nil && t.Def.From().Hidden && e.Patch == nil && !e.Service {
		return
	}
	if v.mode == JSON {
		v.encode(e)
	} else {
		v.show(&e)
	}
	v.out.flushIfFull()
	v.err.flushIfFull()
	if !v.flushPending {
		v.flushIn(flushDelay)
	}
}

// current is the part of the run that is going on: its undo, once that has begun.
func (v *View) current() *digest.Run {
	if v.run.Undo != nil {
		return v.run.Undo
	}
	return v.run
}

func (v *View) small() bool { return v.current().Total <= smallRun }

func (v *View) show(e *scheduler.Event) {
	if v.live != nil {
		v.live.apply(e)
	}
	switch e.Type {
	case scheduler.AnswerDelta:
		// GitHub's commands could be split over deltas, so there the answer is shown whole at the end.
		if !v.github {
			v.answer(e.Text)
		}
	case scheduler.TaskRecorded: // only for the journal
	case scheduler.TaskOutput:
		v.endAnswer()
		v.output(e)
	default:
		v.endAnswer()
		v.endGroupAt(e)
		v.noteServing(e)
		if v.mode != Quiet {
			v.say(func(p *page) { v.narrate(p, e) })
		}
	}
}

// say adds dagrun's own lines to stderr.
func (v *View) say(write func(*page)) {
	start := len(v.err.text)
	write(&v.err.page)
	v.escapeCommands(v.err, start)
}

func (v *View) flushIn(delay time.Duration) {
	v.flushPending = true
	if v.timer == nil {
		v.timer = time.AfterFunc(delay, v.tick)
	} else {
		v.timer.Reset(delay)
	}
}

func (v *View) tick() {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.closed {
		return
	}
	v.flushPending = false
	var footer []byte
	if v.live != nil && !v.answered {
		footer = v.live.draw(v.err.style, v.current(), time.Now())
		v.flushIn(frameDelay)
	}
	v.flush(footer)
}

func (v *View) flush(footer []byte) {
	if v.out != v.err {
		v.out.flush(nil)
	}
	v.err.flush(footer)
}

// Close writes what is left, then the summary if the run has finished.
func (v *View) Close() {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.closed {
		return
	}
	v.closed = true
	if v.timer != nil {
		v.timer.Stop()
	}
	v.out.release()
	v.err.release()
	for _, task := range slices.Sorted(maps.Keys(v.groups)) {
		v.endGroup(task)
	}
	if s := v.run.Summary; s != nil && !v.answered && v.mode != JSON {
		v.answer(s.Answer)
	}
	v.endAnswer()
	if finished(v.run) {
		v.conclude()
	}
	v.flush(nil)
}

func (v *View) conclude() {
	if v.github {
		v.reportToGitHub()
	}
	v.say(func(p *page) {
		if v.mode != Quiet && v.mode != JSON {
			p.line()
			p.overview(v.run, false)
		}
		if v.outputHidden {
			p.fact("Output", "is in the logs; --output prefixed shows it as it comes")
		}
		p.failures(v.run, v.config.Continue)
	})
}
