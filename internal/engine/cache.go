package engine

import (
	"context"

	"example.com/dagrun/internal/cache"
	"example.com/dagrun/internal/fresh"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// openCache gives the session's checker the cache, if a task of the plan may use it. The settings are the caller's, never a dotenv file's.
func (s *session) openCache(core *scheduler.Core, p *plan.Plan) error {
	if !core.UsesCache() {
		return nil
	}
	cfg, err := cache.Configure(s.caller, s.CacheWrite)
	if err != nil {
		return &UsageError{err}
	}
	cfg.ReadOnly = s.DryRun
	s.openChecker(p, core.Params())
	if s.fresh.Cache == nil {
		s.fresh.Cache, s.fresh.CacheDir = cache.Open(cfg), cfg.Dir
	}
	return nil
}

// restore answers the probe of a task that is not up to date from the cache, if the result is there.
func (d *dryRun) restore(job *scheduler.Job, out *scheduler.Outcome) {
	t := job.Task
	if job.Cache == nil || job.Cache.Barred != "" || !d.DryRun {
		return
	}
	hit, why := d.fresh.Lookup(context.Background(), job, fresh.Verdict{})
	if hit == nil {
		d.why[t.ID] = fresh.JoinReasons(append([]string{d.why[t.ID], why}, d.fresh.Cache.Problems()...)...)
		return
	}
	success, proviso := d.fresh.AssumeRestored(hit)
	d.note(t, proviso != "", append([]string{d.why[t.ID], "in the " + string(hit.Origin()) + " cache" + proviso}, conditionsOf(t)...)...)
	d.forecast[len(d.forecast)-1].Restores = true
	d.noteCheck(t)
	d.Runs[t.ID], out.Cached, out.Record, out.Withheld = true, true, success, scheduler.WithheldNone
	if output := hit.Text(); output != nil {
		out.Output, out.Withheld = *output, ""
	}
}
