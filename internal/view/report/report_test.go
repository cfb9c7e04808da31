package report

import (
	"encoding/hex"
	"encoding/xml"
	"fmt"
	"image"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/clipperhouse/displaywidth"
	"github.com/d2lang/dagro"
	"github.com/go-json-experiment/json"
	dotsyntax "gonum.org/v1/gonum/graph/formats/dot"

	"example.com/dagrun/internal/must"
	"example.com/dagrun/internal/view/digest"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// hostile is an id that would break out of each format.
const hostile = `</script><img src=x onerror="document.title='run'">"] --> x[` + "\x1b[2J\\"

// recorder folds events at given seconds.
type recorder struct{ *digest.Run }

func (r *recorder) at(second float64, e scheduler.Event) {
	e.Run, e.Time = "01234567-0000-7000-8000-00000000abcd", time.Unix(1e9, int64(second*1e9))
	r.Apply(&e)
}

func (r *recorder) attempt(id string, slot int, from, to float64, failure string) {
	r.at(from, scheduler.Event{Type: scheduler.TaskStarted, Task: id, Slot: slot})
	end := scheduler.Event{Type: scheduler.TaskCompleted, Task: id}
	if failure != "" {
		end.Type, end.Error, end.Tail = scheduler.TaskFailed, failure, "tail of "+id
	}
	r.at(to, end)
}

func samplePlan() *plan.Plan {
	return &plan.Plan{Goal: "Ship <it>", Tasks: []plan.Task{
		{ID: "fetch", Run: plan.Command{Script: "curl mirror"}},
		{ID: "order", Dependencies: []string{"fetch"}, Origin: &plan.Origin{Hidden: true}},
		{ID: "build", Dependencies: []string{"order"}, Estimate: plan.Duration(time.Minute)},
		{ID: hostile, Dependencies: []string{"fetch"}},
		{ID: "ship", Dependencies: []string{"build", hostile}},
	}}
}

// sampleRun has a repair, then a failure, and a critical path that the estimates do not predict.
func sampleRun() *digest.Run {
	r := recorder{digest.New()}
	r.at(0, scheduler.Event{Type: scheduler.RunStarted, Plan: samplePlan()})
	r.attempt("fetch", 1, 0, 1, "exit status 7")
	r.at(1, scheduler.Event{Type: scheduler.PlanRevised, Patch: &plan.Patch{
		Author: plan.Model, Cause: plan.CauseRepair, Decision: plan.DecideReplace, Task: "fetch", Reason: "the mirror is down",
		Tasks: []plan.Task{{ID: "copy", Run: plan.Command{Script: "cp cache ."}}},
	}})
	r.attempt("copy", 1, 1, 2, "")
	r.at(2, scheduler.Event{Type: scheduler.TaskReplaced, Task: "fetch"})
	r.attempt("build", 1, 2, 3, "")
	r.attempt(hostile, 2, 2, 6, hostile)
	r.at(6, scheduler.Event{Type: scheduler.TaskBlocked, Task: "ship", Cause: hostile})
	usage := plan.Usage{Calls: 1, TotalTokens: 120, Roles: map[string]plan.Usage{"repair": {Calls: 1, TotalTokens: 120}}}
	r.at(6, scheduler.Event{Type: scheduler.RunFinished, Status: plan.Failed, Error: hostile, Cause: hostile, Summary: &scheduler.Summary{Usage: usage}})
	return r.Run
}

// largeRun has n tasks, each of which needs three of the hundred before it.
func largeRun(n int) *digest.Run {
	random, p := rand.New(rand.NewPCG(1, 1)), &plan.Plan{}
	for i := range n {
		t := plan.Task{ID: fmt.Sprint("task-", i)}
		for range min(i/20, 3) {
			t.Dependencies = append(t.Dependencies, p.Tasks[i-1-random.IntN(min(i, 100))].ID)
		}
		p.Tasks = append(p.Tasks, t)
	}
	r := recorder{digest.New()}
	r.at(0, scheduler.Event{Type: scheduler.RunStarted, Plan: p, Start: &scheduler.Start{Concurrency: 8}})
	for i, t := range p.Tasks {
		r.attempt(t.ID, i%8+1, float64(i/8), float64(i/8)+random.Float64(), "")
	}
	r.at(float64(n/8+1), scheduler.Event{Type: scheduler.RunFinished, Status: plan.Completed})
	return r.Run
}

// logsOf writes a log for each task in texts.
func logsOf(t testing.TB, texts map[string]string) Logs {
	dir := t.TempDir()
	logs := Logs{Path: func(task string, _ bool) string { return filepath.Join(dir, hex.EncodeToString([]byte(task))) }}
	for task, text := range texts {
		must.Pass(t, os.WriteFile(logs.Path(task, false), []byte(text), 0o600))
	}
	return logs
}

func sampleLogs(t testing.TB) Logs {
	return logsOf(t, map[string]string{"build": "log of build", hostile: "log of " + hostile})
}

func drawn(t testing.TB, s Subject, format string) string {
	t.Helper()
	var text strings.Builder
	if err := Graph(&text, s, format); err != nil {
		t.Fatal(err)
	}
	return text.String()
}

func written(t testing.TB, run *digest.Run, format string) string {
	t.Helper()
	var text strings.Builder
	if err := Write(&text, run, format, sampleLogs(t)); err != nil {
		t.Fatal(err)
	}
	return text.String()
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%.3000s", part, text)
		}
	}
	if strings.Contains(text, "\x1b") {
		t.Error("an escape got through")
	}
}

