package redact

import (
	"regexp"
	"strings"

	"example.com/dagrun/dag"
	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/maputil"
	"example.com/dagrun/internal/record"
	"example.com/dagrun/plan"
)

// Unmask puts back into stored executions what the plan itself spells out, and became a secret only when a task printed it.
func Unmask(executions []*record.Execution, p *plan.Plan) {
	if len(executions) == 0 {
		return
	}
	index := dag.IndexOf(p.Tasks)
	var unmask func(e *record.Execution)
	unmask = func(e *record.Execution) {
		if i, known := index[e.Task.ID]; known {
			e.Task = fields.RewriteTask(e.Task, func(text string) string { return asWritten(&p.Tasks[i], text) })
		}
		for _, source := range e.Sources {
			unmask(source)
		}
	}
	for _, e := range executions {
		unmask(e)
	}
}

// asWritten returns the one text of t that fits around the masks, or else masked.
func asWritten(t *plan.Task, masked string) string {
	if !strings.Contains(masked, "***") || masked == "***" {
		return masked
	}
	pattern, err := regexp.Compile(`(?s)^` + strings.ReplaceAll(regexp.QuoteMeta(masked), `\*\*\*`, ".+") + `$`)
	fitting := map[string]bool{}
	fields.EachText(t, func(_ fields.Piece, text string) {
		if err == nil && pattern.MatchString(text) {
			fitting[text] = true
		}
	})
	if len(fitting) != 1 {
		return masked
	}
	return maputil.SortedKeys(fitting)[0]
}
