package runner

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"example.com/dagrun/internal/cache"
	"example.com/dagrun/internal/fresh"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// restore takes the result of a task that is not up to date from the cache, if it is there.
func (r *Runner) restore(ctx context.Context, job *scheduler.Job, stale fresh.Verdict, out *scheduler.Outcome) {
	if job.Cache == nil || r.Fresh.Cache == nil || out.Err != nil {
		return
	}
	defer r.tellCacheProblems()
	t, began := job.Task, time.Now()
	hit, why := r.Fresh.Lookup(ctx, job, stale)
	if hit == nil {
		out.Reason = fresh.JoinReasons(out.Reason, why)
		return
	}
	endWatch := r.watch(t)
	success, why := r.Fresh.Restore(ctx, hit)
	endWatch(out)
	r.tell(t, hit.Notices())
	if success == nil {
		out.Reason = fresh.JoinReasons(out.Reason, why)
		return
	}
	saved := max(time.Duration(hit.Took)-time.Since(began), 0)
	output := hit.Text()
	if !r.passesCheck(ctx, t, output) {
		out.Reason = "it was restored, but its check failed"
		return
	}
	r.Fresh.Accept(ctx, hit, success)
	r.replay(t, hit.Log)
	out.Cached, out.Record, out.Reason, out.Saved, out.Restored = true, success, "", plan.Duration(saved), hit.Origin()
	if output == nil {
		out.Withheld = scheduler.WithheldSize
	} else {
		out.Output = *output
	}
}

// replay shows a stored log as if the task printed it now.
func (r *Runner) replay(t *plan.Task, log []cache.Chunk) {
	if len(log) == 0 {
		return
	}
	capture := r.capture(t, false)
	for _, chunk := range log {
		stream := &capture.stdout
		if chunk.Stderr {
			stream = &capture.stderr
		}
		_, _ = stream.Write(chunk.Text)
	}
	capture.close()
}

// store puts the result of an attempt in the cache.
func (r *Runner) store(ctx context.Context, job *scheduler.Job, pending *fresh.Pending, log *actionLog, out *scheduler.Outcome) {
	if job.Cache == nil || r.Fresh.Cache == nil {
		return
	}
	defer r.tellCacheProblems()
	if out.Err != nil {
		if ctx.Err() == nil && !out.Halt {
			pending.Reject()
		}
		return
	}
	if r.generatesDotenv(job.Task) { // no task has read it yet
		r.Dotenv.LearnSecrets()
	}
	outcome := fresh.Outcome{Needed: job.Keep || r.readsOwnOutput(job.Task)}
	if log != nil {
		outcome.Log, outcome.Took = log.chunks, log.took
	}
	if out.Withheld == "" {
		outcome.Output = &out.Output
	}
	if why := pending.Store(out.Record, outcome); why != "" {
		r.Emit(scheduler.Event{Type: scheduler.Notice, Task: job.Task.ID, Text: why})
	}
}

func (r *Runner) generatesDotenv(t *plan.Task) bool {
	files := r.Dotenv.Paths()
	if len(files) == 0 || len(t.Generates) == 0 {
		return false
	}
	outputs, err := r.Fresh.InputsOf(&plan.Task{Dir: t.Dir, Generates: t.Generates})
	return err == nil && slices.ContainsFunc(files, func(file string) bool { return slices.ContainsFunc(fresh.Names(file), outputs.Generates) })
}

// FinishCaching waits, for a bounded time, until the run's results have been uploaded.
func (r *Runner) FinishCaching(ctx context.Context) {
	if r.Fresh.Cache != nil {
		r.Fresh.FinishCaching(ctx)
		r.tellCacheProblems()
	}
}

func (r *Runner) tellCacheProblems() {
	for _, problem := range r.Fresh.Cache.Problems() {
		r.Emit(scheduler.Event{Type: scheduler.Notice, Text: problem})
	}
}

// maxStoredLog is how much of its log a stored result has.
const maxStoredLog = 16 << 20

// actionLog keeps what an action shows, and times it. Its check is left out, since that runs again after a restore.
type actionLog struct {
	began time.Time

	mu     sync.Mutex
	chunks []cache.Chunk
	size   int
	took   plan.Duration
	ended  bool
}

func (l *actionLog) add(text []byte, stderr bool) {
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ended || l.size > maxStoredLog {
		return
	}
	if l.size += len(text); l.size > maxStoredLog {
		text, stderr = fmt.Appendf(nil, "(the cache keeps only the first %d MiB of a log)\n", maxStoredLog>>20), true
	}
	if len(l.chunks) == 0 || l.chunks[len(l.chunks)-1].Stderr != stderr {
		l.chunks = append(l.chunks, cache.Chunk{Stderr: stderr})
	}
	last := &l.chunks[len(l.chunks)-1]
	last.Text = append(last.Text, text...)
}

func (l *actionLog) end() {
	if l != nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.ended, l.took = true, plan.Duration(time.Since(l.began))
	}
}
