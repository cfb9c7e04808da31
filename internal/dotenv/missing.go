package dotenv

import (
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"slices"

	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/maputil"
	"example.com/dagrun/internal/refs"
	"example.com/dagrun/plan"
)

// Missing reports, before a run, the files that cannot be read, the references that are unset, and the secrets that tasks
// with files of their own lack. With patient, a task whose files an earlier one may yet write is left until it starts.
func (l *Loader) Missing(tasks iter.Seq[*plan.Task], secrets, patient bool) (problems plan.Diagnostics) {
	if l == nil {
		return nil
	}
	demand := func(t *plan.Task, own map[string]string, at func(...string) plan.Place) {
		fields.EachRef(t, func(piece fields.Piece, ref refs.Ref) {
			if _, set := l.get(own, ref.Name); ref.Root == "env" && !set {
				problems.Add(plan.Error, "missing_variable", at(piece.Name, piece.Key), "%v", unset(ref.Name))
			}
		})
	}
	visit := func(t *plan.Task) {
		files, unknown := l.namesOf(t)
		own, err := l.read(files, true)
		waits := t.Dotenv != nil && patient && len(fields.Needs(t))+len(t.After) > 0
		switch {
		case unknown != nil && t.Matrix != nil, waits && (unknown != nil || err != nil || slices.ContainsFunc(files, l.isAbsent)):
			return
		case err != nil:
			problems.Add(plan.Error, "dotenv", t.At("dotenv"), "%v", err)
			return
		}
		demand(t, own, t.At)
		if tool, declared := l.plan.Tools[t.Tool]; declared {
			demand(&plan.Task{Run: tool.Run, Env: tool.Env, Dir: tool.Dir}, nil, func(path ...string) plan.Place {
				return l.plan.At(append([]string{"tools", t.Tool}, path...)...)
			})
		}
		if err := l.missingSecret(t, own); err != nil && secrets && t.Dotenv != nil {
			problems.Add(plan.Error, "missing_secret", t.At("secrets"), "%v", err)
		}
	}
	for t := range tasks {
		t.Walk(visit)
	}
	return problems.Sorted()
}

func (l *Loader) isAbsent(file string) bool {
	path, _ := l.pathOf(file)
	_, err := os.Stat(path)
	return errors.Is(err, fs.ErrNotExist)
}

func (l *Loader) missingSecret(t *plan.Task, own map[string]string) error {
	for _, name := range t.Secrets {
		_, isParam := maputil.Overlay(l.plan.Params, t.Params)[name]
		if value, _ := l.get(own, name); value+t.Env[name]+l.plan.Env[name] == "" && !isParam {
			return fmt.Errorf("the secret %s is not set; export it, or put it in a dotenv file of task %q", name, t.ID)
		}
	}
	return nil
}

// Absent warns of the files that are not there. A run passes over them.
func (l *Loader) Absent() (problems plan.Diagnostics) {
	if l == nil {
		return nil
	}
	check := func(t *plan.Task, at func(...string) plan.Place) {
		files, _ := l.namesOf(t)
		for _, file := range files {
			if l.isAbsent(file) {
				problems.Add(plan.Warning, "missing_file", at("dotenv"), "the dotenv file %s does not exist yet", fields.Unanchor(file))
			}
		}
	}
	check(&plan.Task{Dotenv: l.plan.Dotenv}, l.plan.At)
	l.eachTask(func(t *plan.Task) { check(t, t.At) })
	return problems
}
