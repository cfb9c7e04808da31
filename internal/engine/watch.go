package engine

import (
	"cmp"
	"path/filepath"
	"slices"

	"example.com/dagrun/internal/environ"
	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/fresh"
	"example.com/dagrun/internal/record"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
	"example.com/dagrun/validate"
)

// Watch makes an Exec one run of a watch, which a command that names no run passes over.
type Watch struct {
	// Only, unless it is nil, narrows the targets to these tasks, as scheduler.Affected does.
	Only []string
	// Observe is called before each probe and attempt, and the function that it returns afterwards. Jobs run concurrently.
	Observe func(*scheduler.Job) func(*scheduler.Outcome)
	// Untouched is as in fresh.Config.
	Untouched func(task string, execution record.Hash) bool
}

// Survey is what an Exec would work on.
type Survey struct {
	Report *validate.Report
	// Tasks are those of the run. Dotenv are the paths of the plan's own files.
	Tasks  []*plan.Task
	Dotenv []string
	// Fill gives a task the values that are known before a run. InputsOf takes a task that has them.
	Fill     func(*plan.Task) *plan.Task
	InputsOf func(*plan.Task) (*fresh.Inputs, error)
}

// SurveyOf checks a plan, its targets and its parameters as Exec does, and changes nothing. Beside an error, only Dotenv is set,
// and Report if the plan itself is valid.
func SurveyOf(p *plan.Plan, opts Options) (survey Survey, err error) {
	opts.DryRun = true
	s := newSession(opts, cmp.Or(p.Dir, opts.Dir), p.File)
	defer s.close(&err)
	report := s.validate(p)
	s.Params = s.ParamsFor(report.Plan)
	survey.Fill = func(t *plan.Task) *plan.Task {
		return fields.FillKnown(report.Plan, t, s.Params, func(name string) (string, bool) { return environ.Lookup(s.Environ, name) })
	}
	for _, file := range survey.Fill(&plan.Task{Dotenv: report.Plan.Dotenv}).Dotenv {
		if file = fields.Unanchor(file); !filepath.IsAbs(file) {
			file = filepath.Join(s.dir, file)
		}
		survey.Dotenv = append(survey.Dotenv, file)
	}
	if err := report.Err(); err != nil {
		return survey, err
	}
	survey.Report = report
	core, err := scheduler.NewCore(report, s.config(), nil)
	if err != nil {
		return survey, err
	}
	s.openChecker(report.Plan, core.Params())
	survey.Tasks, survey.InputsOf = slices.Collect(core.Pending), s.fresh.InputsOf
	return survey, nil
}
