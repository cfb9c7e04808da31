package repair

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/filediff"
	"example.com/dagrun/internal/planedit"
	"example.com/dagrun/internal/policy"
	"example.com/dagrun/internal/refs"
	"example.com/dagrun/internal/sandbox"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// maxDiffBytes bounds a diff, which goes in the journal and before a person.
const maxDiffBytes = 1 << 20

// work is what has changed in the model's copy.
type work struct {
	// all can be applied to the project. intended leaves out of it what looks like the by-product of a command.
	all, intended []filediff.Change
	// beyond names what cannot be in a diff: it is too large, holds a secret, was not copied, or is git's own.
	beyond []filediff.Change
}

// try makes a proposal of the model's decision: it adds the diff, and verifies it. The problems, if any, go back to the model.
func (in *Investigation) try(ctx context.Context, patch *plan.Patch) (problems []string) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if patch.Decision == plan.DecideRetry && len(in.written)+len(patch.Amend)+len(patch.Causes) > 0 {
		patch.Decision = plan.DecideFix
	}
	if !slices.Contains([]plan.Decision{plan.DecideFix, plan.DecideAmend, plan.DecideReplace}, patch.Decision) {
		return nil
	}
	patch.Root = in.relativeRoot()
	for i, a := range patch.Amend {
		// Models leave off a script's last newline, which would change the header of its block in the plan.
		if a.Run.Script != "" && strings.HasSuffix(in.commandOf(a.Task).Script, "\n") {
			patch.Amend[i].Run.Script = strings.TrimSuffix(a.Run.Script, "\n") + "\n"
		}
	}
	edited, err := in.work(ctx)
	if err != nil {
		return []string{err.Error()}
	}
	if i := slices.IndexFunc(edited.beyond, func(c filediff.Change) bool { return in.written[c.Path] }); i >= 0 {
		return []string{fmt.Sprintf("your change to %s cannot be proposed: the file is private, ignored or larger than %s; take it back",
			edited.beyond[i].Path, humanize.IBytes(maxDiffBytes))}
	}
	switch {
	case patch.Decision == plan.DecideReplace:
		in.tryReplacement(ctx, patch, edited)
	case len(patch.Tasks) > 0:
		problems = in.tryTasks(ctx, patch, edited)
	case len(edited.all)+len(patch.Amend)+len(patch.Causes) == 0:
		return []string{"nothing has changed in the copy, and there is no new task or amendment; make the change first, or abort"}
	default:
		problems = in.verifyDiff(ctx, patch, edited).problems()
	}
	if problems == nil {
		in.writeAmendments(patch)
	}
	return problems
}

func (in *Investigation) work(ctx context.Context) (w work, err error) {
	if in.copy == nil {
		return w, nil
	}
	found, err := in.copy.Changes(ctx)
	if err != nil {
		return w, err
	}
	for _, c := range found {
		if c.New != nil && len(c.New.Data) > maxDiffBytes && c.Old == nil || c.Shadows || inFolder(c.Path, []string{".git"}) || in.holdsSecret(c) {
			w.beyond = append(w.beyond, filediff.Change{Path: c.Path, Before: c.Old.State(), After: c.New.State()})
			continue
		}
		change := filediff.New(c.Path, c.Old, c.New)
		for folder := path.Dir(c.Path); c.Old == nil && folder != "." && !exists(filepath.Join(in.layout().root, folder)); folder = path.Dir(folder) {
			change.NewFolder = folder
		}
		if change.Before != change.After {
			w.all = append(w.all, change)
		}
	}
	existed := func(c *filediff.Change) bool { return exists(filepath.Join(in.layout().root, c.Path)) }
	derived := in.classify(w.all, existed)
	in.classify(w.beyond, existed)
	w.intended = slices.DeleteFunc(slices.Clone(w.all), func(c filediff.Change) bool {
		return !in.written[c.Path] && (derived[c.Path] || inFolder(c.Path, cacheFolders) || c.IsBinary())
	})
	if sizeOf(w.all) > maxDiffBytes {
		w.beyond, w.all = append(w.beyond, without(w.all, w.intended)...), w.intended
	}
	if sizeOf(w.intended) > maxDiffBytes {
		w.beyond, w.all, w.intended = append(w.beyond, w.intended...), nil, nil
	}
	return w, nil
}

