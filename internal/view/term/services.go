package term

import (
	"maps"
	"slices"

	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// narrateService adds the line for an event that only a service has, and reports whether it was one.
func (v *View) narrateService(p *page, e *scheduler.Event, id string) bool {
	switch {
	case e.Type == scheduler.TaskCompleted && e.Cached:
		p.line(p.paint(green, upMark), id, p.paint(dim, "is still up"))
	case e.Type == scheduler.TaskCompleted:
		p.line(p.paint(green, upMark), id, "is ready", p.took(e))
	case e.Type == scheduler.ServiceRevived && e.Error == "":
		p.line(p.paint(green, upMark), id, "is ready again", p.paint(dim, "for a cleanup or an undo"))
	case e.Type == scheduler.ServiceRevived, e.Type == scheduler.ServiceStopped && e.Error != "":
		p.line(p.mark(plan.Failed), id, Clean(e.Error))
		p.quote(e.Tail)
	case e.Type == scheduler.ServiceStopped:
		p.line(p.paint(dim, downMark), id, p.paint(dim, "stopped"))
	default:
		return false
	}
	return true
}

const upMark, downMark = "●", "○"

// noteServing shows all output as it comes, once a run only keeps its services up. There is no end to wait for then.
func (v *View) noteServing(e *scheduler.Event) {
	if e.Type == scheduler.Notice && e.Text == scheduler.ServiceTarget {
		v.serving = true
		for _, task := range slices.Sorted(maps.Keys(v.groups)) {
			v.endGroup(task)
		}
	}
}

// applyService keeps a service in the footer for as long as it is up, and reports whether e was the start or the end of that.
func (f *footer) applyService(e *scheduler.Event) bool {
	switch {
	case e.Type == scheduler.TaskCompleted, e.Type == scheduler.ServiceRevived && e.Error == "":
		f.end(e.Task)
		f.active[e.Task] = &activity{task: e.Task, note: "up", since: e.Time, up: true}
	case e.Type == scheduler.ServiceStopped:
		if a := f.active[e.Task]; a != nil && a.up {
			delete(f.active, e.Task)
		}
	default:
		return false
	}
	return true
}
