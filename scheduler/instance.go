package scheduler

import (
	"cmp"
	"fmt"
	"slices"

	"example.com/dagrun/internal/option"
	"example.com/dagrun/internal/record"
	"example.com/dagrun/plan"
)

// instance is the process of a service, from when it is ready until it has gone.
type instance struct {
	*execution
	// node is none for one that was revived: started as it once was, for a cleanup or an undo. overdue says for an overdue cleanup.
	node    int32
	overdue bool
	// users are nodes behind it that may not have settled, as of a graph of that size. pinned says that it is kept until the run ends.
	users  []int32
	size   int
	pinned bool
	// takeBacks counts the cleanups and undos that are using it now.
	takeBacks int

	// retired says that it is to stop, and outdated that the reason is a change. stopping says that it has been told to.
	retired, outdated, stopping bool
	// supervised says that its JobSupervise is out, gone that the process is no longer this run's, and lost that it ended by itself.
	supervised, gone, lost bool
}

// instances are the running services of a core, and the cleanups and undos that wait for them.
type instances struct {
	// list has each after those that it is built on.
	list []*instance
	jobs []Job
	// forward is the core whose executions are taken back: this one, or the one that it is the undo of.
	forward *Core
	// held are cleanups and undos that have been made and not handed out. reviving says that a service is starting for the first.
	held     []Job
	reviving bool
	// unavailable has the executions that could not be revived. waived are the services that an undo goes on without.
	unavailable map[*execution]error
	waived      []string
}

func (s *instances) find(id string) *instance {
	if at := slices.IndexFunc(s.list, func(x *instance) bool { return x.Task.ID == id }); at >= 0 {
		return s.list[at]
	}
	return nil
}

func (c *Core) isUp(i int32) bool {
	x := c.services.find(c.nodes[i].task.ID)
	return x != nil && x.node == i && !x.retired
}

// nextWithServices is Next for a run that has services. Their jobs come first, also during an undo.
func (c *Core) nextWithServices(job *Job) bool {
	s := c.services
	for idle := false; ; {
		c.recallWaiters()
		c.stopSpare()
		c.advanceHeld()
		c.issueStops()
		switch {
		case len(s.jobs) > 0:
			*job, s.jobs = s.jobs[0], s.jobs[1:]
			return true
		case idle:
			return false
		case !c.next(job):
			idle = !s.changed && s.mode == c.mode
		case job.TakesBack == nil:
			return true
		default:
			s.held = append(s.held, *job)
		}
	}
}

func (c *Core) becameReady(job *Job, out *Outcome) {
	info := c.nodes[job.node].edit()
	info.success = cmp.Or(out.Record, &record.Success{Execution: job.Execution})
	c.adopt(&instance{execution: info.execution, node: job.node})
}

// adopt takes on the process of a service that is ready.
func (c *Core) adopt(x *instance) {
	x.supervised = true
	c.services.list = append(c.services.list, x)
	// It lasts as long as the service, so it is not counted among the jobs that are out.
	c.services.jobs = append(c.services.jobs, Job{Kind: JobSupervise, Task: x.Task, StopsAt: never, instance: x})
}

// retire has an instance stopped, after those that are built on it. Until it has gone, it counts as a job that is out.
func (c *Core) retire(x *instance, outdated bool) {
	for _, other := range c.services.list {
		if !other.retired && (other == x || slices.Contains(other.BuiltOn, x.Task.ID)) {
			other.retired, other.outdated = true, outdated
			c.out++
		}
	}
}

func (s *instances) bears(x *instance) bool {
	return slices.ContainsFunc(s.list, func(other *instance) bool { return !other.gone && slices.Contains(other.BuiltOn, x.Task.ID) })
}

func (c *Core) issueStops() {
	s := c.services
	for _, x := range s.list {
		if x.retired && !x.stopping && !x.gone && x.takeBacks == 0 && !s.bears(x) {
			x.stopping = true
			s.jobs = append(s.jobs, Job{Kind: JobStop, Task: x.Task, StopsAt: never, instance: x})
		}
	}
}

