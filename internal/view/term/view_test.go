package term

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-json-experiment/json"

	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

type event = scheduler.Event

const runID = "01234567-0000-7000-8000-00000000abcd"

// scene is a view that is fed one event a second.
type scene struct {
	*View
	stdout, stderr strings.Builder
	now            time.Time
	total          int
}

func newScene(c Config, env ...string) *scene {
	s := &scene{now: time.Now()}
	if c.Stdout == nil {
		c.Stdout, c.Stderr = &s.stdout, &s.stderr
	}
	c.Continue = continuation
	c.Getenv = func(name string) string {
		for _, entry := range env {
			if value, ok := strings.CutPrefix(entry, name+"="); ok {
				return value
			}
		}
		return ""
	}
	s.View = NewView(c)
	return s
}

func (s *scene) play(events ...event) *scene {
	for _, e := range events {
		if e.Plan != nil {
			s.total = len(e.Plan.Tasks)
		}
		e.Run, e.Time, e.Total = runID, s.now, s.total
		s.now = s.now.Add(time.Second)
		s.Event(e)
	}
	return s
}

// chain starts a run in which each task needs the one before.
func chain(ids ...string) event {
	p := &plan.Plan{}
	for i, id := range ids {
		p.Tasks = append(p.Tasks, plan.Task{ID: id, Dependencies: ids[max(i-1, 0):i]})
	}
	return event{Type: scheduler.RunStarted, Plan: p, Start: &scheduler.Start{}}
}

func numbered(n int) (ids []string) {
	for i := range n {
		ids = append(ids, fmt.Sprint("t", i))
	}
	return ids
}

func started(id string) event   { return event{Type: scheduler.TaskStarted, Task: id, Slot: 1} }
func completed(id string) event { return event{Type: scheduler.TaskCompleted, Task: id} }
func failed(id, message, tail string) event {
	return event{Type: scheduler.TaskFailed, Task: id, Error: message, Tail: tail}
}

func printed(id, stream, text string) event {
	return event{Type: scheduler.TaskOutput, Task: id, Stream: stream, Text: text}
}

func ended(status plan.Status, cause string) event {
	return event{Type: scheduler.RunFinished, Status: status, Cause: cause, Summary: &scheduler.Summary{}}
}

func failingRun() []event {
	return []event{
		chain("a", "b", "c"), started("a"), printed("a", "stdout", "one\ntwo"), completed("a"),
		started("b"), printed("b", "stderr", "oops\n"), failed("b", "exit status 3", "oops\n"),
		{Type: scheduler.TaskBlocked, Task: "c", Cause: "b"}, ended(plan.Failed, "b"),
	}
}

func equal(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

// inOrder checks that text has each of the parts, one after another.
func inOrder(t *testing.T, text string, parts ...string) {
	t.Helper()
	rest := text
	for _, part := range parts {
		var found bool
		if _, rest, found = strings.Cut(rest, part); !found {
			t.Fatalf("%q is missing or out of order in:\n%s", part, text)
		}
	}
}

const rootCause = "✗ b failed: exit status 3\n  │ oops\nTo continue: dagrun resume RUN\n"

func TestPrefixed(t *testing.T) {
	s := newScene(Config{}).play(failingRun()...)
	s.Close()
	equal(t, s.stdout.String(), "[a] one\n[a] two\n")
	equal(t, s.stderr.String(), `▸ a
✓ a
▸ b
[b] oops
✗ b failed

✗ Run `+shortID(runID)+` failed after 8s: 1 ran, 1 failed, 1 blocked
  Work          4s in all, 0.5x the wall time
  Critical path a → b (4s)
`+rootCause)
}

func TestQuietShowsFailuresAndTheAnswer(t *testing.T) {
	events := failingRun()
	events[len(events)-1].Summary.Answer = "It failed."
	s := newScene(Config{Mode: Quiet}).play(events...)
	s.Close()
	equal(t, s.stdout.String(), "It failed.\n")
	equal(t, s.stderr.String(), rootCause)
}

func TestJSONHasOneEventForEachLine(t *testing.T) {
	s := newScene(Config{Mode: JSON}).play(failingRun()...)
	s.Close()
	var texts []string
	for line := range strings.Lines(s.stdout.String()) {
		var e event
		if err := json.Unmarshal([]byte(line), &e); err != nil {
			t.Fatal(err)
		}
		if e.Type == scheduler.TaskOutput {
			texts = append(texts, e.Text)
		}
	}
	equal(t, strings.Join(texts, "|"), "one|two|oops")
	equal(t, s.stderr.String(), rootCause)
}

func TestGroupedKeepsLargeOutputTogether(t *testing.T) {
	s := newScene(Config{Mode: Grouped}).play(chain("a", "b"), started("a"), started("b"))
	const rounds, lines = 100, 1000
	for range rounds {
		s.play(printed("a", "stdout", strings.Repeat("first\n", lines)), printed("b", "stdout", "second\n"))
	}
	if held := len(s.groups["a"].out.memory); held > spoolMemory {
		t.Errorf("%d bytes are in memory", held)
	}
	s.play(completed("b")).Close()
	if s.stdout.String() != strings.Repeat("[b] second\n", rounds)+strings.Repeat("[a] first\n", rounds*lines) {
		t.Error("output was lost or mixed")
	}
}

func TestOutputAppearsWithoutFurtherEvents(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScene(Config{}).play(chain("a"), event{Type: scheduler.AnswerDelta, Text: "So \x1b[2Jfar"})
		time.Sleep(flushDelay)
		synctest.Wait()
		equal(t, s.stdout.String(), "So far")
		s.Close()
	})
}

