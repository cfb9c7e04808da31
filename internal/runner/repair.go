package runner

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"example.com/dagrun/internal/filediff"
	"example.com/dagrun/internal/history"
	"example.com/dagrun/internal/option"
	"example.com/dagrun/internal/redact"
	"example.com/dagrun/internal/workshop"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// lessons are this run's repairs, kept until it is known whether they helped.
type lessons struct {
	mu       sync.Mutex
	attempts []repairAttempt
}

type repairAttempt struct {
	task    string
	failure history.Failure
	// earlier counts the patches that the run had applied before it.
	earlier int
	patch   *plan.Patch
}

func (r *Runner) failureOf(incident *scheduler.Incident) history.Failure {
	action := cmp.Or(incident.Task.Tool, incident.Task.Action(), incident.Task.Description)
	return history.Failure{
		Action: r.Masker.Mask(action), Error: r.Masker.Mask(incident.Error), Tail: r.Masker.Mask(incident.Tail),
		Means: fmt.Sprint(incident.Scripts, incident.Decisions, slices.Sorted(maps.Keys(r.specs))),
	}
}

// repair asks the model, with what history knows of the same failure.
func (r *Runner) repair(ctx context.Context, incident *scheduler.Incident) (*plan.Patch, error) {
	r.early.forget()
	if r.Repair != nil {
		return r.Repair(ctx, incident)
	}
	if incident.Cause != plan.CauseRepair {
		return r.Model.Investigate(ctx, incident, nil, &workshop.Workshop{})
	} else if !r.Learn {
		return r.Model.investigate(ctx, r, incident, nil)
	}
	failure := r.failureOf(incident)
	if incident.Rejected == nil {
		r.History.RecordFailure(failure)
	}
	known, hopeless := r.History.KnownRepair(history.Signature(failure))
	if hopeless {
		return nil, fmt.Errorf("no repair has ever helped with this failure, so the model was not asked (%s asks anyway)", option.NoLearn)
	}
	var advice []string
	if known != nil {
		advice = append(advice, describeRepair(known))
	}
	patch, err := r.Model.investigate(ctx, r, incident, advice)
	if err == nil {
		l := &r.lessons
		l.mu.Lock()
		defer l.mu.Unlock()
		if incident.Rejected != nil && len(l.attempts) > 0 {
			l.attempts = l.attempts[:len(l.attempts)-1]
		}
		l.attempts = append(l.attempts, repairAttempt{incident.Task.ID, failure, len(incident.Earlier), patch})
	}
	return patch, err
}

func describeRepair(patch *plan.Patch) string {
	var actions []string
	for i := range patch.Tasks {
		actions = append(actions, patch.Tasks[i].Action())
	}
	text := fmt.Sprintf("The same failure was repaired before by the decision %q", patch.Decision)
	if actions != nil {
		text += ", with these new tasks: " + strings.Join(actions, " | ")
	}
	if paths := filediff.Paths(patch.Files, filediff.Source, filediff.Added, filediff.Generated); paths != nil {
		text += ", with edits to " + strings.Join(paths, ", ")
	}
	return text
}

// RecordRepairs tells history which of the run's repairs helped. One that the rules refused counts neither way.
func (r *Runner) RecordRepairs(result *scheduler.Result) {
	attempts := r.lessons.attempts
	for i, attempt := range attempts {
		applied := attempt.earlier < len(result.Repairs) && result.Repairs[attempt.earlier].Task == attempt.task &&
			(i+1 == len(attempts) || attempts[i+1].earlier > attempt.earlier)
		status := result.Task(attempt.task).Status
		if !applied && attempt.patch.Decision != plan.DecideAbort || result.Status == plan.Cancelled && !status.Done() {
			continue
		}
		failedAgain := slices.ContainsFunc(attempts[i+1:], func(later repairAttempt) bool { return later.task == attempt.task })
		helped := applied && !failedAgain && status.Done()
		if helped && len(result.Repairs[attempt.earlier].Files) > 0 {
			helped = slices.ContainsFunc(result.Changes, func(kept *plan.Patch) bool { return kept.ID == result.Repairs[attempt.earlier].ID })
		}
		lesson := redact.RewritePatch(r.Masker.Mask, attempt.patch)
		for n, c := range lesson.Files {
			lesson.Files[n] = filediff.Change{Path: c.Path, Role: c.Role}
		}
		// What a person once allowed for a test is no advice.
		if lesson.Expected = nil; !helped || filediff.Paths(slices.Concat(attempt.patch.Files, attempt.patch.Expected), filediff.Protected) == nil {
			r.History.RecordRepair(history.Signature(attempt.failure), lesson, helped)
		}
	}
}