// stopSpare retires the services that nothing needs any more, and those that are done again.
func (c *Core) stopSpare() {
	if len(c.overdue) > 0 {
		return
	}
	for _, x := range slices.Backward(c.services.list) {
		switch {
		case x.retired:
		case x.node == none:
			if x.overdue {
				c.retire(x, true)
			}
		case c.isOutdated(x):
			c.retire(x, true)
		case !c.isNeeded(x):
			c.retire(x, false)
		}
	}
}

func (c *Core) isOutdated(x *instance) bool {
	n := &c.nodes[x.node]
	return n.status != plan.Completed || n.info().execution != x.execution
}

func (c *Core) isNeeded(x *instance) bool {
	done := func(i int32) bool { return c.nodes[i].state == settled }
	for len(x.users) > 0 && done(x.users[len(x.users)-1]) {
		x.users = x.users[:len(x.users)-1]
	}
	if len(x.users) > 0 && x.size == len(c.nodes) || x.pinned || !done(x.node) {
		return true
	}
	if slices.ContainsFunc(c.services.list, func(other *instance) bool { return slices.Contains(other.BuiltOn, x.Task.ID) }) {
		return true
	}
	behind := c.behind(x.node) // patches and repairs may have added to them
	x.pinned = c.cfg.KeepServices || slices.Contains(c.services.wanted, x.node) || slices.ContainsFunc(behind, func(i int32) bool {
		e := c.nodes[i].info().execution
		return e != nil && (e.CleanupDue && !e.Task.Service || c.cfg.UndoOnFailure && e.Task.Undo != "")
	})
	x.users, x.size = slices.DeleteFunc(behind, done), len(c.nodes)
	return x.pinned || len(x.users) > 0
}

// endServices stops what is still up when the run has nothing else to do, or leaves it to the caller.
func (c *Core) endServices() {
	s := c.services
	for _, x := range s.list {
		if c.cfg.KeepServices && x.node != none && !x.retired {
			x.retired, x.stopping = true, true
			c.out++
			s.jobs = append(s.jobs, Job{Kind: JobHandOver, Task: x.Task, StopsAt: never, instance: x})
		} else {
			c.retire(x, false)
		}
	}
}

// servicesOf returns the executions of the services that an execution was built on, each after those that it needs.
// Each is the last start before it, or else the first after it, since a parent's execution may begin before those of its parts.
func (c *Core) servicesOf(taken *record.Execution) (list []*execution) {
	if taken.Task.Service || taken.BuiltOn == nil {
		return nil
	}
	earlier := true
	for _, e := range c.executions {
		earlier = earlier && e.ID != taken.ID
		if !e.Task.Service || !e.Succeeded || !slices.Contains(taken.BuiltOn, e.Task.ID) {
			continue
		}
		if at := slices.IndexFunc(list, func(other *execution) bool { return other.Task.ID == e.Task.ID }); at < 0 {
			list = append(list, e)
		} else if earlier {
			list[at] = e
		}
	}
	slices.SortStableFunc(list, func(a, b *execution) int { return len(a.BuiltOn) - len(b.BuiltOn) })
	return list
}

// advanceHeld hands out the cleanups and undos, in order, once the services that they need are up and those that they would harm are not.
func (c *Core) advanceHeld() {
	s := c.services
	for len(s.held) > 0 && !s.reviving {
		job := s.held[0]
		ready, err := c.prepare(&job)
		if !ready && err == nil {
			return
		}
		s.held = s.held[1:]
		if err != nil {
			c.Finish(&job, &Outcome{Err: err, NotRun: true})
			s.changed = true
			continue
		}
		for _, id := range job.Services {
			s.find(id).takeBacks++
		}
		s.jobs = append(s.jobs, job)
	}
}

