//go:build unix

// Package view_test checks the views against each other.
package view_test

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"example.com/dagrun"
	"example.com/dagrun/internal/journal"
	"example.com/dagrun/internal/must"
	"example.com/dagrun/internal/view/digest"
	"example.com/dagrun/internal/view/report"
	"example.com/dagrun/internal/view/term"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// history is a random plan, and a random series of starts, resumes, undos and crashes.
type history struct {
	*testing.T
	random *rand.Rand
	dir    string
	store  journal.Store
	runID  string
	// outcome is what the steps so far must have led to, from their errors alone.
	outcome plan.Status
}

const randomTasks = 5

// newPlan has tasks that fail while a file of their name exists.
func (h *history) newPlan() *plan.Plan {
	forms := []string{
		`run: "! test -e ID"`,
		`run: "! test -e ID", undo: "! test -e undo-ID"`,
		`run: "! test -e ID", undo: "true", retry: {attempts: 2, delay: 1ms}`,
		`run: "! test -e ID", optional: true`,
		`run: "! test -e ID", fallback: [{id: ID-spare, run: "! test -e undo-ID"}]`,
		`subtasks: [{id: a, run: "true", undo: "true"}, {id: b, run: "! test -e ID"}]`,
		`run: "! test -e ID", matrix: {N: [1, 2]}`,
		`run: "true", when: "! test -e ID"`,
		`subtasks: [{id: a, service: true, run: "sleep 600"}, {id: b, dependencies: a, run: "! test -e ID", undo: "true"}]`,
	}
	text := "tasks:\n"
	for i := range randomTasks {
		id, needs := fmt.Sprint("t", i), ""
		if i > 0 && h.random.IntN(3) > 0 {
			needs = fmt.Sprint("t", h.random.IntN(i))
		}
		text += fmt.Sprintf("  - {id: %s, dependencies: [%s], %s}\n", id, needs, strings.ReplaceAll(forms[h.random.IntN(len(forms))], "ID", id))
	}
	text += `  - {id: all, group: true, dependencies: [t0]}`
	h.Log(text)
	path := filepath.Join(h.dir, "plan.yaml")
	must.Pass(h, os.WriteFile(path, []byte(text), 0o600))
	return must.Get(plan.Load(path))
}

func (h *history) chooseFailures() {
	for i := range randomTasks {
		for _, prefix := range []string{"t", "undo-t"} {
			path := filepath.Join(h.dir, fmt.Sprint(prefix, i))
			must.Pass(h, os.RemoveAll(path))
			if h.random.IntN(4) == 0 {
				must.Pass(h, os.WriteFile(path, nil, 0o600))
			}
		}
	}
}

// step runs one operation under a live view, and returns what that printed, or "" if the operation was refused.
func (h *history) step(undo bool, do func(dagrun.Options) (*dagrun.Result, error)) string {
	h.chooseFailures()
	var live strings.Builder
	view := term.NewView(term.Config{Stdout: io.Discard, Stderr: &live, Getenv: func(string) string { return "" }})
	result, err := do(dagrun.Options{Dir: h.dir, StateDir: h.store.Dir, Yes: true, Concurrency: 2, OnEvent: view.Event})
	view.Close()
	h.Logf("undo %v: %v", undo, err)
	if result == nil {
		return ""
	}
	h.runID = result.RunID
	h.outcome = map[[2]bool]plan.Status{
		{false, true}: plan.Completed, {false, false}: plan.Failed, {true, true}: journal.Undone, {true, false}: journal.PartlyUndone,
	}[[2]bool{undo, err == nil}]
	return live.String()
}

