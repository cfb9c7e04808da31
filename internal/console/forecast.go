package console

import (
	"fmt"
	"io"
	"strings"

	"example.com/dagrun/internal/engine"
	"example.com/dagrun/internal/maputil"
	"example.com/dagrun/internal/view/digest"
	"example.com/dagrun/internal/view/term"
)

// PrintForecast writes a row for each task of a dry run.
func PrintForecast(w io.Writer, forecast []engine.Forecast) error {
	table := term.NewTable(w)
	for _, task := range forecast {
		forecastRows(table, verdictOf(task), task)
	}
	return table.Flush()
}

// PrintTally writes the line that ends a dry run.
func PrintTally(w io.Writer, forecast []engine.Forecast) {
	counts := map[string]int{}
	for _, task := range forecast {
		counts[verdictOf(task)]++
	}
	tally := fmt.Sprintf("%d of %s would run", counts["run"], digest.Count(len(forecast), "task"))
	if counts["restore"] > 0 {
		tally += fmt.Sprintf(", and %d would be restored", counts["restore"])
	}
	fmt.Fprintf(w, "Dry run: %s. Nothing was changed.\n", tally)
}

func verdictOf(task engine.Forecast) string {
	switch {
	case task.Runs:
		return "run"
	case task.Restores:
		return "restore"
	}
	return "skip"
}

// forecastRows prints a task of a dry run, and under it the scripts and values that its row does not show in full.
func forecastRows(out term.Table, verdict string, task engine.Forecast) {
	action, reason := term.Shorten(task.Action), ""
	if task.Reason != "" {
		reason = "(" + task.Reason + ")"
	}
	out.Row(verdict, task.Task, action, reason)
	for i, script := range task.Scripts {
		text, label := strings.TrimSpace(script.Text), script.Field+": "
		isAction := i == 0 && script.Field != "check" || script.Field == "run"
		if isAction && text == action || script.Field == "when" && strings.Contains(reason, text) && !strings.Contains(text, "\n") {
			continue
		}
		for line := range strings.SplitSeq(text, "\n") {
			out.Row("", "", label+line)
			label = strings.Repeat(" ", len(label))
		}
	}
	for _, name := range maputil.SortedKeys(task.Values) {
		out.Row("", "", fmt.Sprintf("%s=%q", name, task.Values[name]))
	}
}
