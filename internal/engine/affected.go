package engine

import (
	"cmp"
	"fmt"
	"slices"

	"example.com/dagrun/internal/affected"
	"example.com/dagrun/internal/environ"
	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/maputil"
	"example.com/dagrun/internal/option"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
	"example.com/dagrun/validate"
)

var affectedOption = option.New("Options.Affected", "--affected")

// Narrow keeps cfg to the targets that differ from the revision in Affected, if there is one. It returns why each task does.
func (o *Options) Narrow(report *validate.Report, cfg *scheduler.Config) (reasons map[string]string, err error) {
	if o.Affected == "" {
		return nil, nil
	}
	dir := absolute(cmp.Or(report.Plan.Dir, o.Dir))
	search := affected.Config{
		Report: report, Revision: o.Affected, Dir: dir, StateDir: o.StateFolder(dir),
		Params: cfg.Params, Environ: environ.OrInherited(o.Environ), Validate: o.check,
	}
	if o.Toolbox != nil && o.Toolbox.File != "" {
		search.Toolbox = absolute(o.Toolbox.File)
	}
	if reasons, err = affected.Find(search); err != nil {
		return nil, &UsageError{fmt.Errorf("%s: %w", affectedOption.With(o.Affected), err)}
	}
	cfg.Affected = &scheduler.Affected{Since: o.Affected, Tasks: maputil.SortedKeys(reasons)}
	return reasons, nil
}

// explainAffected adds to a forecast why each task is in the run, and the tasks that were left out of it.
func (s *session) explainAffected(result *Result, report *validate.Report, cfg scheduler.Config, reasons map[string]string) {
	listed := fields.IDSet{}
	for id := range reasons {
		listed[id] = true
	}
	for i := range result.Forecast {
		row := &result.Forecast[i]
		why := "needed by an affected task"
		if reason := cmp.Or(reasons[row.Task], reasons[listed.Head(row.Task)]); reason != "" {
			why = "affected: " + s.masker.Mask(reason)
		}
		if row.Reason != "" && row.Reason != reasons[row.Task] {
			why += "; " + row.Reason
		}
		row.Reason = why
	}
	cfg.Affected = nil
	whole, err := scheduler.NewCore(report, cfg, nil)
	if err != nil { // a task that was left out lacks a parameter
		return
	}
	left := slices.DeleteFunc(slices.Collect(whole.Pending), func(t *plan.Task) bool {
		return !t.HasAction() || result.Task(t.ID).Status != ""
	})
	for _, t := range left {
		result.Forecast = append(result.Forecast, Forecast{Task: t.ID, Action: s.masker.Mask(cmp.Or(t.Action(), t.Description)), Reason: "not affected"})
	}
}
