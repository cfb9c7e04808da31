//go:build unix

package histories

import (
	"crypto/sha256"
	"fmt"
	"strings"
)

// fingerprints says which tasks must be skipped. Each covers all that dagrun may count as an input, and so may cover more
// than dagrun does count: an equal fingerprint demands a skip, and a different one demands nothing.
type fingerprints struct {
	model
	executions map[string]int
	known      map[instance]string
}

// skippable reports whether i can ever be up to date.
func (i instance) skippable() bool { return i.sources && !i.temporary() }

func (f fingerprints) of(i instance) string {
	if known, ok := f.known[i]; ok {
		return known
	}
	var definition string
	for _, t := range i.lineage() {
		scripts := rendering{}
		text := scripts.addTask(t)
		definition += fmt.Sprint(text, scripts)
	}
	parts := []any{definition, i.item, f.stage, f.variable(builtinVariable)}
	for _, name := range []string{namedVariable, declaredVariable} {
		if strings.Contains(definition, name) {
			parts = append(parts, f.variable(name))
		}
	}
	if i.secretName != "" {
		parts = append(parts, f.generation)
	}
	for _, file := range f.sourcesOf(i.task) {
		parts = append(parts, file, f.sources[file])
	}
	f.known[i] = fmt.Sprintf("%x", sha256.Sum256(fmt.Appendln(nil, parts, f.upstream(i.task))))
	return f.known[i]
}

// upstream lists what the dependencies of t contribute. Tasks that are only in "after" contribute nothing.
func (f fingerprints) upstream(t *task) (parts []any) {
	for _, i := range f.instances(t.allDependencies()...) {
		parts = append(parts, f.contribution(i))
	}
	for _, i := range f.instances(t.references...) {
		switch {
		case !i.secret:
			parts = append(parts, f.value(i))
		case !i.stateless:
			parts = append(parts, f.generation)
		}
		onlyValue := !i.sources && !i.generates && !i.stateless && !i.temporary() && !i.hasMatrix() && !i.fallback
		if !onlyValue {
			parts = append(parts, f.contribution(i))
		}
	}
	if t.list != nil {
		parts = append(parts, f.variables[listVariable])
	}
	// The parent of a matrix, and a parent's "when", are groups that stand between a task and its dependencies.
	if t.parent != nil && t.parent.when != "" {
		parts = append(parts, f.skipped(instance{task: t.parent}))
	}
	return parts
}

// contribution is what a dependent's fingerprint takes from i. The first case that fits decides.
func (f fingerprints) contribution(i instance) []any {
	execution := []any{i.String(), f.executions[i.String()]}
	switch {
	case f.outcomes[i.String()] != succeeded:
		return append(execution, f.executions[i.String()+fallbackSuffix], f.upstream(i.task))
	case i.children != nil:
		parts := []any{f.skipped(i)}
		if i.cleanupStyle != "" {
			parts = append(parts, execution)
		}
		for _, child := range f.instances(i.children...) {
			parts = append(parts, f.contribution(child))
		}
		return parts
	case i.service && i.stateless && !f.skipped(i):
		return []any{f.of(i)}
	case i.kind == groupKind || i.stateless || f.skipped(i):
		return append(f.upstream(i.task), f.skipped(i))
	case i.cutoff:
		return []any{f.value(i)}
	case i.temporary():
		return execution
	case i.sources && i.generates:
		return []any{f.of(i), f.value(i)}
	case i.sources:
		return append(execution, f.of(i))
	case i.generates:
		return append(f.upstream(i.task), f.value(i))
	}
	return execution
}
