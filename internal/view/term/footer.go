package term

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/clipperhouse/displaywidth"

	"example.com/dagrun/internal/view/digest"
	"example.com/dagrun/scheduler"
)

const (
	maxFooterRows = 10
	// maxNote bounds the part of an output line that is kept for display.
	maxNote = 2048
)

// footer is the part of the live view that is redrawn: what is going on, and how far the run is.
type footer struct {
	active map[string]*activity
	// drafts are the tasks that a model has streamed so far, while it is planning.
	drafts   []string
	planning bool
	failed   int
	// waiting is how many tasks are ready and have no slot.
	waiting int
	// doneAtStart and since are the baseline for the estimate of the time left.
	doneAtStart int
	since       time.Time
}

type activity struct {
	task, note string
	since      time.Time
	// up says that it is a service which is ready.
	up bool
}

func newFooter() *footer { return &footer{active: map[string]*activity{}} }

func (f *footer) apply(e *scheduler.Event) {
	begin := func(note string) { f.active[e.Task] = &activity{task: e.Task, note: note, since: e.Time} }
	note := func(text string) {
		if a := f.active[e.Task]; a != nil && text != "" {
			a.note = text
		}
	}
	if e.Service && f.applyService(e) {
		return
	}
	switch e.Type {
	case scheduler.RunStarted, scheduler.UndoStarted, scheduler.PlanCreated, scheduler.PlanStarted:
		*f = footer{active: f.active, planning: e.Type == scheduler.PlanStarted, doneAtStart: e.Done, since: e.Time}
	case scheduler.PlanDelta:
		f.drafts = append(f.drafts, e.Task+"  "+e.Text)
	case scheduler.TaskStarted:
		begin(e.Reason)
		f.waiting = e.Waiting
		if e.Attempt > 1 {
			note(fmt.Sprintf("attempt %d", e.Attempt))
		}
	case scheduler.TaskRetrying:
		begin(fmt.Sprintf("waiting %s before attempt %d", e.Delay, e.Attempt+1))
	case scheduler.CleanupStarted:
		begin("cleaning up")
	case scheduler.RepairStarted:
		begin("asking the model for a repair")
	case scheduler.ToolStarted:
		note("calling " + e.Tool)
	case scheduler.TaskOutput:
		text := strings.TrimRight(e.Text, " \r\n")
		text = text[strings.LastIndexAny(text, "\r\n")+1:]
		note(strings.Clone(text[:min(len(text), maxNote)]))
	case scheduler.PlanRevised:
		if e.Patch != nil {
			delete(f.active, e.Patch.Task)
		}
	case scheduler.TaskFailed:
		f.end(e.Task)
		if e.Recovery == "" {
			f.failed++
		}
	case scheduler.TaskCancelled:
		f.waiting = 0 // a run that is stopping cancels the tasks that wait
		f.end(e.Task)
	case scheduler.TaskCompleted, scheduler.TaskReplaced, scheduler.TaskSkipped, scheduler.TaskBlocked,
		scheduler.CleanupFinished, scheduler.RepairFailed:
		f.end(e.Task)
	}
}

// end frees a task's slot. If tasks still wait, the start that follows says so.
func (f *footer) end(task string) {
	if a := f.active[task]; a != nil && !a.up {
		f.waiting = 0
	}
	delete(f.active, task)
}

// draw renders the footer, and leaves the cursor on a blank line above it. From there one erase-down clears
// the footer, even after a resize or echoed keys. It leaves no terminal mode set, in case dagrun is killed.
func (f *footer) draw(s style, run *digest.Run, now time.Time) []byte {
	columns, rows := s.size()
	if rows < 4 || finished(run) {
		return nil
	}
	columns, rows = columns-1, min(maxFooterRows, rows/2-1)
	frames := []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")
	spinner := s.paint(cyan, string(frames[now.UnixMilli()/frameDelay.Milliseconds()%int64(len(frames))]))
	var lines []string
	if f.planning {
		for _, draft := range f.drafts[max(len(f.drafts)-rows, 0):] {
			lines = append(lines, s.paint(green, "+ ")+fit(Clean(draft), columns-2))
		}
		status := fmt.Sprintf("planning · %s · %s", digest.Count(len(f.drafts), "task"), clock(now.Sub(f.since)))
		lines = append(lines, spinner+" "+fit(status, columns-2))
	} else {
		lines = append(f.activities(s, spinner, columns, rows, now), f.progress(s, run, columns, now))
	}
	const noWrap, wrap = "\x1b[?7l", "\x1b[?7h"
	return fmt.Appendf(nil, "%s\n%s%s\r\x1b[%dA", noWrap, strings.Join(lines, "\n"), wrap, len(lines))
}

// activities lists the oldest first, since those are what a person is waiting for. Services that are up come last.
func (f *footer) activities(s style, spinner string, columns, rows int, now time.Time) (lines []string) {
	shown := slices.SortedFunc(maps.Values(f.active), func(a, b *activity) int {
		if a.up && !b.up {
			return 1
		} else if b.up && !a.up {
			return -1
		}
		return cmp.Or(a.since.Compare(b.since), strings.Compare(a.task, b.task))
	})
	if len(shown) > rows {
		shown = shown[:rows-1]
	}
	width := 0
	for _, a := range shown {
		width = min(max(width, displaywidth.String(Clean(a.task))), columns/2)
	}
	for _, a := range shown {
		rest := fmt.Sprintf("%5s  %s", clock(now.Sub(a.since)), Clean(a.note))
		mark := spinner
		if a.up {
			mark = s.paint(green, upMark)
		}
		lines = append(lines, mark+" "+pad(fit(Clean(a.task), width), width)+" "+s.paint(dim, fit(rest, columns-width-3)))
	}
	if more := len(f.active) - len(shown); more > 0 {
		lines = append(lines, s.paint(dim, fit(fmt.Sprintf("  and %d more", more), columns)))
	}
	return lines
}

func (f *footer) progress(s style, run *digest.Run, columns int, now time.Time) string {
	spent := now.Sub(f.since)
	text := fmt.Sprintf(" %d/%d · %s", run.Done, run.Total, clock(spent))
	if f.waiting > 0 {
		text += fmt.Sprintf(" · %d waiting for a slot", f.waiting)
	}
	if f.failed > 0 {
		text += fmt.Sprintf(" · %d failed", f.failed)
	} else if left := f.timeLeft(run, spent); left > 0 {
		text += " · about " + clock(left+time.Second) + " left"
	}
	width := max(min(30, columns/3, columns-displaywidth.String(text)), columns/8)
	full := width * min(run.Done, run.Total) / max(run.Total, 1)
	colour := green
	if f.failed > 0 {
		colour = red
	}
	return s.paint(colour, strings.Repeat("━", full)) + s.paint(dim, strings.Repeat("─", width-full)) + fit(text, columns-width)
}

// timeLeft uses the run's estimate, and once that is exceeded, the average time per task so far.
func (f *footer) timeLeft(run *digest.Run, spent time.Duration) time.Duration {
	if left := time.Duration(run.Start.Estimate) - spent; left > 0 {
		return left
	}
	done := run.Done - f.doneAtStart
	if done < 1 || spent < time.Second {
		return 0
	}
	return spent / time.Duration(done) * time.Duration(run.Total-run.Done)
}

func clock(d time.Duration) string { return max(d, 0).Truncate(time.Second).String() }
