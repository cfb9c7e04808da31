package scheduler_test

import (
	"slices"

	"example.com/dagrun/internal/fields"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// servers is a world's own account of its services, by id.
type servers struct {
	// up are running. told have ended, so that the job which supervises them may too. dead ended by themselves.
	up, told, dead map[string]bool
	// wasUp have been ready at some time, and unavailable could not be revived.
	wasUp, unavailable map[string]bool
	starts, deaths     int
}

func newServers() servers {
	return servers{
		up: map[string]bool{}, told: map[string]bool{}, dead: map[string]bool{}, wasUp: map[string]bool{}, unavailable: map[string]bool{},
	}
}

// builtOn reports whether a task is behind another, by edges that do more than order.
func (w *world) builtOn(id, root string) bool {
	t, owner := w.defs[id], w.defs[w.defs[id].From().Owner]
	return slices.ContainsFunc(fields.Needs(t), func(dep string) bool {
		inherited := owner != nil && owner.From().Join == plan.JoinReplaced && slices.Contains(owner.After, dep)
		return !inherited && (dep == root || w.builtOn(dep, root))
	})
}

func (w *world) isAlways(t *plan.Task) bool {
	return t != nil && (t.Always || w.isAlways(w.defs[t.From().Owner]))
}

func (w *world) servicesOf(id string) []string {
	return slices.DeleteFunc(slices.Clone(w.ids), func(other string) bool {
		return !w.defs[other].Service || !w.defs[other].HasAction() || !w.builtOn(id, other)
	})
}

// admitService checks a job against the services that are up.
func (w *world) admitService(job *scheduler.Job) {
	id := job.Task.ID
	switch {
	case job.Kind == scheduler.JobStop:
		for _, other := range w.out {
			if slices.Contains(other.Services, id) && w.deaths == 0 {
				w.Fatalf("%s is stopped under the %s of %s", id, other.Kind, other.Task.ID)
			}
		}
		for _, other := range w.ids {
			if w.up[other] && w.builtOn(other, id) {
				w.Fatalf("%s is stopped before %s, which needs it", id, other)
			}
		}
	case job.TakesBack != nil:
		id = job.TakesBack.Task.ID
		for _, other := range w.ids {
			if w.up[other] && (other == id || w.builtOn(other, id)) {
				w.Fatalf("%s is taken back under the service %s", id, other)
			}
		}
		if origin := w.defs[id].From(); origin.Join == plan.JoinReplaced || origin.Fixes != nil || job.TakesBack.Task.Service {
			return // it may have started before it was behind them
		}
		for _, service := range w.servicesOf(id) {
			if w.wasUp[service] && !w.up[service] && !w.unavailable[service] && !w.dead[service] {
				w.Fatalf("%s is taken back without the service %s", id, service)
			}
		}
	case job.Kind == scheduler.JobRevive, job.Kind == scheduler.JobAttempt, job.Kind == scheduler.JobProbe:
		if job.Kind != scheduler.JobProbe && w.up[id] {
			w.Fatalf("%s is started while it is up", id)
		}
		for _, service := range w.servicesOf(id) {
			excused := w.status[service] == plan.Skipped || w.lenient[service] || w.isAlways(w.defs[id]) || w.core.Mode() > scheduler.Running
			if !w.up[service] && !w.dead[service] && !excused && job.Kind != scheduler.JobRevive {
				w.Fatalf("%s started without the service %s", id, service)
			}
		}
	}
}

// mayEnd reports whether a job can end now. One that supervises a healthy service ends only if that dies.
func (w *world) mayEnd(job *scheduler.Job) bool {
	return job.Kind != scheduler.JobSupervise || w.told[job.Task.ID]
}

func (w *world) kill(id string) {
	w.up[id], w.told[id], w.dead[id] = false, true, true
	w.deaths++
}

// serve adds to an outcome what the services have done to it, and follows their starts and stops.
func (w *world) serve(job *scheduler.Job, out scheduler.Outcome) scheduler.Outcome {
	id := job.Task.ID
	if at := slices.IndexFunc(job.Services, func(service string) bool { return w.dead[service] }); at >= 0 {
		return death(job.Services[at])
	}
	switch {
	case job.Kind == scheduler.JobSupervise && w.dead[id]:
		return death(id)
	case job.Kind == scheduler.JobSupervise:
		return scheduler.Outcome{}
	case job.Kind == scheduler.JobStop:
		w.up[id], w.told[id] = false, true
		return scheduler.Outcome{}
	case job.Kind == scheduler.JobRevive && out.Err != nil:
		w.unavailable[id] = true
	case out.Err == nil && job.Task.Service && job.Task.HasAction() && (job.Kind == scheduler.JobRevive || job.Kind == scheduler.JobAttempt):
		w.up[id], w.wasUp[id], w.told[id], w.dead[id] = true, true, false, false
		w.starts++
	}
	return out
}

// cannotStart reports whether a task is a service that stays dormant because one that it needs has gone.
func (w *world) cannotStart(id string) bool {
	return w.defs[id].Service && slices.ContainsFunc(w.servicesOf(id), func(other string) bool { return !w.up[other] && w.status[other] != "" })
}