func (in *Investigation) holdsSecret(c sandbox.Change) bool {
	return c.New != nil && in.Masker.Contains(string(c.New.Data))
}

func exists(full string) bool {
	_, err := os.Lstat(full)
	return err == nil
}

func sizeOf(changes []filediff.Change) (size int) {
	for i := range changes {
		size += changes[i].Size()
	}
	return size
}

// without returns the changes that are not among others.
func without(changes, others []filediff.Change) []filediff.Change {
	known := map[string]filediff.State{}
	for _, c := range others {
		known[c.Path] = c.After
	}
	return slices.DeleteFunc(slices.Clone(changes), func(c filediff.Change) bool { after, ok := known[c.Path]; return ok && after == c.After })
}

// rehearsal is how a proposal's new tasks did in the model's copy.
type rehearsal struct {
	// failure says why not all of them ran to their end there. onlyEdits says that they do nothing but write files.
	failure   string
	onlyEdits bool
	after     work
}

func (in *Investigation) rehearse(ctx context.Context, tasks []plan.Task) (r rehearsal) {
	r.onlyEdits = true
	dir := in.dirOf(in.failed.Task)
	for i := range tasks {
		t := &tasks[i]
		var err error
		var printed string
		switch r.onlyEdits = r.onlyEdits && isFileEdit(t.Tool); {
		case !isSimple(t) || t.Run.IsZero() && !in.isBuiltinEdit(t.Tool):
			err = errors.New("it is not a plain script")
		case t.Tool != "":
			planDir, _ := filepath.Rel(in.layout().root, in.Dir)
			_, err = in.callIn(ctx, planDir, t.Tool, t.Args)
		default:
			if err = in.open(ctx); err == nil {
				printed, err = in.runIn(ctx, in.copy, in.script(t, dir))
			}
		}
		if err != nil && r.failure == "" {
			r.failure = fmt.Sprintf("task %q did not run to its end in the copy: %s", t.ID, inOneLine(err, printed))
		}
	}
	var err error
	if r.after, err = in.work(ctx); err != nil {
		r.failure = err.Error()
	}
	return r
}

func (in *Investigation) isBuiltinEdit(tool string) bool {
	return isFileEdit(tool) && slices.Contains(in.Plan.Builtins, tool)
}

// isSimple reports whether a task is its action and no more, and needs no value from the run.
func isSimple(t *plan.Task) bool {
	return len(t.Subtasks)+len(t.Fallback) == 0 && t.Matrix == nil && t.Check == nil && t.When+t.Confirm+t.Cleanup+t.Undo == "" && !hasRefs(t)
}

func hasRefs(t *plan.Task) (found bool) {
	fields.EachRef(&plan.Task{Run: t.Run, Args: t.Args, Env: t.Env, Dir: t.Dir}, func(fields.Piece, refs.Ref) { found = true })
	return found
}

// tryTasks tries the new tasks of a fix. If what they change in the copy is enough, that is the proposal, and they never run for real.
func (in *Investigation) tryTasks(ctx context.Context, patch *plan.Patch, edited work) (problems []string) {
	tasks, r := patch.Tasks, in.rehearse(ctx, patch.Tasks)
	if r.failure == "" && len(r.after.all) > 0 {
		patch.Tasks = nil
		v := in.verifyDiff(ctx, patch, r.after)
		onlyAdds := !slices.ContainsFunc(r.after.intended, func(c filediff.Change) bool { return c.Role != filediff.Added })
		// A diff can be reviewed and taken back, so it is the better form of an edit even when it cannot be tried.
		if patch.Verified || (r.onlyEdits || !onlyAdds) && len(without(r.after.beyond, edited.beyond)) == 0 {
			return v.problems()
		}
	}
	patch.Tasks, patch.Files, patch.Expected = tasks, edited.intended, r.expected(edited)
	if patch.Caveat = r.failure; r.failure == "" {
		// The sandbox cannot show what a script does to a port or a package index, so a failure there refutes nothing.
		in.verify(ctx, patch).mark(patch)
	}
	return nil
}

