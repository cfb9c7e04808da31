package runner

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"example.com/dagrun/internal/nested"
	"example.com/dagrun/internal/policy"
	"example.com/dagrun/internal/proc"
	"example.com/dagrun/internal/redact"
	"example.com/dagrun/internal/timing"
	"example.com/dagrun/internal/toolbox"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

const (
	// readyPoll is the interval of a service's check that gives none.
	readyPoll = 100 * time.Millisecond
	// deathDelay is how long a task that has failed waits to hear of a service's end, since it may have seen that first.
	deathDelay = 100 * time.Millisecond
)

var errNotForeground = errors.New("exit status 0; a service must stay in the foreground")

// serve is the attempt of a service. It ends when the service is ready, and leaves it running.
func (r *Runner) serve(ctx context.Context, job *scheduler.Job, out *scheduler.Outcome) {
	t := job.Task
	success, inputs, err := r.Fresh.Service(job)
	if out.Err = err; err != nil {
		return
	}
	out.Withheld, out.Record = scheduler.WithheldNone, success
	if v := r.Services.find(t.ID); v != nil && v.inputs == inputs && r.reuse(v) {
		out.Cached, out.Record = true, v.record
		return
	}
	v := &service{id: t.ID, builtOn: job.BuiltOn, inputs: inputs, record: success}
	if r.Services.owner != nil && t.Cleanup != "" {
		v.cleanUp = r.cleanupOf(v, t)
	}
	endWatch := r.watch(t)
	r.startService(ctx, v, t, job.Secrets, out)
	endWatch(out)
	if success.Failed = out.Err != nil; success.Failed {
		r.Services.stop(v) // it may be ready, and a repair's task that changed what it may not
	}
}

// reuse takes over a service that an earlier run has left up, if it still is.
func (r *Runner) reuse(v *service) bool {
	if r.Services.owner == nil || v.ended.Err() != nil {
		return false
	}
	v.attach(func(e scheduler.Event) {
		e.Text = r.Masker.Mask(e.Text) // this run may know more secrets
		r.Emit(e)
	}, r.Store.LogPath(r.RunID, v.id, false))
	return true
}

// revive starts a service with the values that an execution of it had, for a cleanup or an undo.
func (r *Runner) revive(ctx context.Context, job *scheduler.Job, out *scheduler.Outcome) {
	e := job.Revives
	then, t, err := r.asItWas(ctx, e, slices.Concat(r.serviceUses(e.Task), r.uses(e.Task, e.Task.Cleanup).Variables), e.Task.ID)
	if out.Err = err; err != nil {
		return
	}
	v := &service{id: t.ID, builtOn: job.BuiltOn}
	if t.Cleanup != "" && !e.CleanupDue { // its cleanup has run already, and would not again for this start
		v.cleanUp = then.cleanupOf(v, t)
	}
	then.startService(ctx, v, t, nil, out)
}

// serviceUses returns the variables that a service's command and check name.
func (r *Runner) serviceUses(t *plan.Task) []string {
	if !t.Service {
		return nil
	}
	return slices.Concat(r.Fresh.Uses(t, t.Run).Variables, r.uses(t, cmp.Or(t.Check, &plan.Check{}).Run).Variables)
}

// startService starts a service in place of any other of its id, and waits until it is ready. One that is not has been stopped.
func (r *Runner) startService(ctx context.Context, v *service, t *plan.Task, secrets []string, out *scheduler.Outcome) {
	if r.Services.owner != nil { // within a run, the scheduler has seen to this
		r.Services.Stop(t.ID)
	}
	began := time.Now()
	r.launch(v, t, secrets)
	printed, err := r.awaitReady(ctx, v, t)
	v.mu.Lock()
	v.ready = err == nil
	v.mu.Unlock()
	out.Took = plan.Duration(time.Since(began))
	if err == nil {
		return
	}
	r.Services.stop(v)
	out.Err, out.Tail = fmt.Errorf("it never became ready: %w", err), v.tail
	if v.lost != nil {
		out.Err = fmt.Errorf("it ended before it was ready: %w", errors.Unwrap(v.lost.Err))
	} else if len(printed) > 0 {
		last := r.capture(t, false)
		_, _ = last.stderr.Write(printed)
		out.Tail = strings.TrimSpace(out.Tail + "\n" + last.close())
	}
}

