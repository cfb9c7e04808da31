// Package dotenv gives a run the variables that it inherits: the caller's, and under them those of its dotenv files.
package dotenv

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"example.com/dagrun/internal/environ"
	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/maputil"
	"example.com/dagrun/internal/option"
	"example.com/dagrun/internal/redact"
	"example.com/dagrun/internal/refs"
	"example.com/dagrun/internal/secret"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// Loader reads the files of one run: the plan's once, and a task's own each time, since an earlier task may write them.
// It is safe for concurrent use.
type Loader struct {
	plan   *plan.Plan
	params map[string]string
	dir    string
	caller []string
	masker *secret.Masker
	// declared are the names under "secrets", and shared the variables of the plan's files.
	declared map[string]bool
	shared   map[string]string

	mu    sync.Mutex
	paths map[string]bool
}

// Open reads the files of a flat plan in dir, and teaches masker their secrets, but for those that Environ has.
func Open(p *plan.Plan, params map[string]string, dir string, caller []string, masker *secret.Masker) (*Loader, plan.Diagnostics) {
	l := &Loader{plan: p, params: params, dir: dir, caller: caller, masker: masker, declared: map[string]bool{}, paths: map[string]bool{}}
	l.eachTask(func(t *plan.Task) {
		for _, name := range t.Secrets {
			l.declared[name] = true
		}
	})
	var problems plan.Diagnostics
	files, err := l.namesOf(&plan.Task{Dotenv: p.Dotenv})
	if err == nil {
		l.shared, err = l.read(files, false)
	}
	if err != nil {
		problems.Add(plan.Error, "dotenv", p.At("dotenv"), "%v", err)
	}
	l.LearnSecrets()
	return l, problems
}

// LearnSecrets teaches the masker the secrets that the files of every task hold now.
func (l *Loader) LearnSecrets() {
	l.eachTask(func(t *plan.Task) {
		files, _ := l.namesOf(t)
		own, _ := l.read(files, true) // Missing, or else the task, reports a failure
		l.learnAliases(t, own)
	})
}

// eachTask also visits the plan's own env and secrets, as a task.
func (l *Loader) eachTask(visit func(*plan.Task)) {
	visit(&plan.Task{Env: l.plan.Env, Secrets: l.plan.Secrets})
	for _, tool := range l.plan.Tools {
		visit(&plan.Task{Env: tool.Env})
	}
	for i := range l.plan.Tasks {
		l.plan.Tasks[i].Walk(visit)
	}
}

// learnAliases masks a variable that a task reads into one with the name of a secret.
func (l *Loader) learnAliases(t *plan.Task, own map[string]string) {
	for _, name := range maputil.SortedKeys(t.Env) {
		for _, ref := range refs.In(t.Env[name]) {
			if value, set := l.get(own, ref.Name); set && ref.Root == "env" && l.isSecret(name, value) {
				l.masker.Add(ref.Name, value)
			}
		}
	}
}

func (l *Loader) isSecret(name, value string) bool {
	return l.declared[name] || secret.Likely(name, value)
}

// namesOf returns those of a task's files whose names are known before the run, and why any other's is not.
func (l *Loader) namesOf(t *plan.Task) (files []string, unknown error) {
	for _, file := range t.Dotenv {
		name, err := refs.Fill(file, func(ref refs.Ref) (string, error) {
			value, known := t.From().Matrix[ref.Name]
			switch ref.Root {
			case "env":
				return l.Lookup(nil, ref.Name)
			case "params":
				value, known = l.plan.Param(t, ref.Name, l.params)
				if !known {
					return "", fmt.Errorf("the parameter is required; give it with %s", option.Params.With(ref.Name+"=VALUE"))
				}
			}
			if !known || ref.Root == "tasks" {
				return "", errors.New("it has no value yet")
			}
			return value, nil
		})
		if unknown = cmp.Or(unknown, err); err == nil {
			files = append(files, name)
		}
	}
	return files, unknown
}

func (l *Loader) pathOf(file string) (path, name string) {
	if name = fields.Unanchor(file); filepath.IsAbs(name) {
		return name, name
	}
	return filepath.Join(l.dir, name), name
}

