package runner

import (
	"bytes"
	"context"
	"fmt"
	"iter"
	"maps"
	"strings"

	"example.com/dagrun/internal/option"
	"example.com/dagrun/internal/policy"
	"example.com/dagrun/internal/reading"
	"example.com/dagrun/internal/workshop"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

func errNoAgent() error {
	return fmt.Errorf(`it is a step for a model; give it "run", or pass %s`, option.Agent)
}

// UnownedSteps reports the tasks that only a model could do, for a run that has none.
func UnownedSteps(tasks iter.Seq[*plan.Task]) (problems plan.Diagnostics) {
	visit := func(t *plan.Task) {
		if t.IsStep() {
			problems.Add(plan.Error, "needs_agent", t.At(), "task %q cannot run: %v", t.ID, errNoAgent())
		}
	}
	for t := range tasks {
		t.Walk(visit)
	}
	return problems
}

// step has the model do a task. Beside the plan's tools, it may read the project, and run scripts in a sandboxed copy.
func (r *Runner) step(ctx context.Context, job *scheduler.Job) (string, error) {
	if job.Incident == nil {
		return "", errNoAgent()
	}
	t := job.Task
	reader, shell := r.NewReader(job.Producers), r.Project.Shell(t, job.Producers, r.Emit)
	defer shell.Close()
	readingTools := reading.Tools()
	lent := maps.Clone(readingTools)
	maps.Copy(lent, shell.Tools())
	maps.DeleteFunc(lent, func(name string, _ plan.Tool) bool { return r.Tools.Kind(name) != "" }) // the plan's own win
	call := func(ctx context.Context, name string, args plan.Args) (result string, err error) {
		if _, isLent := lent[name]; !isLent {
			return r.callForStep(ctx, job, name, args)
		}
		leave, err := r.occupy(ctx)
		if err != nil {
			return "", err
		}
		defer leave()
		err = workshop.Announce(r.Emit, t.ID, name, args, func() (err error) {
			if _, reads := readingTools[name]; reads {
				result, err = reader.Call(ctx, r.dirOf(t), name, args)
			} else {
				result, err = shell.Call(ctx, args)
			}
			return err
		})
		return result, err
	}
	output, err := r.Model.Step(ctx, job.Incident, &workshop.Workshop{Tools: lent, Call: call})
	if lost := shell.Lost(ctx); lost != "" && err == nil {
		text := "the step changed only its copy of the project, so these changes are gone: " + lost
		r.Emit(scheduler.Event{Type: scheduler.Notice, Task: t.ID, Text: text})
	}
	return output, err
}

// callForStep calls one of the plan's tools, under the rules for a model's tasks.
func (r *Runner) callForStep(ctx context.Context, job *scheduler.Job, name string, args plan.Args) (string, error) {
	if reason := policy.VetCall(name, job.Incident.Reserved); reason != "" {
		if err := r.approveCall(ctx, job.Task, name, args, reason); err != nil {
			return "", err
		}
	}
	var result printed
	err := r.callAside(ctx, job.Task, name, args, &result)
	if said := strings.TrimSpace(result.stdout.String() + result.stderr.String()); err != nil && said != "" {
		err = fmt.Errorf("%w\n%s", err, said)
	}
	return strings.TrimSuffix(result.stdout.String(), "\n"), err
}

func (r *Runner) approveCall(ctx context.Context, t *plan.Task, name string, args plan.Args, reason string) error {
	if r.Approve == nil {
		return fmt.Errorf("not allowed: %s, and nobody is here to agree", reason)
	}
	yes, err := r.Approve(ctx, scheduler.Question{Task: t.ID, Tool: name, Args: args, Reasons: []string{reason}})
	if err == nil && !yes {
		err = fmt.Errorf("the call of %s was declined", name)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", workshop.ErrStop, err)
	}
	return nil
}

// callAside makes a call that is not a task's own action, within the run's concurrency.
func (r *Runner) callAside(ctx context.Context, t *plan.Task, name string, args plan.Args, result *printed) error {
	leave, err := r.occupy(ctx)
	if err != nil {
		return err
	}
	defer leave()
	return r.call(ctx, t, name, args, &result.stdout, &result.stderr)
}

// printed is what a tool call wrote.
type printed struct{ stdout, stderr boundedBuffer }

type boundedBuffer struct{ data bytes.Buffer }

func (b *boundedBuffer) Write(data []byte) (int, error) {
	if b.data.Len()+len(data) > plan.MaxOutputBytes {
		return 0, fmt.Errorf("the tool printed more than %d MiB", plan.MaxOutputBytes>>20)
	}
	return b.data.Write(data)
}

func (b *boundedBuffer) String() string { return b.data.String() }

// NewReader lets a model read the project. It may see the ignored files that producers generate.
func (r *Runner) NewReader(producers []*plan.Task) *reading.Reader {
	return reading.New(r.Project.Visible(r.Dir, producers))
}
