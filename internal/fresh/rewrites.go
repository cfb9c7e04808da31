package fresh

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"example.com/dagrun/internal/record"
	"example.com/dagrun/plan"
)

// rewrites knows which files of completed tasks were changed by later tasks of the same run, as a version bump or a
// signature does. Such a change does not make the earlier task invalid. It is told from an edit by the file's time of change,
// and for a source also by the later task's text.
type rewrites struct {
	tree    *tree
	wordsOf func(*plan.Task) []string

	mu    sync.Mutex
	known map[string]record.Rewrite
	// writers are the successful actions that may have written such a file, and ended says when each task's record was made.
	writers []writer
	ended   map[string]time.Time
	watched []*watched
	// repaired says when a repair last changed a file, by its full path.
	repaired map[string]time.Time
}

type writer struct {
	task       string
	start, end time.Time
	// first is when the task first did its work in this run. One that is only done again is no later task.
	first     time.Time
	generates []glob
	words     func() []string
}

// wrote reports whether a change to a file is to be taken for this task's, if it came while the task ran.
func (w *writer) wrote(full string, handWritten bool) bool {
	if len(w.generates) > 0 {
		return selects(w.generates, full)
	}
	return !handWritten || mayWrite(w.words(), full)
}

// watched is a completed task, with the files that its success rests on.
type watched struct {
	task  string
	globs globs
	state state
}

// clockLag is how far a file system's clock may be behind the program's.
const clockLag = 10 * time.Millisecond

func newRewrites(t *tree, wordsOf func(*plan.Task) []string) *rewrites {
	return &rewrites{tree: t, wordsOf: wordsOf, known: map[string]record.Rewrite{}, ended: map[string]time.Time{}, repaired: map[string]time.Time{}}
}

// Remember tells the checker about an earlier part of the run: what its later tasks had rewritten when it stopped.
func (c *Checker) Remember(rewritten map[string]record.Rewrite) {
	maps.Copy(c.rewrites.known, rewritten)
}

// RememberEnd tells the checker when a task of an earlier part of the run ended. If that part never
// saw its own end, start is when the task's successful action began, and is otherwise zero.
func (c *Checker) RememberEnd(t *plan.Task, start, end time.Time) {
	c.rewrites.ended[t.ID] = end
	if g, err := c.globsOf(t); err == nil && !start.IsZero() {
		c.rewrites.addWriter(t, g, start, end, start)
	}
}

func (r *rewrites) ran(t *plan.Task, g globs, start time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	maps.DeleteFunc(r.known, func(_ string, rewrite record.Rewrite) bool { return rewrite.By == t.ID })
	r.addWriter(t, g, start, now, cmp.Or(r.ended[t.ID], start))
	r.ended[t.ID] = now
}

func (r *rewrites) addWriter(t *plan.Task, g globs, start, end, first time.Time) {
	if t.HasAction() && !t.Stateless && !t.From().Model {
		words := sync.OnceValue(func() []string { return r.wordsOf(t) })
		r.writers = append(r.writers, writer{t.ID, start, end, first, g.generates, words})
	}
}

func (r *rewrites) watch(task string, g globs, s *state) {
	if len(s.sources)+len(s.outputs) == 0 && !slices.ContainsFunc(s.parts, func(p part) bool { return p.kind == programPart }) {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, known := r.ended[task]; !known {
		r.ended[task] = time.Now()
	}
	r.watched = append(r.watched, &watched{task, g, *s})
}

// excuse reports whether a file of a task has its present content from a later task.
// handWritten says that it is a source or a script that was there before, which a person may have edited.
func (r *rewrites) excuse(task, name string, content record.Hash, handWritten bool) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if rewrite, ok := r.known[name]; ok && rewrite.Content == content {
		return true
	}
	full := r.tree.path(name)
	changed, err := lastChange(full, r.tree.isLinkTo(name, content))
	if at, repaired := r.repaired[full]; repaired && !changed.After(at) {
		return false
	}
	for _, w := range slices.Backward(r.writers) {
		during := err == nil && changed.After(w.start.Add(-clockLag)) && !changed.After(w.end)
		if during && w.task != task && !w.first.Before(r.ended[task]) && w.wrote(full, handWritten) {
			r.known[name] = record.Rewrite{By: w.task, Content: content}
			return true
		}
	}
	return false
}

// lost names a file that a task had rewritten, and that is no longer as it left it, or returns "".
func (r *rewrites) lost(task string, guesses *guesses) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	for name, rewrite := range r.known {
		if rewrite.By != task || guesses.maker(r.tree.path(name)) != "" {
			continue
		}
		if f, _ := r.tree.look(candidate{name: name}, file{}); f.content() != rewrite.Content && !r.tree.isLinkTo(name, rewrite.Content) {
			return name + ", which it had rewritten, changed"
		}
	}
	return ""
}

// Stop returns the state of the project's files as the run stops.
func (c *Checker) Stop() *record.Stop {
	r := c.rewrites
	for _, w := range r.watched {
		if len(r.writers) == 0 || r.writers[len(r.writers)-1].end.Before(r.ended[w.task]) {
			continue
		}
		// What cannot be read now is not excused later.
		sources, _ := c.tree.files(w.globs.sources, w.state.sources)
		outputs, _ := c.tree.examine(asGenerated(w.state.outputs), w.state.outputs)
		for change := range changes(w.state.outputs, outputs) {
			r.excuse(w.task, change.name, change.now.content(), false)
		}
		for change := range changes(w.state.sources, sources) {
			r.excuse(w.task, change.name, change.now.content(), change.last.name != "")
		}
		for _, p := range w.state.parts {
			if p.kind != programPart || strings.HasPrefix(p.name, "the ") {
				continue
			}
			if f, _ := c.tree.look(candidate{name: p.name}, file{}); f.content() != p.hash {
				r.excuse(w.task, p.name, f.content(), true)
			}
		}
	}
	stop := &record.Stop{Rewritten: r.known}
	stop.Commit, stop.Dirty = c.snapshot()
	return stop
}
