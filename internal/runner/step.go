package runner

import (
	"bytes"
	"context"
	"fmt"
	"iter"
	"strings"

	"example.com/dagrun/internal/option"
	"example.com/dagrun/internal/policy"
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

// step has the model do a task. Its tool calls are held to the rules for a model's tasks.
func (r *Runner) step(ctx context.Context, job *scheduler.Job) (string, error) {
	if r.Model == nil || job.Incident == nil {
		return "", errNoAgent()
	}
	t := job.Task
	return r.Model.Step(ctx, job.Incident, func(ctx context.Context, name string, args plan.Args) (string, error) {
		if reason := policy.VetCall(name, job.Incident.Reserved); reason != "" {
			if err := r.approveCall(ctx, t, name, args, reason); err != nil {
				return "", err
			}
		}
		var result printed
		err := r.callAside(ctx, t, name, args, &result)
		if said := strings.TrimSpace(result.stdout.String() + result.stderr.String()); err != nil && said != "" {
			err = fmt.Errorf("%w\n%s", err, said)
		}
		return strings.TrimSuffix(result.stdout.String(), "\n"), err
	})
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
