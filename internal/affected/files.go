package affected

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.com/dagrun/dag"
	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/fresh"
	"example.com/dagrun/internal/proc"
	"example.com/dagrun/internal/refs"
	"example.com/dagrun/plan"
)

// fileChange names a changed file that a task, or one that it may add to the run, rests on; or says why git cannot tell.
func (f *finder) fileChange(t *plan.Task, buildsOnFiles func() bool) (reason string) {
	t.Walk(func(part *plan.Task) {
		if reason == "" {
			reason = f.ownFileChange(f.fill(f.Report.Plan, part), buildsOnFiles)
		}
	})
	return reason
}

func (f *finder) ownFileChange(filled *plan.Task, buildsOnFiles func() bool) string {
	t := *filled
	if !runsAnything(&t) {
		return ""
	}
	if slices.ContainsFunc(slices.Concat(t.Sources, t.Dotenv, []string{t.Dir}), refs.Has) {
		return "which files it reads is known only during the run"
	}
	inputs, err := f.place(&t)
	if err != nil {
		return err.Error()
	}
	anyKnown, outside := false, ""
	inputs.Walk(func(path string, isFolder bool) {
		anyKnown = anyKnown || f.changes.known[path]
		if !isFolder && !strings.HasPrefix(path, f.changes.top+"/") {
			outside = cmp.Or(outside, path)
		}
	})
	for _, ch := range f.changes.list {
		// An untracked output is only what a run has left.
		if inputs.Reads(ch.path) || ch.whole && inputs.ReadsBelow(ch.path) || ch.kind != untracked && inputs.Generates(ch.path) {
			return f.describe(ch)
		}
	}
	switch script := f.removedScript(&t, inputs); {
	case script != "":
		return script
	case outside != "":
		return "its source " + outside + " is outside the work tree"
	case len(t.Sources) > 0 && !anyKnown && !buildsOnFiles():
		return "git tracks none of its sources"
	}
	return ""
}

// place makes the paths of a task that has been filled in absolute, and returns its inputs.
func (f *finder) place(t *plan.Task) (*fresh.Inputs, error) {
	t.Dir, t.Dotenv = f.path(t.Dir), fields.RewriteList(t.Dotenv, func(file string) string { return f.path(fields.Unanchor(file)) })
	t.Generates = slices.DeleteFunc(slices.Clone(t.Generates), refs.Has)
	return f.checker.InputsOf(t)
}

// readsChangedOutput names an affected task that comes before a task, if only by "after", and generates its sources.
func (f *finder) readsChangedOutput(i int32) string {
	tasks, g := f.Report.Plan.Tasks, f.Report.Graph
	if len(tasks[i].Sources) == 0 || !f.followsChange[i] {
		return ""
	}
	inputsOf := func(at int32) (*fresh.Inputs, error) {
		t := *f.fill(f.Report.Plan, &tasks[at])
		return f.place(&t)
	}
	own, err := inputsOf(i)
	if err != nil {
		return err.Error()
	}
	for _, at := range dag.Reach(g.Len(), g.Deps, i) {
		if v := f.verdicts[at]; v.reason == "" || v.contained || len(tasks[at].Generates) == 0 {
			continue
		}
		if theirs, err := inputsOf(at); err != nil || own.ReadsOutputOf(theirs) {
			return "it reads what " + tasks[at].ID + " generates"
		}
	}
	return ""
}

// removedScript describes a removed file that a task's commands, or its script files, still speak of. Only a file that exists
// can be known to be a script.
func (f *finder) removedScript(t *plan.Task, inputs *fresh.Inputs) string {
	if !slices.ContainsFunc(f.changes.list, func(ch change) bool { return ch.kind == removed }) {
		return ""
	}
	tool := f.checker.Tools[t.Tool].Run
	texts := slices.Concat(t.Run.Argv, tool.Argv, []string{tool.Script})
	fields.EachText(t, func(piece fields.Piece, text string) {
		if piece.Kind == fields.Script {
			texts = append(texts, text)
		}
	})
	folders := []string{t.Dir}
	for _, file := range inputs.Files {
		if f.changes.known[file] {
			text, _ := os.ReadFile(file) // one that cannot be read cannot run
			texts, folders = append(texts, string(text)), append(folders, filepath.Dir(file))
		}
	}
	words := map[string]bool{}
	for word := range strings.FieldsFuncSeq(strings.Join(texts, " "), func(r rune) bool { return strings.ContainsRune(" \t\r\n\"'`;|&()<>=", r) }) {
		words[word] = true
		for _, recipe := range proc.RecipeNames(word) {
			words[recipe] = true
		}
	}
	for _, ch := range f.changes.list {
		if ch.kind != removed {
			continue
		}
		for word := range words {
			if filepath.Base(word) == filepath.Base(ch.path) && mayName(word, ch.path, folders) {
				return f.describe(ch)
			}
		}
	}
	return ""
}

// mayName reports whether a word of a script can be the path of a file: from one of these folders, from a folder below one, or through a variable.
func mayName(word, file string, folders []string) bool {
	return strings.Contains(word, "$") || word == file || slices.ContainsFunc(folders, func(folder string) bool {
		return filepath.Join(folder, word) == file || strings.HasPrefix(file, folder+"/") && strings.HasSuffix(file, "/"+filepath.Clean(word))
	})
}

func (f *finder) describe(ch change) string {
	name, _ := filepath.Rel(f.path("."), ch.path) // both are absolute
	return filepath.ToSlash(name) + " " + string(ch.kind)
}
