package report

import (
	"fmt"
	"strings"
	"testing"

	"example.com/dagrun/internal/must"
)

// longLog has n lines, and an error in the middle.
func longLog(n int) string {
	var text strings.Builder
	for i := range n {
		if fmt.Fprintf(&text, "step %d of the long, long build has been done\n", i); i == n/2 {
			text.WriteString("error: the catalog is missing\n")
		}
	}
	return text.String()
}

func TestALogWithinTheBudgetIsWhole(t *testing.T) {
	run, text := sampleRun(), longLog(50_000)
	logs := logsOf(t, map[string]string{"build": text}).plan(run, run.Visible())
	must.Equal(t, logs[run.Task("build")].text() == text, true)
}

func TestFailedTasksGetMostOfTheBudget(t *testing.T) {
	run := sampleRun()
	huge := strings.Repeat("x", logBudget)
	logs := logsOf(t, map[string]string{hostile: huge, "build": huge, "copy": "small"}).plan(run, run.Visible())
	share := func(id string) int64 { return logs[run.Task(id)].share }
	must.Equal(t, [3]int64{share(hostile), share("build"), share("copy")}, [3]int64{logBudget * 3 / 4, logBudget/4 - 5, 5})
}

func TestALogOverItsShareKeepsItsStartErrorsAndEnd(t *testing.T) {
	run := sampleRun()
	log := logsOf(t, map[string]string{hostile: longLog(20_000)}).plan(run, run.Visible())[run.Task(hostile)]
	log.share = 100_000
	text := log.text()
	contains(t, text, "step 0 of", "step 10000 of", "error: the catalog", "lines left out]", "step 19999 of")
	if len(text) < 90_000 || len(text) > 101_000 {
		t.Errorf("it spent %d bytes", len(text))
	}
}