// launch starts the process of a service, which no job's end stops.
func (r *Runner) launch(v *service, t *plan.Task, secrets []string) {
	services := r.Services
	if services.owner != nil {
		v.processes = proc.NewProcesses(proc.ProcessConfig{RunID: r.RunID, Grace: r.Grace})
	}
	v.attach(r.Emit, r.Store.LogPath(r.RunID, t.ID, false))
	own := r.forService(v)
	capture := own.capture(t, false)
	command := r.command(t, t.Run, capture)
	command.Args, command.Server = t.From().Args, true
	command.Env = append(command.Env, nested.SecretsIn(t.Run.Argv, secrets)...)

	var life context.Context
	var end, die context.CancelFunc
	life, v.cancel = context.WithCancel(context.Background())
	v.ended, end = context.WithCancel(context.Background())
	v.died, die = context.WithCancel(context.Background())
	v.started, v.finished = make(chan bool, 1), make(chan struct{})
	command.Started = func() { v.started <- true }
	command.Exited = func() { v.exited.Store(true) }
	services.add(v)
	go func() {
		defer close(v.finished)
		err := own.start(life, command)
		close(v.started)
		v.tail = capture.close()
		if !errors.Is(err, context.Canceled) {
			err = fmt.Errorf("the service ended early: %w", cmp.Or(redact.Error(r.Masker, err), errNotForeground))
			v.lost = &scheduler.TaskError{Task: v.id, Err: err, Tail: v.tail}
			die()
		}
		end()
		services.closeDown(v)
	}()
}

// closeDown tells the owner of the end of a service that no run has, and releases what it held.
func (s *Services) closeDown(v *service) {
	v.mu.Lock()
	unattended, ready := v.run == nil, v.ready
	v.mu.Unlock()
	if unattended && v.lost != nil {
		s.tell(scheduler.Event{Type: scheduler.TaskFailed, Task: v.id, Status: plan.Failed, Error: v.lost.Err.Error(), Tail: v.tail})
	} else if unattended {
		s.tell(scheduler.Event{Type: scheduler.ServiceStopped, Task: v.id})
	}
	if ready && v.cleanUp != nil {
		v.uncleaned = v.cleanUp()
	}
	if ready && v.cleanUp != nil && unattended {
		finished := scheduler.Event{Type: scheduler.CleanupFinished, Task: v.id}
		if v.uncleaned != nil {
			finished.Error = v.uncleaned.Error()
		}
		s.tell(finished)
	}
	if v.processes != nil {
		_ = v.processes.Close()
	}
}

// forService returns a runner whose processes and events last as long as a service does.
func (r *Runner) forService(v *service) *Runner {
	own := r.Fork(func(e scheduler.Event) { r.Services.emit(v, e) }, nil)
	if v.processes != nil {
		own.start = v.processes.Run
	}
	return own
}

// cleanupOf returns the cleanup of a service for which the scheduler has none due: one that outlives its run, or was revived.
func (r *Runner) cleanupOf(v *service, t *plan.Task) func() error {
	return func() error {
		own := r.forService(v)
		capture := own.capture(t, false)
		defer capture.close()
		ctx, finish := timing.WithTimeout(context.Background(), cmp.Or(policy.TimeLimit(t), defaultPollTime))
		return redact.Error(r.Masker, finish(own.start(ctx, r.command(t, plan.Command{Script: t.Cleanup}, capture))))
	}
}

// pollInterval is how often a task's check is tried, or 0 for once. That of a service is always polled, also after its fallback.
func pollInterval(t *plan.Task) time.Duration {
	if t.Service && t.Check.Every == 0 {
		return readyPoll
	}
	return time.Duration(t.Check.Every)
}

