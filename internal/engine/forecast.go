package engine

import (
	"fmt"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"example.com/dagrun/internal/environ"
	"example.com/dagrun/internal/invocation"
	"example.com/dagrun/internal/option"
	"example.com/dagrun/internal/record"
	"example.com/dagrun/internal/refs"
	"example.com/dagrun/plan"
)

// noteScript adds a script to a task's forecast. A parent has none until it turns out to run a script.
func (d *dryRun) noteScript(t *plan.Task, field, text string) {
	if !d.DryRun || text == "" {
		return
	}
	if _, listed := d.rows[t.ID]; !listed {
		d.note(&plan.Task{ID: t.ID}, true, "only its "+field)
	}
	row := &d.forecast[d.rows[t.ID]]
	row.Scripts = append(row.Scripts, Script{field, d.masker.Mask(invocation.DescribeScript(text))})
}

// noteAction adds what an attempt would run, and what a failure would.
func (d *dryRun) noteAction(t *plan.Task) {
	if !d.DryRun {
		return
	}
	d.noteScript(t, "run", commandText(t.Run))
	d.noteScript(t, "tool "+t.Tool, commandText(d.fresh.Tools[t.Tool].Run))
	d.noteCheck(t)
	for i := range t.Fallback {
		t.Fallback[i].Walk(func(standIn *plan.Task) { d.noteScript(t, "fallback "+standIn.ID, commandText(standIn.Run)) })
	}
	if d.UndoOnFailure {
		d.noteScript(t, "undo", t.Undo)
	}
}

func (d *dryRun) noteCheck(t *plan.Task) {
	if t.Check != nil {
		d.noteScript(t, "check", t.Check.Run)
	}
}

// commandText writes an argv as a shell would need it, so that its words can be told apart.
func commandText(run plan.Command) string {
	words := slices.Clone(run.Argv)
	for i, word := range words {
		if quoted, err := syntax.Quote(word, syntax.LangBash); err == nil && strings.ContainsAny(word, " \t\n") || word == "" {
			words[i] = quoted
		}
	}
	return run.Script + strings.Join(words, " ")
}

// choiceFor says what a real resume would stop to ask about a task, or "".
func (d *dryRun) choiceFor(t *plan.Task) string {
	switch once, isChoice := d.onceByChoice[t.ID]; {
	case !isChoice:
		return ""
	case once:
		return fmt.Sprintf("needs %s or %s", option.Rerun.With(t.ID), option.Keep)
	}
	return fmt.Sprintf("needs %s or %s", option.Redo, option.Keep)
}

// noteUndo adds a step of an undo, with the values that its script names as they were when the task ran.
func (d *dryRun) noteUndo(step *plan.Task, e *record.Execution) {
	d.note(step, true)
	d.noteScript(step, "undo", e.Task.Undo)
	if !d.DryRun {
		return
	}
	stored, values := d.store.ReadValues(d.id, e.ID).Variables, map[string]string{}
	for _, name := range d.fresh.Uses(e.Task, plan.Command{Script: e.Task.Undo}).Variables {
		written, own := e.Task.Env[name]
		switch variable := stored[name]; {
		case name == record.OutputVariable && e.Output != nil:
			values[name] = string(*e.Output)
		case name == record.OutputVariable:
			values[name] = environ.Get(d.Environ, name)
		case own:
			values[name], _ = refs.Fill(written, func(refs.Ref) (string, error) { return "***", nil }) // only secrets are left to fill
		case variable.Secret:
			values[name] = "***"
		case variable.Set:
			values[name] = string(variable.Value)
		default:
			continue
		}
		values[name] = d.masker.Mask(values[name])
	}
	d.forecast[d.rows[step.ID]].Values = values
}