// prepare takes the next step towards a cleanup or an undo. A cleanup runs even if a service cannot be had, and an undo does not.
func (c *Core) prepare(job *Job) (ready bool, err error) {
	s, id := c.services, job.TakesBack.Task.ID
	for _, x := range s.list {
		if x.Task.ID != id && !slices.Contains(x.BuiltOn, id) {
			continue
		}
		if c.cfg.KeepServices && !x.retired && x.node != none {
			c.report(x.node, &Event{Type: Notice, Text: "it cannot stay up, since it is built on " + id + ", which has a cleanup"})
		}
		c.retire(x, false)
	}
	if slices.ContainsFunc(s.list, func(x *instance) bool { return x.retired }) {
		return false, nil
	}
	var using []string
	for _, e := range s.forward.servicesOf(job.TakesBack) {
		switch x, failure := s.find(e.Task.ID), s.unavailable[e]; {
		case x != nil && x.execution == e:
			using = append(using, e.Task.ID)
		case slices.Contains(s.waived, e.Task.ID), failure != nil && job.Kind == JobCleanup:
		case failure != nil:
			return false, fmt.Errorf("it needs the service %s, which did not start: %w; undo with %s to go on without that",
				e.Task.ID, failure, option.Skip.With(e.Task.ID))
		case x != nil:
			c.retire(x, false)
			return false, nil
		default:
			x = &instance{execution: e, node: none, overdue: len(c.overdue) > 0}
			s.reviving = true
			s.jobs = append(s.jobs, Job{
				Kind: JobRevive, Task: e.Task, Revives: e.takeBack(), BuiltOn: x.BuiltOn, StopsAt: job.StopsAt, Grace: job.Grace, instance: x,
			})
			return false, nil
		}
	}
	job.Services = using
	return true, nil
}

// finishService does the part of Finish that is about services, and reports whether that was all.
func (c *Core) finishService(job *Job, out *Outcome) bool {
	s, x := c.services, job.instance
	switch job.Kind {
	case JobRevive:
		c.revived(x, out)
	case JobSupervise:
		x.supervised = false
		c.lose(x, out.Lost)
	case JobStop:
		if !x.gone {
			c.reportOn(x.execution, Event{Type: ServiceStopped})
		}
		x.gone = true
		if out.Err != nil { // the driver has run its cleanup
			c.reportOn(x.execution, Event{Type: CleanupFinished, Error: out.Err.Error()})
			c.failures = append(c.failures, &TaskError{Task: x.Task.ID, Err: out.Err, Cleanup: true})
		}
	case JobHandOver:
		x.gone = true
	default:
		if out.Lost != nil {
			c.lose(s.find(out.Lost.Task), out.Lost)
		}
		for _, id := range job.Services {
			if used := s.find(id); used != nil && job.TakesBack != nil {
				used.takeBacks--
			}
		}
		if job.TakesBack != nil {
			out.Lost = nil // it has simply failed
		}
	}
	if x != nil && job.Kind != JobSupervise {
		x.stopping = false
	}
	s.list = slices.DeleteFunc(s.list, func(x *instance) bool {
		over := x.gone && !x.supervised && !x.stopping && x.takeBacks == 0
		if over {
			c.out--
			s.changed = true
		}
		return over
	})
	return x != nil
}

func (c *Core) revived(x *instance, out *Outcome) {
	s := c.services
	s.reviving = false
	if out.Err == nil {
		c.reportOn(x.execution, Event{Type: ServiceRevived, Duration: out.Took})
		c.adopt(x)
		return
	}
	s.unavailable[x.execution] = out.Err
	c.reportOn(x.execution, Event{Type: ServiceRevived, Duration: out.Took, Error: out.Err.Error(), Tail: out.Tail})
}

// lose takes note that a service has ended by itself, if it has.
func (c *Core) lose(x *instance, lost *TaskError) {
	if x == nil || lost == nil || x.lost {
		return
	}
	x.lost = true
	if x.node == none || c.isOutdated(x) || c.nodes[x.node].state != settled { // whoever needs it next starts it again
		c.reportOn(x.execution, Event{Type: ServiceStopped, Error: lost.Err.Error(), Tail: lost.Tail})
	} else {
		c.died(x.node, lost)
	}
	if x.node == none || !c.nodes[x.node].task.Optional {
		c.retire(x, false)
	} else if !x.retired { // what is built on it goes on
		x.retired = true
		c.out++
	}
	x.gone = true
}