func TestLevelsOfAPlanAndARun(t *testing.T) {
	contains(t, drawn(t, Subject{Plan: samplePlan()}, "text"), "Level 1\n  * fetch\nLevel 2\n  * build  ← fetch\n", "Critical path: fetch → build → ship")
	contains(t, drawn(t, Subject{Run: sampleRun()}, "text"), "    build  [completed 1s]", "ship  [blocked]", "Critical path: fetch → copy → </script>")
}

func TestDOT(t *testing.T) {
	got := drawn(t, Subject{Run: sampleRun()}, "dot")
	if _, err := dotsyntax.ParseString(got); err != nil {
		t.Fatal(err)
	}
	contains(t, got, `"copy" -> "build";`, `"fetch" -> "copy" [`, `label="build\ncompleted 1s"`)
}

func TestMermaid(t *testing.T) {
	got := drawn(t, Subject{Run: sampleRun()}, "mermaid")
	contains(t, got, "t4 --> t1\n", "t4 ==> t2\n", `t2["#60;/script#62;`, ":::bad")
	if arrows := strings.Count(got, "-->") + strings.Count(got, "==>"); arrows != 5 {
		t.Errorf("%d edges", arrows)
	}
}

func TestMermaidSaysWhatToDoPastItsLimit(t *testing.T) {
	var warnings []string
	warn := func(text string) { warnings = append(warnings, text) }
	drawn(t, Subject{Run: largeRun(100), Warn: warn}, "mermaid")
	must.Equal(t, len(warnings), 0)
	drawn(t, Subject{Run: largeRun(250), Warn: warn}, "mermaid")
	contains(t, fmt.Sprint(warnings), "at most 500", "--format svg", "maxEdges")
}

func TestShortLabelsDiffer(t *testing.T) {
	const stage, filler = "PIPELINE_OF_THE_LAB.ILLUMINA.", "a_very_long_name_that_many_tasks_share"
	got := shorten([]string{"short", stage + "TRIM_1", stage + "ALIGN_READS_AND_SORT.SAMTOOLS_INDEX_OF_ALL_READS_22", stage + "QUALITY_OF_READS"})
	must.Equal(t, strings.Join(got, " "), "short "+stage+"TRIM_1 …ALIGN_READS…S_INDEX_OF_ALL_READS_22 …QUALITY_OF_READS")

	var ids []string
	for i := range 30 {
		ids = append(ids, fmt.Sprint(filler, ".", i, ".", filler), fmt.Sprint("x", filler, i, filler), fmt.Sprint(strings.Repeat("世", 30), i))
	}
	labels := shorten(ids)
	must.Equal(t, len(slices.Compact(slices.Sorted(slices.Values(labels)))), len(ids))
	must.Equal(t, slices.ContainsFunc(labels, func(label string) bool { return displaywidth.String(label) > maxLabel }), false)
}

func TestNothingIsCutSilently(t *testing.T) {
	const size, failures, needs = maxPageTasks + 1000, maxFailures + 8, maxLinks + 42
	p := &plan.Plan{Tasks: make([]plan.Task, size)}
	for i := range p.Tasks {
		p.Tasks[i].ID = fmt.Sprint("t", i)
	}
	last := &p.Tasks[size-1]
	for _, dep := range p.Tasks[:needs] {
		last.Dependencies = append(last.Dependencies, dep.ID)
	}
	r := recorder{digest.New()}
	r.at(0, scheduler.Event{Type: scheduler.RunStarted, Plan: p})
	for i, task := range p.Tasks[:size-1] {
		r.attempt(task.ID, 1, 0, 1, map[bool]string{true: "exit status 1"}[i < failures])
	}
	r.at(1, scheduler.Event{Type: scheduler.TaskBlocked, Task: last.ID, Cause: "t0"})
	r.at(1, scheduler.Event{Type: scheduler.RunFinished, Status: plan.Failed, Cause: "t0"})
	contains(t, written(t, r.Run, "html"), "<p>and 8 more</p>", "</a> and 42 more</p>", "leaves out 1000 more tasks",
		`It blocked <a href="#t5999">t5999</a>`, `<td><a href="#t5999">`)
}

