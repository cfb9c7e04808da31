package redact

import (
	"iter"
	"slices"
	"strings"

	"example.com/dagrun/internal/environ"
	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/maputil"
	"example.com/dagrun/internal/nested"
	"example.com/dagrun/internal/option"
	"example.com/dagrun/internal/refs"
	"example.com/dagrun/internal/secret"
	"example.com/dagrun/plan"
)

// AddSecrets teaches a masker the secrets that are known before a run: declared ones, and those with
// tell-tale names, wherever their value is given. Each is labelled by its source, so that a resume can restore it.
func AddSecrets(m *secret.Masker, p *plan.Plan, params map[string]string, environ []string) {
	EachSecret(p, params, environ, func(label, value string, whole bool) {
		if whole {
			m.Add(label, value)
		} else {
			m.AddPasswords(label, value)
		}
	})
}

// EachSecret visits the values that AddSecrets adds. Of one that is not a secret as a whole, only the passwords in it are.
func EachSecret(p *plan.Plan, params map[string]string, environ []string, visit func(label, value string, whole bool)) {
	declared := map[string]bool{}
	declare := func(t *plan.Task) {
		for _, name := range t.Secrets {
			declared[name] = true
		}
	}
	header := &plan.Task{Env: p.Env, Params: p.Params, Secrets: p.Secrets}
	declare(header)
	declare(&plan.Task{Secrets: nested.From(environ).Secrets})
	for i := range p.Tasks {
		p.Tasks[i].Walk(declare)
	}
	add := func(source, name, value string) {
		if whole := declared[name] || secret.Likely(name, value); (whole || secret.Passwords(value) != nil) && !refs.Has(value) {
			visit(source+name, value, whole)
		}
	}
	addAll := func(source string, values map[string]string) {
		for _, name := range maputil.SortedKeys(values) {
			add(source, name, values[name])
		}
	}
	written := func(t *plan.Task) {
		for _, name := range maputil.SortedKeys(t.From().Matrix) {
			if value := t.From().Matrix[name]; secret.Passwords(value) != nil {
				visit(planSource+t.ID+".matrix."+name, value, false)
			}
		}
		if t.Env == nil && t.Params == nil {
			return
		}
		addAll(planSource+t.ID+".", t.Env)
		for _, name := range maputil.SortedKeys(t.Params) {
			if value := t.Params[name].Default; value != nil {
				add(planSource+t.ID+".default.", name, *value)
			}
		}
	}
	for _, entry := range environ {
		name, value, _ := strings.Cut(entry, "=")
		add("", name, value)
	}
	addAll(paramSource, params)
	written(header)
	for i := range p.Tasks {
		p.Tasks[i].Walk(written)
	}
	for _, name := range maputil.SortedKeys(p.Tools) {
		addAll(planSource+name+".", p.Tools[name].Env)
	}
	for _, name := range maputil.SortedKeys(p.MCP) {
		addAll(planSource+name+".", p.MCP[name].Env)
	}
}

const (
	planSource   = "plan."
	paramSource  = "set."
	dotenvSource = "dotenv."
)

// DotenvLabel is the label of a secret from a task's own dotenv file.
func DotenvLabel(name, file string) string { return dotenvSource + name + " in " + file }

// HowToGive says how to supply again the secret that has this label.
// In a Go program's graph, a parameter is an input.
func HowToGive(label string, inGraph bool) string {
	if name, ok := strings.CutPrefix(label, paramSource); ok && inGraph {
		return "give the input " + name + " again"
	} else if ok {
		return "give " + option.Params.With(name+"=VALUE") + " again"
	}
	if place, ok := strings.CutPrefix(label, dotenvSource); ok {
		return "put back " + place
	}
	if strings.HasPrefix(label, planSource) {
		return "put back the plan file that sets " + label[strings.LastIndex(label, ".")+1:]
	}
	return "set " + label + " in the environment"
}

// Outdated returns a secret whose value stood in a plan's text when that was sealed, and has changed since. To unseal
// would put the new value in that text: "-h postgres" would not survive a change of the password "postgres". file is the plan, unchanged.
func Outdated(m *secret.Masker, sealed, file *plan.Plan) (name string) {
	namesIn := func(p *plan.Plan, seal func(string) string) (names []string) {
		var empty secret.Masker
		fields.RewritePlan(p, func(text string) string {
			_, found := empty.Unseal(seal(text))
			names = append(names, found...)
			return text
		})
		return names
	}
	if then := namesIn(sealed, strings.Clone); len(then) > 0 {
		now := namesIn(file, m.Seal)
		for _, name := range then {
			if !strings.HasPrefix(name, planSource) && !slices.Contains(now, name) {
				return strings.TrimPrefix(name, paramSource)
			}
		}
	}
	return ""
}

// MissingSecrets reports the declared secrets that tasks need and that have no value. env is the plan's.
func MissingSecrets(p *plan.Plan, tasks iter.Seq[*plan.Task], env map[string]string, inherited []string) plan.Diagnostics {
	var problems plan.Diagnostics
	reported := map[string]bool{}
	demand := func(t *plan.Task, at func(...string) plan.Place) {
		for _, name := range t.Secrets {
			_, param := t.Params[name]
			if !reported[name] && !param && t.Env[name]+env[name]+environ.Get(inherited, name) == "" {
				reported[name] = true
				problems.Add(plan.Error, "missing_secret", at("secrets", name), "the secret %s is not set; export it first", name)
			}
		}
	}
	demand(&plan.Task{Secrets: p.Secrets}, p.At)
	visit := func(t *plan.Task) {
		if t.Secrets != nil && t.Dotenv == nil { // package dotenv answers for the others
			demand(t, t.At)
		}
	}
	for t := range tasks {
		t.Walk(visit)
	}
	return problems
}