// awaitReady polls the check of a service. printed is what the last poll printed; the others would only fill the log.
func (r *Runner) awaitReady(ctx context.Context, v *service, t *plan.Task) (printed []byte, err error) {
	if !<-v.started {
		<-v.ended.Done()
		return nil, context.Canceled // unless v.lost says more
	}
	if t.Check == nil {
		return nil, context.Cause(ctx)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(v.ended, cancel)()
	ctx, finish := timing.WithTimeout(ctx, cmp.Or(t.Check.Timeout, policy.TimeLimit(t), defaultPollTime))
	// The first pause lets a service whose port is taken end, before its check passes on the other server.
	for pause := readyPoll; timing.Sleep(ctx, pause) == nil; pause = pollInterval(t) {
		var poll pollOutput
		failure := r.pollService(ctx, t, &poll)
		if failure == nil && v.ended.Err() == nil {
			return nil, finish(nil)
		} else if ctx.Err() == nil {
			printed, err = poll.kept, failure
		}
	}
	stopped := finish(context.Cause(ctx))
	if err != nil {
		return printed, fmt.Errorf("%w; its check failed: %w", stopped, err)
	}
	return nil, stopped
}

func (r *Runner) pollService(ctx context.Context, t *plan.Task, printed io.Writer) error {
	if call := plan.CallIn(t.Check.Run); call != nil {
		return r.Tools.Call(ctx, toolbox.Call{Name: call.Tool, Args: call.Args, Dir: r.dirOf(t), Stdout: printed, Stderr: printed})
	}
	command := r.command(t, plan.Command{Script: t.Check.Run}, &capture{})
	command.Stdout, command.Stderr = printed, printed
	return r.start(ctx, command)
}

// pollOutput keeps the whole lines at the start of what is written to it. Half a line could hold half a secret.
type pollOutput struct {
	kept []byte
	full bool
}

func (b *pollOutput) Write(data []byte) (int, error) {
	if b.full = b.full || len(b.kept)+len(data) > unreadBytes; b.full {
		b.kept = b.kept[:bytes.LastIndexByte(b.kept, '\n')+1]
	} else {
		b.kept = append(b.kept, data...)
	}
	return len(data), nil
}

// tend does the jobs that are about a service which is ready.
func (r *Runner) tend(job *scheduler.Job, out *scheduler.Outcome) {
	v := r.Services.find(job.Task.ID)
	switch job.Kind {
	case scheduler.JobStop:
		r.Services.stop(v)
		out.Err = v.uncleaned
	case scheduler.JobHandOver:
		v.release()
	default:
		v.mu.Lock()
		released := v.released
		v.mu.Unlock()
		select {
		case <-v.finished:
		case <-released:
		}
		if v.died.Err() != nil {
			out.Lost = v.lost
		}
	}
}

// whileServed does a job, and stops it if one of the services that it needs ends.
func (r *Runner) whileServed(ctx context.Context, job *scheduler.Job, out *scheduler.Outcome) {
	served, cancel := context.WithCancel(ctx)
	defer cancel()
	var needed []*service
	for _, id := range job.Services {
		v := r.Services.find(id)
		needed = append(needed, v)
		defer context.AfterFunc(v.died, cancel)()
	}
	isLost := func(v *service) bool { return v.died.Err() != nil }
	if slices.ContainsFunc(needed, isLost) {
		out.Err, out.NotRun = context.Canceled, true
	} else {
		r.do(served, job, out)
	}
	if out.Err == nil && !out.Skip { // a "when" that could not reach a service has not said no
		return
	}
	_ = timing.Sleep(served, deathDelay)
	if at := slices.IndexFunc(needed, func(v *service) bool { return v.exited.Load() }); at >= 0 {
		select { // how it ended is known once its children have been stopped
		case <-needed[at].ended.Done():
		case <-served.Done():
		}
	}
	if at := slices.IndexFunc(needed, isLost); at >= 0 {
		out.Lost, out.Skip = needed[at].lost, false
		out.Err = fmt.Errorf("the service %s ended", out.Lost.Task)
	}
}

// closeServices stops the services of a run that has its own, or else lets go of them.
func (r *Runner) closeServices() {
	if r.Services.owner == nil {
		r.Services.Close()
	}
	for _, v := range r.Services.all() {
		v.release()
	}
}