// crash cuts the journal at a random event of its last session.
func (h *history) crash(undo bool) {
	path := filepath.Join(h.store.RunDir(h.runID), "journal.jsonl")
	lines := slices.Collect(bytes.Lines(must.Get(os.ReadFile(path))))
	start := len(lines) - 1
	for !bytes.Contains(lines[start], []byte(scheduler.RunStarted)) {
		start--
	}
	lines = lines[:start+1+h.random.IntN(len(lines)-start-1)]
	must.Pass(h, os.WriteFile(path, bytes.Join(lines, nil), 0o600))
	if h.outcome = journal.Crashed; undo {
		h.outcome = journal.PartlyUndone
	}
}

func found(pattern, text string) (all []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		all = append(all, strings.Join(match[1:], " "))
	}
	return all
}

func (h *history) compareViews(live string) {
	run := must.Get(digest.Read(h.Context(), h.store, h.runID))
	var show, page, junit strings.Builder
	logs := report.Logs{Path: func(task string, undo bool) string { return h.store.LogPath(h.runID, task, undo) }}
	must.Pass(h, term.Show(&show, run, nil))
	must.Pass(h, report.Write(&page, run, "html", logs))
	must.Pass(h, report.Write(&junit, run, "junit", logs))
	entry, words := must.Get(h.store.List(1))[0], digest.Words(h.outcome)
	wall := (plan.Duration(entry.Ended.Sub(entry.Began)) - entry.Paused).String()
	tally := found(`id="tally">([^<]*)`, page.String())[0]

	must.Equal(h, entry.Status, h.outcome)
	must.Equal(h, found(`id="outcome"[^>]*>([^<]*)`, page.String())[0], words)
	must.Equal(h, found(`id="wall">([^<]*)`, page.String())[0], wall)
	headline := found(`(?m)^. Run [0-9a-f]+ (.*)`, show.String())[0]
	for _, part := range []string{words, " " + wall, ": " + tally} {
		must.Contain(h, headline, part)
	}
	must.Equal(h, found(`<(failure|error) `, junit.String()) == nil, h.outcome == plan.Completed)

	const states = `(completed|up to date|repaired|skipped|running|interrupted|failed|cancelled|blocked|not started)`
	inShow := found(`(?m)^\S (t\d\S*(?: \(\d\))?|all) +`+states+` +[-\d]`, show.String())
	inPage := found(`<tr><td><a [^>]*>([^<]*)</a></td><td><span [^>]*>([^<]*)`, page.String())
	slices.Sort(inShow)
	slices.Sort(inPage)
	must.Equal(h, strings.Join(inShow, ", "), strings.Join(inPage, ", "))
	must.Equal(h, len(inPage) > randomTasks && !strings.Contains(strings.Join(inPage, ", "), "running"), true)

	for _, line := range run.Services() {
		must.Contain(h, page.String(), line)
		must.Contain(h, show.String(), line[:min(len(line), 100)])
	}

	if live != "" {
		const tallies = `(?m)^. (?:Run|Undo of) [0-9a-f]+ [^:\n]*(: .*)?$`
		inLive, stored := found(tallies, live), found(tallies, show.String())
		must.Equal(h, inLive[len(inLive)-1], stored[len(stored)-1])
	}
}

func TestViewsAgreeOverRandomHistories(t *testing.T) {
	seeds := uint64(20)
	if testing.Short() {
		seeds = 3
	}
	for seed := range seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			h := &history{T: t, random: rand.New(rand.NewPCG(seed, 19)), dir: t.TempDir(), store: journal.Store{Dir: t.TempDir()}}
			p := h.newPlan()
			for i := range 4 {
				undo := i > 0 && h.random.IntN(4-i) == 0
				live := h.step(undo, func(opts dagrun.Options) (*dagrun.Result, error) {
					if i == 0 {
						return dagrun.Exec(t.Context(), p, opts)
					} else if undo {
						return dagrun.Undo(t.Context(), h.runID, opts)
					}
					return dagrun.Resume(t.Context(), h.runID, opts)
				})
				if live != "" && h.random.IntN(4) == 0 {
					h.crash(undo)
					live = ""
				}
				h.compareViews(live)
			}
		})
	}
}
