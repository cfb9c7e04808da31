package planedit

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"example.com/dagrun/internal/maputil"
	"example.com/dagrun/internal/textfile"
	"example.com/dagrun/plan"
)

// document is one plan file that is being edited.
type document struct {
	file          string
	oldData       []byte
	oldText, text string
	// paths finds a task by its position in oldText, which edits do not move.
	paths map[position][]step
	// setBy names the task whose amendment set a variable, since several may share one definition.
	setBy map[variable]string
}

type variable struct {
	task position
	name string
}

func openDocument(file string) (*document, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	text, err := textfile.Decode(data)
	if err != nil {
		return nil, err
	}
	p, err := plan.Parse(data, file)
	if err != nil {
		return nil, err
	}
	doc := &document{file: file, oldData: data, oldText: text, text: text, paths: map[position][]step{}, setBy: map[variable]string{}}
	walkTasks(p.Tasks, "tasks", nil, func(task *plan.Task, path []step) {
		_, line, column := task.Position()
		doc.paths[position{line, column}] = path
	})
	return doc, nil
}

func (d *document) parse(text string) (*plan.Plan, error) { return plan.Parse([]byte(text), d.file) }

func (d *document) amend(at position, amendment Amendment) error {
	path := d.paths[at]
	if path == nil {
		return errors.New("the file changed while it was read; try again")
	}
	p, err := d.parse(d.text)
	if err != nil {
		return err
	}
	written := taskAt(p, path)
	if !amendment.Run.IsZero() && !sameCommand(written.Run, amendment.Run) {
		if written.Run.IsZero() {
			return errors.New(`it has no "run" of its own`)
		}
		if !sameCommand(written.Run, amendment.Was) {
			return errors.New("the command in the file is not the one that ran: it has been edited since, " +
				"or holds references that the including plan fills in; change it by hand")
		}
		if err := d.setCommand(path, written.Run, amendment.Run); err != nil {
			return err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(amendment.Env)) {
		value := amendment.Env[name]
		old, isSet := written.Env[name]
		other := d.setBy[variable{at, name}]
		d.setBy[variable{at, name}] = amendment.Task
		if isSet && old == value {
			continue
		}
		if other != "" && other != amendment.Task {
			return fmt.Errorf("it shares its definition with %q, which needs another value of %s; change it by hand", other, name)
		}
		err := d.change(path,
			func(t *plan.Task) { t.Env = maputil.Overlay(t.Env, map[string]string{name: value}) },
			func(s syntax, task *node) []string { return s.setVariable(task, name, value) })
		if err != nil {
			return err
		}
	}
	return nil
}

func sameCommand(a, b plan.Command) bool { return a.Script == b.Script && slices.Equal(a.Argv, b.Argv) }

// setCommand edits an argv a word at a time, so that the other words keep their quotes and comments.
func (d *document) setCommand(path []step, old, run plan.Command) error {
	set := func(to plan.Command, spell func(s syntax, key, value *node) []string) error {
		return d.change(path, func(t *plan.Task) { t.Run = to }, func(s syntax, task *node) []string {
			key, value := task.member("run")
			return spell(s, key, value)
		})
	}
	switch {
	case len(run.Argv) == 0:
		return set(run, func(s syntax, key, value *node) []string { return s.setText(key, value, run.Script) })
	case len(old.Argv) == 0:
		return set(run, func(s syntax, key, value *node) []string { return s.setList(key, value, run.Argv) })
	}
	words, want := slices.Clone(old.Argv), run.Argv
	for i := 0; i < max(len(words), len(want)); {
		var spell func(s syntax, key, list *node) []string
		switch {
		case i < min(len(words), len(want)) && words[i] == want[i]:
			i++
			continue
		case i >= len(want), 0 < i && i < len(words) && slices.Contains(words[i:], want[i]):
			words = slices.Delete(words, i, i+1)
			spell = func(s syntax, _, list *node) []string { return s.deleteItem(list, i) }
		case i >= len(words), 0 < i && slices.Contains(want[i:], words[i]):
			words = slices.Insert(words, i, want[i])
			spell = func(s syntax, _, list *node) []string { return s.insertItem(list, i, want[i]) }
		default:
			words[i] = want[i]
			spell = func(s syntax, _, list *node) []string { return s.setText(nil, list.children[i], want[i]) }
		}
		if err := set(plan.Command{Argv: words}, spell); err != nil {
			return err
		}
	}
	return nil
}

// change takes the first text from spell that means the present plan with edit made to the task at path.
func (d *document) change(path []step, edit func(*plan.Task), spell func(s syntax, task *node) []string) error {
	want, err := d.parse(d.text)
	if err != nil {
		return err
	}
	edit(taskAt(want, path))
	wanted, err := meaning(want)
	if err != nil {
		return err
	}
	s, task, err := parseSyntax(d.file, d.text)
	if err != nil {
		return err
	}
	for _, next := range path {
		_, list := task.member(next.list)
		task = list.children[next.index].resolved()
	}
	problem := errors.New("no edit of its text says just that; change it by hand")
	for _, text := range spell(s, task) {
		got, err := d.parse(text)
		if err != nil {
			continue
		}
		meant, err := meaning(got)
		if err == nil && bytes.Equal(meant, wanted) {
			d.text = text
			return nil
		}
		if sameTask(got, want, path) {
			problem = errors.New("other parts of the plan share that text through a YAML alias; give the task its own copy")
		}
	}
	return problem
}

// meaning leaves out the plan's "x-" keys, which is where the anchor of a task's alias may be.
func meaning(p *plan.Plan) ([]byte, error) {
	p.Extra = nil
	return plan.Marshal(p, false)
}

// sameTask reports whether got has a task with the command and variables of the one at path in want.
func sameTask(got, want *plan.Plan, path []step) (same bool) {
	wanted := taskAt(want, path)
	walkTasks(got.Tasks, "tasks", nil, func(task *plan.Task, at []step) {
		same = same || slices.Equal(at, path) && sameCommand(task.Run, wanted.Run) && maps.Equal(task.Env, wanted.Env)
	})
	return same
}
