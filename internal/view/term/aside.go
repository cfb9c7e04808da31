package term

import (
	"cmp"
	"time"

	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// Aside shows, at once, an event that belongs to no run: one of a watch, or of a service between its runs.
func Aside(c Config, e scheduler.Event) {
	if c.Mode != JSON && c.Mode != Quiet {
		c.Mode = Prefixed
	}
	v := NewView(c)
	defer v.Close()
	e.Time = cmp.Or(e.Time, time.Now())
	switch id := Clean(e.Task); {
	case c.Mode == JSON:
		v.encode(e)
	case e.Type == scheduler.WatchChanged && c.Mode != Quiet:
		v.say(func(p *page) { p.line(); p.line(p.paint(cyan, "↻"), p.paint(bold, Clean(e.Text))) })
	case e.Type == scheduler.WatchWaiting && c.Mode != Quiet:
		v.say(func(p *page) { p.line(p.paint(dim, Clean(e.Text))) })
	case e.Type == scheduler.TaskFailed:
		v.say(func(p *page) {
			p.line(p.mark(plan.Failed), id, Clean(e.Error), p.paint(dim, "(the next change starts it again)"))
			p.quote(e.Tail)
		})
	case e.Error != "":
		v.say(func(p *page) { p.line(p.mark(plan.Failed), id, Clean(e.Error)); p.quote(e.Tail) })
	default:
		v.show(&e)
	}
}