type closedPipe struct{}

func (closedPipe) Write([]byte) (int, error) { return 0, io.ErrClosedPipe }

func TestBrokenStdoutIsReportedOnce(t *testing.T) {
	var errs []error
	s := newScene(Config{Stdout: closedPipe{}, Stderr: io.Discard, Broken: func(err error) { errs = append(errs, err) }})
	much := printed("a", "stdout", strings.Repeat("x\n", streamBuffer))
	s.play(chain("a"), much, much).Close()
	if len(errs) != 1 || !errors.Is(errs[0], io.ErrClosedPipe) {
		t.Errorf("got %v", errs)
	}
}

func TestLargeRunsStayShort(t *testing.T) {
	ids := numbered(5000)
	s := newScene(Config{}).play(chain(ids...))
	for _, id := range ids[:2500] {
		s.play(event{Type: scheduler.TaskCompleted, Task: id, Cached: true})
	}
	for _, id := range ids[2500:] {
		s.play(started(id), completed(id))
	}
	s.play(ended(plan.Completed, "")).Close()
	inOrder(t, s.stderr.String(), "2500 ran, 2500 up to date", "t2502 → 2494 more → t4997")
	if lines := strings.Count(s.stderr.String(), "\n"); lines > 5 {
		t.Errorf("%d lines", lines)
	}
}

func TestSummaryOfARepairedRun(t *testing.T) {
	start, failure, end := chain("a", "b"), failed("b", "exit status 1", ""), ended(plan.Completed, "")
	start.Plan.Tasks[0].Sources = []string{"*.go"}
	failure.Recovery = scheduler.RecoverRepair
	usage := plan.Usage{Calls: 1, PromptTokens: 100, CompletionTokens: 20, TotalTokens: 120}
	end.Summary = &scheduler.Summary{Replans: 1, Planned: 2, Usage: usage}
	end.Summary.Usage.Roles = map[string]plan.Usage{"repair": usage}
	s := newScene(Config{Reasoning: true}).play(start, event{Type: scheduler.TaskStarted, Task: "a", Reason: "main.go changed"},
		completed("a"), started("b"), failure)
	s.total++
	s.play(event{Type: scheduler.PlanRevised, Patch: &plan.Patch{
		Author: plan.Model, Cause: plan.CauseRepair, Task: "b", Decision: plan.DecideFix, Reason: "no folder",
		Reasoning: &plan.Reasoning{Steps: []string{"make it"}}, Tasks: []plan.Task{{ID: "mk", Tool: "mkdir"}},
	}}, started("mk"), completed("mk"), started("b"), completed("b"), end).Close()
	inOrder(t, s.stderr.String(), "1. make it", "+ id: mk", "+   tool: mkdir", "2 ran, 1 repaired", "a: main.go changed",
		"b: fix by the model: no folder", "1 call, 120 tokens, 1 replan", "repair: 1 call, 100 tokens in, 20 out", "2 planned, 3 actual")
}

func TestResumedRun(t *testing.T) {
	start, end := chain("a", "b"), ended(plan.Completed, "")
	start.Start.Resumed = true
	end.Summary.Tasks = map[string]plan.Status{"a": plan.Completed, "b": plan.Completed}
	s := newScene(Config{}).play(start, started("b"), completed("b"), end)
	s.Close()
	inOrder(t, s.stderr.String(), "Resuming", "1 ran, 1 done earlier")
}

func TestAResumeSaysWhyItRepeatsATask(t *testing.T) {
	s := newScene(Config{}).play(chain("a", "group"),
		event{Type: scheduler.TaskInvalid, Task: "group"}, event{Type: scheduler.TaskInvalid, Task: "a", Reason: "main.go changed"},
		event{Type: scheduler.TaskRecorded, Task: "a"}, started("a"), completed("a"), ended(plan.Completed, ""))
	s.Close()
	inOrder(t, s.stderr.String(), "! a done again, because main.go changed\n▸ a\n", "Done again    a: main.go changed")
	if strings.Contains(s.stderr.String(), "group") {
		t.Errorf("it mentions a task that has no reason:\n%s", s.stderr.String())
	}
}

func TestAProgressBarTakesOneLine(t *testing.T) {
	s := newScene(Config{}).play(chain("a"), printed("a", "stdout", "\r10%\r50%\r100%\nDOS\r\nworking\rdone\r\x1b[K\n"))
	s.Close()
	equal(t, s.stdout.String(), "[a] 100%\n[a] DOS\n[a] done\n")
}

