package digest

import (
	"slices"
	"time"

	"example.com/dagrun/internal/journal"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// Uptime is one stretch for which a service was ready.
type Uptime struct {
	Task       string
	Start, End time.Time
	// Revived says that it was started for a cleanup or an undo, and Reused that an earlier run had left it up.
	Revived, Reused bool
	Ending          Ending
	// Error says how it ended by itself, or why it could not be revived.
	Error string

	session *Session
}

// Ending is what became of a service that was up.
type Ending string

// The endings.
const (
	StillUp      Ending = "still up"
	Stopped      Ending = "stopped"
	EndedEarly   Ending = "ended early"
	NeverReady   Ending = "did not start"
	LeftUp       Ending = "left running"
	KilledWithIt Ending = "killed when the run crashed"
)

// Took is how long the service was up.
func (u Uptime) Took() time.Duration { return u.End.Sub(u.Start) }

// String describes the stretch: "up for 3s, then stopped".
func (u Uptime) String() string {
	text := "up for " + plan.Duration(u.Took()).String()
	switch {
	case u.Ending == NeverReady:
		return "did not start for a cleanup or an undo: " + u.Error
	case u.Revived:
		text += " for a cleanup or an undo"
	case u.Reused:
		text = "reused, and " + text
	}
	if u.Ending == StillUp {
		return text + " so far"
	}
	return text + ", then " + string(u.Ending)
}

// noteService follows the services of the run and of its undo.
func (r *Run) noteService(e *scheduler.Event) {
	if !e.Service || e.Type == scheduler.TaskOutput || len(r.open) == 0 {
		return
	}
	begun := Uptime{Task: e.Task, Start: e.Time, Reused: e.Cached, Revived: e.Type == scheduler.ServiceRevived, session: r.open[0]}
	switch e.Type {
	case scheduler.TaskCompleted, scheduler.ServiceRevived:
		if e.Error != "" {
			begun.End, begun.Ending, begun.Error = e.Time, NeverReady, e.Error
		}
		r.uptimes = append(r.uptimes, begun)
	case scheduler.ServiceStopped, scheduler.TaskFailed:
		at := slices.IndexFunc(r.uptimes, func(u Uptime) bool { return u.Task == e.Task && u.Ending == "" && u.session == begun.session })
		if at < 0 {
			return
		}
		u := &r.uptimes[at]
		u.End, u.Ending, u.Error = e.Time, Stopped, e.Error
		if e.Error != "" {
			u.Ending = EndedEarly
		}
	}
}

// Uptimes returns every stretch for which a service was up, in the run and in its undo, in order.
func (r *Run) Uptimes() []Uptime {
	uptimes := slices.Clone(r.uptimes)
	for i := range uptimes {
		u := &uptimes[i]
		if u.Ending != "" {
			continue
		}
		switch u.End = u.session.End; u.session.Status {
		case journal.Running:
			u.Ending = StillUp
		case journal.Crashed:
			u.Ending = KilledWithIt
		default:
			u.Ending = LeftUp
		}
	}
	return uptimes
}

// UptimesOf returns those of one task.
func (r *Run) UptimesOf(t *journal.Task) []Uptime {
	if !t.Def.Service {
		return nil
	}
	return slices.DeleteFunc(r.Uptimes(), func(u Uptime) bool { return u.Task != t.Def.ID })
}

// Services describes each service that was up, on one line: "db: up for 3s, then stopped".
func (r *Run) Services() (lines []string) {
	place := map[string]int{}
	for _, u := range r.Uptimes() {
		if at, listed := place[u.Task]; listed {
			lines[at] += "; " + u.String()
		} else {
			place[u.Task], lines = len(lines), append(lines, u.Task+": "+u.String())
		}
	}
	return lines
}

func (r *Run) isUp(t *journal.Task) bool {
	return slices.ContainsFunc(r.UptimesOf(t), func(u Uptime) bool { return u.Ending == StillUp })
}

// serviceNote is the remark on a service that has completed, or "".
func (r *Run) serviceNote(t *journal.Task) string {
	uptimes := slices.DeleteFunc(r.UptimesOf(t), func(u Uptime) bool { return u.Revived })
	if len(uptimes) == 0 || t.Status != plan.Completed {
		return ""
	}
	return "service, " + uptimes[len(uptimes)-1].String()
}
