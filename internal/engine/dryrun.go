package engine

import (
	"cmp"
	"slices"
	"strings"

	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/fresh"
	"example.com/dagrun/internal/runner"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// Forecast is what a dry run says of one task. They come in the order that tasks would start.
type Forecast struct {
	Task string
	// Action is what it would do, with the values that are known filled in.
	Action string
	// Runs is false for a task that is up to date.
	Runs   bool
	Reason string
}

// dryRun drives the real core, and answers each job without doing it. No script runs, not even a "when".
func (s *session) dryRun(core *scheduler.Core, p *plan.Plan) (*Result, error) {
	checker := fresh.New(s.history, s.scope(), s.dir, s.store.Dir)
	defer checker.Close()
	tools := fields.ToolsWithParams(p.Tools, core.Params())
	result := &Result{Plan: p}
	runs, stale := map[string]bool{}, map[string]string{}
	note := func(t *plan.Task, willRun bool, reasons ...string) {
		runs[t.ID] = willRun
		reason := strings.Join(slices.DeleteFunc(reasons, func(reason string) bool { return reason == "" }), "; ")
		result.Forecast = append(result.Forecast, Forecast{t.ID, s.masker.Mask(cmp.Or(t.Action(), t.Description)), willRun, s.masker.Mask(reason)})
	}
	scheduler.Simulate(core, func(job *scheduler.Job, out *scheduler.Outcome) {
		t := job.Task
		switch job.Kind {
		case scheduler.JobProbe:
			if !t.HasAction() {
				note(t, true, conditionsOf(t)...)
			}
			if !runner.Tracked(t) {
				return
			}
			verdict := s.foresee(checker, job, tools, runs)
			if stale[t.ID] = verdict.Reason; verdict.Fresh {
				note(t, false, "up to date")
				if out.Cached, out.Output = true, verdict.Output; !verdict.HasOutput {
					out.Withheld = scheduler.WithheldNone
				}
			}
		case scheduler.JobAsk:
			if out.Yes = true; !t.HasAction() && t.When == "" {
				note(t, true, conditionsOf(t)...)
			}
		case scheduler.JobAttempt:
			out.Withheld = scheduler.WithheldNone
			if t.HasAction() {
				note(t, true, append([]string{cmp.Or(stale[t.ID], `it has no "sources" to be up to date by`)}, conditionsOf(t)...)...)
			}
		case scheduler.JobJudge:
			out.Verdict = &scheduler.Verdict{Met: true, Confidence: 1}
		}
	})
	var err error
	result.Result, err = core.Result()
	return result, err
}

func (s *session) foresee(checker *fresh.Checker, job *scheduler.Job, tools map[string]plan.Tool, runs map[string]bool) fresh.Verdict {
	if s.Force {
		return fresh.Verdict{Reason: runner.ForcedReason()}
	}
	if job.Unfilled {
		return fresh.Verdict{Reason: "unless the outputs that it reads come out as before"}
	}
	verdict, err := checker.Check(runner.Subject(job, tools))
	if err != nil {
		return fresh.Verdict{Reason: err.Error()}
	}
	if i := slices.IndexFunc(job.Upstream, func(t *plan.Task) bool { return runs[t.ID] }); i >= 0 && verdict.Fresh {
		return fresh.Verdict{Reason: "if " + job.Upstream[i].ID + " changes what it generates"}
	}
	return verdict
}

func conditionsOf(t *plan.Task) (conditions []string) {
	if t.Matrix != nil {
		conditions = append(conditions, "once for each combination of its matrix")
	}
	if t.When != "" {
		conditions = append(conditions, "only when: "+t.When)
	}
	if t.Confirm != "" {
		conditions = append(conditions, "asks first: "+t.Confirm)
	}
	return conditions
}