func TestEveryFailureIsShownOrCounted(t *testing.T) {
	ids := numbered(8)
	s := newScene(Config{Mode: Quiet}).play(chain(ids...))
	buried := "start\n[... 300 lines left out]\nerror: no catalog\n" + strings.Repeat("noise\n", 20) + "end"
	for _, id := range ids {
		s.play(failed(id, "exit status 1", buried), event{Type: scheduler.CleanupFinished, Task: id, Error: "exit status 2"})
	}
	s.play(ended(plan.Failed, "t0")).Close()
	inOrder(t, s.stderr.String(), "2 more cleanups failed", "3 more tasks failed", "t4 failed", "error: no catalog", "19 lines left out", "t5 failed")
}

func TestUndoneRunEndsWithItsRootCause(t *testing.T) {
	events := failingRun()
	undo := []event{chain("a", "keeps order"), started("a"), completed("a"), completed("keeps order"), ended(plan.Completed, "")}
	undo[0].Type, undo[4].Type = scheduler.UndoStarted, scheduler.UndoFinished
	undo[0].Plan.Tasks[1].Origin = &plan.Origin{Hidden: true}
	for i := range undo {
		undo[i].Undo = true
	}
	s := newScene(Config{}).play(events[:len(events)-1]...).play(undo...).play(events[len(events)-1])
	s.Close()
	got := s.stderr.String()
	inOrder(t, got, "Undoing", "✗ Run", "and is undone", "✓ Undo of", ": 1 ran\n", "✗ b failed: exit status 3")
	if strings.Contains(got, "keeps order") || strings.Contains(got, "resume") {
		t.Errorf("it shows a hidden task, or offers to resume:\n%s", got)
	}
}

func TestFailureInPlanning(t *testing.T) {
	end := ended(plan.Failed, "")
	end.Error = "the model is unreachable"
	s := newScene(Config{}).play(event{Type: scheduler.RunStarted}, event{Type: scheduler.PlanStarted, Text: "ship"}, end)
	s.Close()
	equal(t, s.stderr.String(), "Planning: ship\n\n✗ Run "+shortID(runID)+" failed after 2s\n✗ the model is unreachable\n")
}

func TestGitHubObeysOnlyDagrun(t *testing.T) {
	const id, forged = "a,b", "::error::forged\r  ::endgroup::\nx ##[error]forged</pre>\n"
	summary := filepath.Join(t.TempDir(), "summary.md")
	workspace, _ := filepath.Abs("..")
	env := []string{"GITHUB_ACTIONS=true", "GITHUB_STEP_SUMMARY=" + summary, "GITHUB_WORKSPACE=" + workspace}
	end := ended(plan.Failed, id)
	end.Summary.Answer = forged
	events := []event{chain(id), started(id), printed(id, "stderr", forged), failed(id, "100% bad", forged), end}

	s := newScene(Config{Locate: func(string) (string, int) { return "plan.yaml", 7 }}, env...).play(events...)
	s.Close()
	var commands []string
	all := s.stdout.String() + s.stderr.String()
	for line := range strings.Lines(all) {
		if strings.HasPrefix(strings.TrimSpace(line), "::") || strings.Contains(line, "##[") {
			commands = append(commands, line)
		}
	}
	equal(t, strings.Join(commands, ""), "::group::a,b\n::endgroup::\n"+
		"::error file=term/plan.yaml,line=7,title=a%2Cb failed::100%25 bad%0A::error::forged%0A  ::endgroup::%0Ax ## [error]forged</pre>\n")
	text, err := os.ReadFile(summary)
	if err != nil {
		t.Fatal(err)
	}
	inOrder(t, string(text), "1 failed", "forged&lt;/pre&gt;", "TASK")

	s = newScene(Config{Mode: JSON}, env...).play(events...)
	s.Close()
	if got := s.stdout.String(); strings.Contains(got, "##[") || !strings.Contains(got, `#\u0023[error]`) {
		t.Errorf("events hold a command:\n%s", got)
	}
}

func BenchmarkOutput(b *testing.B) {
	for name, line := range map[string]string{"ascii": strings.Repeat("x", 79), "unicode": strings.Repeat("héllo 世界 ", 6)} {
		b.Run(name, func(b *testing.B) {
			s := newScene(Config{Stdout: io.Discard, Stderr: io.Discard}).play(chain("a"))
			defer s.Close()
			e := printed("a", "stdout", strings.Repeat(line+"\n", 800))
			b.SetBytes(int64(len(e.Text)))
			for b.Loop() {
				s.Event(e)
			}
		})
	}
}

func BenchmarkRunOf100000Tasks(b *testing.B) {
	ids := numbered(100_000)
	start := chain(ids...)
	for b.Loop() {
		s := newScene(Config{Stdout: io.Discard, Stderr: io.Discard}).play(start)
		for _, id := range ids {
			s.play(started(id), completed(id))
		}
		s.play(ended(plan.Completed, "")).Close()
	}
}

func continuation(_ string, undo bool) string {
	if undo {
		return "dagrun undo RUN"
	}
	return "dagrun resume RUN"
}
