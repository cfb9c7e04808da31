package cli

import (
	"fmt"
	"strings"

	"example.com/dagrun"
	"example.com/dagrun/internal/maputil"
)

// forecastRows prints a task of a dry run, and under it the scripts and values that its row does not show in full.
func forecastRows(out table, verdict string, task dagrun.Forecast) {
	action, reason := shorten(task.Action), ""
	if task.Reason != "" {
		reason = "(" + task.Reason + ")"
	}
	out.row(verdict, task.Task, action, reason)
	for i, script := range task.Scripts {
		text, label := strings.TrimSpace(script.Text), script.Field+": "
		isAction := i == 0 && script.Field != "check" || script.Field == "run"
		if isAction && text == action || script.Field == "when" && strings.Contains(reason, text) && !strings.Contains(text, "\n") {
			continue
		}
		for line := range strings.SplitSeq(text, "\n") {
			out.row("", "", label+line)
			label = strings.Repeat(" ", len(label))
		}
	}
	for _, name := range maputil.SortedKeys(task.Values) {
		out.row("", "", fmt.Sprintf("%s=%q", name, task.Values[name]))
	}
}