// expected returns what the tasks themselves changed, for a person to see before they run for real.
func (r *rehearsal) expected(before work) []filediff.Change {
	changes := without(slices.Concat(r.after.all, r.after.beyond), slices.Concat(before.all, before.beyond))
	changes = summarize(slices.DeleteFunc(changes, func(c filediff.Change) bool {
		ofGit := inFolder(c.Path, []string{".git"}) && !inFolder(c.Path, []string{"hooks"}) && path.Base(c.Path) != "config"
		return ofGit || c.Role == filediff.Added || inFolder(c.Path, cacheFolders)
	}))
	for i := range changes {
		if changes[i].Edits = nil; changes[i].Role == filediff.Generated {
			changes[i].Diff = ""
		}
	}
	return changes
}

// tryReplacement finds out what the tasks that are to take the failed one's place would change.
func (in *Investigation) tryReplacement(ctx context.Context, patch *plan.Patch, edited work) {
	r := in.rehearse(ctx, patch.Tasks)
	patch.Expected = slices.DeleteFunc(r.expected(edited), func(c filediff.Change) bool { return in.generatedBy([]*plan.Task{in.failed.Task}, c.Path) })
	patch.Caveat = cmp.Or(r.failure, "the task itself is not run again")
}

// commandOf returns the command that the run has for the failed task, or for one that ended before it.
func (in *Investigation) commandOf(id string) plan.Command {
	i := slices.IndexFunc(in.incident.Ended, func(e policy.Ended) bool { return e.Task.ID == id })
	if i < 0 || id == in.incident.Task.ID {
		return in.incident.Task.Run
	}
	return in.incident.Ended[i].Task.Run
}

// writeAmendments adds to a patch's diff the change to the plan's text.
func (in *Investigation) writeAmendments(patch *plan.Patch) {
	if len(patch.Amend) == 0 {
		return
	}
	var amendments []planedit.Amendment
	for _, a := range patch.Amend {
		amendments = append(amendments, planedit.Amendment{Task: a.Task, Was: in.commandOf(a.Task), Run: a.Run, Env: a.Env})
	}
	edits, err := planedit.Amend(in.Plan.File, amendments)
	if in.Plan.File == "" {
		err = errors.New("the plan has no file")
	}
	var changes []filediff.Change
	for _, edit := range edits {
		root, _ := filepath.EvalSymlinks(in.layout().root)
		full, _ := filepath.EvalSymlinks(edit.File)
		name, _ := filepath.Rel(root, full)
		mode := StateOf(root, name).Mode
		change := filediff.New(filepath.ToSlash(name), &filediff.File{Mode: mode, Data: edit.Old}, &filediff.File{Mode: mode, Data: edit.New})
		change.Role = filediff.Plan
		changes = append(changes, change)
		if !filepath.IsLocal(name) || slices.Contains(filediff.Paths(patch.Files), change.Path) ||
			slices.ContainsFunc(change.Edits, func(e filediff.Edit) bool { return in.Masker.Contains(string(e.Old) + string(e.New)) }) {
			err = fmt.Errorf("%s is outside the project or edited already, or that line holds a secret", filepath.Base(edit.File))
		}
	}
	if err != nil {
		in.emit(scheduler.Event{Type: scheduler.Notice, Task: patch.Task, Text: "the amendment cannot be written into the plan, and would hold for this run only: " + err.Error()})
		return
	}
	patch.Files = append(patch.Files, changes...)
}