// read returns the variables that files define, each with the value that wins. The first file does, and the caller over all.
func (l *Loader) read(files []string, ofTask bool) (map[string]string, error) {
	if len(files) == 0 {
		return nil, nil
	}
	x := expansion{caller: l.caller, entries: map[string]entry{}, shared: l.shared}
	var written []map[string]entry
	var unreadable error
	for _, file := range slices.Backward(files) {
		path, name := l.pathOf(file)
		l.mu.Lock()
		l.paths[path] = true
		l.mu.Unlock()
		entries, err := readFile(path, name)
		maps.Copy(x.entries, entries)
		written, unreadable = append(written, entries), cmp.Or(err, unreadable)
	}
	values, err := x.all()
	for name, value := range values {
		label := name
		if _, given := environ.Lookup(l.caller, name); ofTask && !given {
			label = redact.DotenvLabel(name, x.entries[name].file)
		}
		l.learn(label, name, value)
	}
	for _, entries := range written { // a task that prints a file also shows the values that lost
		for name, e := range entries {
			if e.text != values[name] && (e.quote == "'" || !strings.Contains(e.text, "$")) {
				l.learn("", name, e.text)
			}
		}
	}
	return values, cmp.Or(unreadable, err)
}

func (l *Loader) learn(label, name, value string) {
	if l.isSecret(name, value) {
		l.masker.Add(label, value)
	} else {
		l.masker.AddPasswords(label, value)
	}
}

// Environ returns the caller's environment, with the variables of the plan's files.
func (l *Loader) Environ() []string { return environ.With(l.caller, l.shared) }

// Names returns those of the variables of the plan's files. A nil Loader has none.
func (l *Loader) Names() []string {
	if l == nil {
		return nil
	}
	return maputil.SortedKeys(l.shared)
}

// Supplies reports whether a variable of Environ has its value from a file, and not from the caller. A nil Loader supplies none.
func (l *Loader) Supplies(name string) bool {
	if l == nil {
		return false
	}
	_, written := l.shared[name]
	_, given := environ.Lookup(l.caller, name)
	return written && !given
}

// Paths returns every file that has been asked for, whether it is there or not. They hold credentials. A nil Loader has none.
func (l *Loader) Paths() []string {
	if l == nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return maputil.SortedKeys(l.paths)
}

func (l *Loader) get(own map[string]string, name string) (string, bool) {
	for _, values := range [...]map[string]string{own, l.shared} {
		if value, set := values[name]; set {
			return value, true
		}
	}
	return environ.Lookup(l.caller, name)
}

// Lookup returns the value of "${{ env.NAME }}" for a task that has these files.
func (l *Loader) Lookup(files []string, name string) (string, error) {
	own, err := l.read(files, true)
	value, set := l.get(own, name)
	if err == nil && !set {
		err = unset(name)
	}
	return value, err
}

func unset(name string) error {
	return fmt.Errorf(`the variable %s is not set; export it or put it in a dotenv file (a reference does not read the plan's "env")`, name)
}

// Of returns the variables of a task's own files, less any whose name still holds a reference. A nil Loader has none.
func (l *Loader) Of(t *plan.Task) (map[string]string, error) {
	if l == nil {
		return nil, nil
	}
	return l.read(slices.DeleteFunc(slices.Clone(t.Dotenv), refs.Has), true)
}

// Apply returns a job whose task has the variables of its own files under its env, where they count as its inputs.
func (l *Loader) Apply(job *scheduler.Job) (*scheduler.Job, error) {
	own, err := l.Of(job.Task)
	if err != nil {
		return job, err
	}
	with := func(t *plan.Task) *plan.Task {
		filled := *t
		filled.Env = maputil.Overlay(own, t.Env)
		return &filled
	}
	applied := *job
	applied.Task = with(job.Task)
	if job.Hashed != nil {
		applied.Hashed = with(job.Hashed)
	}
	if job.Kind == scheduler.JobAttempt && job.Task.HasAction() {
		err = l.missingSecret(applied.Task, own)
	}
	return &applied, err
}
