package cluster

import (
	"context"
	"fmt"
	"slices"
	"time"

	"example.com/dagrun/internal/cache"
	"example.com/dagrun/internal/fresh"
	"example.com/dagrun/internal/runner"
	"example.com/dagrun/scheduler"
)

// This file has a worker's use of the cache, through which generated files reach the other workers.

// withCache gives the checker of a run this worker's cache. write is the run's own CacheWrite.
func (w *worker) withCache(checker *fresh.Checker, write bool) *fresh.Checker {
	cfg := w.cache
	cfg.Write = cfg.Write || write
	checker.Cache, checker.CacheDir, checker.Transfers = cache.Open(cfg), cfg.Dir, cfg.URL != nil
	return checker
}

// mismatch says how this worker's files differ from the run's, or "". It first fetches what other workers have generated.
func (a *assignment) mismatch(ctx context.Context, local *runner.Runner) string {
	want := unarmourExpected(a.Expected)
	want.Fetch = func(made fresh.Generated) error {
		began := time.Now()
		err := local.Fresh.Fetch(ctx, made)
		for _, problem := range local.Fresh.Cache.Problems() {
			a.notice(problem)
		}
		if err != nil {
			return err
		}
		a.notice(fmt.Sprintf("worker %s took the files of %s from the shared cache", a.Name, made.Task.ID))
		// From now on they count as made here, so that what a later task does to them is not fetched over.
		return a.timeline(a.Setup.Run).add(span{Start: began, End: time.Now(), Made: made.Task.ID})
	}
	return local.Fresh.Mismatch(a.Job.Task, want, a.timeline(a.Setup.Run))
}

// watchFiles returns a function that names the earlier tasks whose files the job has changed, as a signature does.
func (a *assignment) watchFiles(local *runner.Runner) (rewritten func() []string) {
	if a.Expected == nil || a.Job.Kind != scheduler.JobAttempt || !local.Fresh.Transfers {
		return func() []string { return nil }
	}
	return local.Fresh.WatchFiles(unarmourExpected(a.Expected).Generated)
}

// trackRewrites keeps workers from taking files from the shared cache that are no longer the run's latest.
func (l *ledger) trackRewrites(r *result) {
	for i := 0; i < len(l.generators) && len(r.Rewrote) > 0; i++ {
		if g := &l.generators[i]; slices.Contains(r.Rewrote, g.Task.ID) {
			g.Rewritten = true
		}
	}
}