func TestSVGBoxesLieApartInsideThePicture(t *testing.T) {
	for _, run := range []*digest.Run{sampleRun(), largeRun(600)} {
		var picture struct {
			Width  int `xml:"width,attr"`
			Height int `xml:"height,attr"`
			Nodes  []struct {
				Transform string `xml:"transform,attr"`
				Rect      struct {
					Width int `xml:"width,attr"`
				} `xml:"rect"`
			} `xml:"g"`
		}
		if err := xml.Unmarshal([]byte(drawn(t, Subject{Run: run}, "svg")), &picture); err != nil {
			t.Fatal(err)
		}
		if want := len(newFigure(Subject{Run: run}).nodes); len(picture.Nodes) != want {
			t.Fatalf("%d boxes, want %d", len(picture.Nodes), want)
		}
		var boxes []image.Rectangle
		for _, n := range picture.Nodes {
			var x, y int
			_, err := fmt.Sscanf(n.Transform, "translate(%d %d)", &x, &y)
			box := image.Rect(x, y, x+n.Rect.Width, y+nodeHeight)
			if err != nil || !box.In(image.Rect(0, 0, picture.Width, picture.Height)) || slices.ContainsFunc(boxes, box.Overlaps) {
				t.Fatalf("%v is misplaced: %v", box, err)
			}
			boxes = append(boxes, box)
		}
	}
}

func TestLongEdgesStayInsideThePicture(t *testing.T) {
	f := newFigure(Subject{Run: largeRun(70)})
	out := f.layout(f.edges())
	for _, e := range out.Edges {
		if len(e.Points) == 0 || slices.ContainsFunc(e.Points, func(p dagro.Point) bool { return p.Y < 0 || p.Y > out.Height }) {
			t.Fatalf("the route %v is not within a height of %v", e.Points, out.Height)
		}
	}
}

func TestJUnit(t *testing.T) {
	var got struct {
		Suite junitSuite `xml:"testsuite"`
	}
	if err := xml.Unmarshal([]byte(written(t, sampleRun(), "junit")), &got); err != nil {
		t.Fatal(err)
	}
	s := got.Suite
	if s.Tests != 5 || s.Failures != 1 || s.Skipped != 1 || s.Errors != 0 || s.Cases[3].Failure == nil || s.Cases[3].Time != "4.000" {
		t.Errorf("got %+.80v", s)
	}
	contains(t, s.Cases[0].Attempts+s.Cases[2].Output, "attempt 1 failed after 1s: exit status 7", "log of build")
}

func TestTraceLeavesOutThePauseBeforeAResume(t *testing.T) {
	r := recorder{sampleRun()}
	r.at(1000, scheduler.Event{Type: scheduler.RunStarted, Plan: r.Current()})
	r.attempt(hostile, 1, 1001, 1003, "")
	var trace struct {
		Events []traceEvent `json:"traceEvents"`
	}
	if err := json.Unmarshal([]byte(written(t, r.Run, "trace")), &trace); err != nil {
		t.Fatal(err)
	}
	var got string
	for _, e := range trace.Events {
		if e.Phase == "X" {
			got += fmt.Sprintf("%d:%d+%d %s, ", e.Thread, e.Time/1e6, e.Duration/1e6, e.Args["status"])
		}
	}
	if want := "1:0+1 failed, 1:1+1 completed, 1:2+1 completed, 1:7+2 completed, 2:2+4 failed, "; got != want {
		t.Errorf("got %s\nwant %s", got, want)
	}
}

func TestARunThatFailedInPlanning(t *testing.T) {
	r := recorder{digest.New()}
	r.at(0, scheduler.Event{Type: scheduler.RunStarted})
	r.at(1, scheduler.Event{Type: scheduler.RunFinished, Status: plan.Failed, Error: "no model"})
	contains(t, written(t, r.Run, "html"), "no model")
	contains(t, written(t, r.Run, "junit"), `errors="1"`, "no model")
	contains(t, written(t, r.Run, "trace"), "traceEvents")
	for _, format := range []string{"text", "dot", "mermaid", "svg"} {
		drawn(t, Subject{Run: r.Run}, format)
	}
}

func TestUnknownFormatsNameTheKnownOnes(t *testing.T) {
	contains(t, fmt.Sprint(Graph(io.Discard, Subject{}, "png"), Write(io.Discard, nil, "pdf", Logs{})), "mermaid", "junit")
}

func BenchmarkHTML(b *testing.B) {
	for _, n := range []int{100, 2000, 100_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			run := largeRun(n)
			for b.Loop() {
				b.ReportMetric(float64(len(written(b, run, "html"))), "bytes")
			}
		})
	}
}
