package term

import (
	"strings"
	"testing"
	"time"

	"github.com/clipperhouse/displaywidth"

	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

func written(t *testing.T, write func(*strings.Builder) error) string {
	t.Helper()
	var text strings.Builder
	if err := write(&text); err != nil {
		t.Fatal(err)
	}
	return text.String()
}

func TestShowTellsALiveRunFromACrashedOne(t *testing.T) {
	s := newScene(Config{}).play(failingRun()[:6]...)
	s.Close()
	show := func() string {
		return written(t, func(w *strings.Builder) error { return Show(w, s.run, continuation) })
	}
	inOrder(t, show(), "✓ a     completed         2s\n", "▸ b     running           1s\n", "has been running for 5s: 1 ran, 1 running, 1 not started")
	s.run.Exited()
	inOrder(t, show(), "b     interrupted", "crashed after 5s", "To continue: dagrun resume")
}

func TestDiagnostics(t *testing.T) {
	show := func(ds ...plan.Diagnostic) string {
		return written(t, func(w *strings.Builder) error { return Diagnostics(w, ds) })
	}
	d := plan.Diagnostic{
		Severity: plan.Error, Code: "duplicate_id", Message: "twice", File: "plan.yaml", Line: 3, Column: 5, Source: "世界:\ta\x1b",
		Notes: []plan.Note{{Message: "first here", File: "plan.yaml", Line: 2, Column: 1, Source: "a"}},
	}
	equal(t, show(d), `plan.yaml:3:5: error: twice [duplicate_id]
    3 | 世界: a\x1b
      |       ^
  plan.yaml:2:1: note: first here
    2 | a
      | ^
`)
	d.Notes, d.Source, d.Column = nil, strings.Repeat("é", 5000)+"!"+strings.Repeat("y", 5000), 5001
	inOrder(t, show(d), "| …"+strings.Repeat("é", sourceWindow)+"!", "y…\n", "| "+strings.Repeat(" ", sourceWindow+1)+"^")
	inOrder(t, show(make([]plan.Diagnostic, maxDiagnostics+7)...), "and 7 more problems")
}

func TestTreeOfANestedAndAFlatPlan(t *testing.T) {
	child := plan.Task{ID: "go", Description: "Compile", Run: plan.Command{Script: "go build"}}
	ship := plan.Task{ID: "ship", Dependencies: []string{"build"}, Group: true}
	nested := []plan.Task{{ID: "build", Subtasks: []plan.Task{child}}, ship}
	child.Origin = &plan.Origin{Owner: "build"}
	flat := []plan.Task{child, {ID: "build"}, {ID: "x", Origin: &plan.Origin{Hidden: true}}, ship}
	for _, tasks := range [][]plan.Task{nested, flat} {
		got := written(t, func(w *strings.Builder) error { return Tree(w, &plan.Plan{Tasks: tasks}) })
		equal(t, got, "├─ build\n│  └─ go Compile\n│       go build\n└─ ship (needs build)\n")
	}
}

func TestQuestionsHideNothing(t *testing.T) {
	script := "echo safe\x1b[2K\rrm -rf \u202edata\n" + strings.Repeat("x", 5000) + " end"
	task := plan.Task{ID: "a", Run: plan.Command{Script: script}, Env: map[string]string{"LD_PRELOAD": "x.so"}, Dir: "/etc"}
	before := []*plan.Task{{ID: "a", Run: plan.Command{Script: "make"}}}
	for name, q := range map[string]scheduler.Question{
		"plan":    {Plan: &plan.Plan{Tasks: []plan.Task{{ID: "outer", Subtasks: []plan.Task{task}}}}},
		"new":     {Patch: &plan.Patch{Task: "b", Decision: plan.DecideFix, Tasks: []plan.Task{task}}},
		"updated": {Patch: &plan.Patch{Task: "b", Decision: plan.DecideRetry, Update: []plan.Task{task}}, Before: before},
		"tool":    {Tool: "sh", Args: plan.Args{"a": script, "b": "LD_PRELOAD", "c": "/etc"}},
		"confirm": {Task: "a", Text: script + " LD_PRELOAD /etc\nSure?"},
	} {
		t.Run(name, func(t *testing.T) {
			var p page
			q.Reasons = []string{"it runs \x1b[8ma script"}
			if _, err := p.question(q, false); err != nil {
				t.Fatal(err)
			}
			got := string(p.text)
			inOrder(t, strings.ToLower(got), "echo safe", `[2k\rrm -rf \u202edata`, strings.Repeat("x", 5000)+" end", "ld_preload", "/etc")
			if strings.ContainsFunc(strings.ReplaceAll(got, "\n", ""), isControl) {
				t.Errorf("a control character is left in %q", got)
			}
		})
	}
}

func TestAQuestionAboutStaleTasksListsThemAll(t *testing.T) {
	var q scheduler.Question
	for _, id := range numbered(30) {
		q.Stale = append(q.Stale, scheduler.Stale{Task: id, Reason: "a.txt changed"})
	}
	var p page
	prompt, _ := p.question(q, false)
	inOrder(t, string(p.text)+prompt, "t0: a.txt changed", "t29: a.txt changed", "Repeat them?")
}

func TestFooterCountsTasksThatWaitForASlot(t *testing.T) {
	s := newScene(Config{})
	s.live = newFooter()
	defer s.Close()
	footer := func() string {
		s.mu.Lock()
		defer s.mu.Unlock()
		return string(s.live.draw(style{}, s.run, s.now))
	}
	s.play(chain("a", "b", "c"), event{Type: scheduler.TaskStarted, Task: "a", Waiting: 2})
	inOrder(t, footer(), "0/3", "2 waiting for a slot")
	if s.play(completed("a"), started("b")); strings.Contains(footer(), "waiting") {
		t.Errorf("nothing waits in %q", footer())
	}
}

func TestFooterFitsTheScreen(t *testing.T) {
	ids := numbered(10_000)
	ids[0] = strings.Repeat("世", 100)
	start := chain(ids...)
	start.Start.Estimate = plan.Duration(time.Hour)
	s := newScene(Config{})
	s.live = newFooter()
	s.play(start)
	for _, id := range ids[:500] {
		s.play(started(id))
	}
	s.play(printed("t1", "stdout", "old\nlatest "+strings.Repeat("z", 200)+"\n")).Close()
	got := string(s.live.draw(style{}, s.run, s.now))
	inOrder(t, got, "世…", "t1", "latest z", "and 491 more", "0/10000", "left")
	lines := strings.Split(got, "\n")
	for _, line := range lines {
		if width := displaywidth.String(Clean(line)); width > 80 || len(lines) > 12 {
			t.Fatalf("%d lines, one %d wide", len(lines), width)
		}
	}
}
