package validate

import (
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/bmatcuk/doublestar/v4"

	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/flatten"
	"example.com/dagrun/internal/refs"
	"example.com/dagrun/plan"
)

const (
	maxIDBytes = 4096
	// manyDependencies is the count at which a model's task usually has needless ones.
	manyDependencies = 5
	doesNothing      = `does nothing; give it "run", or "group": true if it only names its dependencies`
)

var actionOnly = fields.With(fields.ActionOnly)

// task checks the fields of one flat task.
func (c *checker) task(t *plan.Task) {
	c.id(t)
	c.inherits = c.inherits || t.Dotenv != nil
	if t.Matrix != nil { // all else is checked on a sample combination
		fields.EachRef(t, func(field fields.Piece, ref refs.Ref) {
			if field.Name == "matrix" {
				c.reference(t, field, ref)
			}
		})
		return
	}
	c.action(t)
	c.settings(t)
	c.dependencies(t)
	fields.EachText(t, func(field fields.Piece, text string) { c.text(t, field, text) })
	if len(t.Run.Argv) > 0 {
		c.argv(t.Run.Argv, t.At)
	}
	if t.Tool != "" {
		c.call(t, t.Tool, t.Args, t.At)
	}
	fields.EachCall(t, func(key string, call *plan.Call) { c.hook(t, key, call) })
	if t.Env != nil || t.Params != nil || t.Secrets != nil {
		c.variables(t.Env, t.Params, t.Secrets, t.At)
	}
}

func (c *checker) invalid(t *plan.Task, field, format string, args ...any) {
	c.fail("invalid_task", t.At(field).Key(), "task %q "+format, append([]any{t.ID}, args...)...)
}

func (c *checker) id(t *plan.Task) {
	switch {
	case strings.TrimSpace(t.ID) == "":
		c.fail("invalid_task", t.At("id"), `a task needs an "id"`)
	case len(t.ID) > maxIDBytes:
		c.fail("limit", t.At("id"), "an id may have at most %d bytes", maxIDBytes)
	case strings.ContainsFunc(t.ID, unicode.IsControl):
		c.fail("invalid_task", t.At("id"), "the id %q holds a control character; remove it", t.ID)
	}
}

// flag is the key of a field, and whether a task sets it.
type flag struct {
	name string
	set  bool
}

func appendSet(names []string, flags ...flag) []string {
	for _, f := range flags {
		if f.set {
			names = append(names, f.name)
		}
	}
	return names
}

func (c *checker) action(t *plan.Task) {
	container := t.From().Join == plan.JoinSubtasks || t.Rounds > 0 && len(t.Subtasks) > 0
	names := appendSet(make([]string, 0, 2), flag{"subtasks", container},
		flag{"run", !t.Run.IsZero()}, flag{"tool", t.Tool != ""}, flag{"prompt", t.Prompt != ""}, flag{"group", t.Group})
	switch {
	case len(names) > 1:
		c.invalid(t, names[1], "has both %q and %q; a task has one action, so split it in two", names[0], names[1])
	case len(names) == 0 && t.Description == "" && t.From().Join == "" && (t.From().Model || t.At().Note("").Line > 0):
		c.invalid(t, "id", doesNothing)
	}
	if t.Args != nil && t.Tool == "" {
		c.invalid(t, "args", `has "args" but no "tool"; for a command with arguments, write "run" as a list`)
	}
	if t.Rounds != 0 && !container || t.Rounds < 0 {
		c.invalid(t, "rounds", `needs "subtasks" to repeat, and a count of 1 or more`)
	}
	if !container && !t.Group {
		return
	}
	idle := t.Group && t.Check == nil && !flatten.IsGate(t)
	// A parent hands these down to its subtasks. A group has none, so only its "check" or "when" can use them.
	unused := appendSet(actionOnly.KeysIn(t),
		flag{"timeout", t.Timeout != 0 && idle && t.When == ""}, flag{"retry", t.Retry != nil && idle},
		flag{"once", t.Once && (t.Group || t.Rounds > 0)}, flag{"secret", t.Secret && t.Group},
	)
	for _, name := range unused {
		c.invalid(t, name, "has no action of its own for %q to apply to; put it on the tasks that do the work", name)
	}
	for i := range t.Subtasks {
		t.Subtasks[i].Walk(func(sub *plan.Task) {
			if sub.Once {
				c.invalid(sub, "once", `is "once", but "rounds" would repeat it; move it out of %q`, t.ID)
			}
		})
	}
}

func (c *checker) settings(t *plan.Task) {
	if t.Complexity < 0 || t.Complexity > 10 {
		c.invalid(t, "complexity", "has complexity %d; use 1 to 10", t.Complexity)
	}
	if t.Retry != nil && t.Retry.Attempts < 1 {
		c.invalid(t, "retry", `needs "attempts" of 1 or more in "retry"; it counts the first attempt too`)
	}
	if t.Retry != nil && t.Retry.Attempts > 1 && t.Once {
		c.warn("invalid_task", t.At("retry").Key(), `task %q is "once", so it is never retried; remove one of the two`, t.ID)
	}
	if t.Stateless && t.Once && t.HasAction() {
		c.invalid(t, "once", `is "once", which must not be repeated, and "stateless", which may be; remove one, here or on its parent`)
	}
	c.envInputs(t.EnvInputs, t.At)
	c.cache(t)
	if t.Check != nil && strings.TrimSpace(t.Check.Run) == "" {
		c.invalid(t, "check", `has a "check" with no script to run`)
	}
	if t.Pool != "" {
		if _, ok := c.plan.Pools[t.Pool]; !ok {
			c.fail("invalid_task", t.At("pool"), `task %q uses the pool %q, which "pools" does not declare%s`, t.ID, t.Pool, suggest(c, t.Pool, c.plan.Pools))
		}
	}
	if t.Interactive && (t.Run.IsZero() || t.Secret) {
		c.invalid(t, "interactive", `is "interactive", so it needs "run", and its output cannot be kept "secret"`)
	}
	if t.Service {
		c.service(t)
	}
	c.generates = c.generates || len(t.Generates) > 0
	c.globs(t, "sources", t.Sources)
	c.globs(t, "generates", t.Generates)
}

func (c *checker) globs(t *plan.Task, field string, globs []string) {
	for i, glob := range globs {
		if glob == "" || !strings.Contains(glob, "${{") && !doublestar.ValidatePattern(glob) {
			c.fail("invalid_task", t.At(field, strconv.Itoa(i)), `task %q has the broken glob %q; close each bracket, or put "\" before it`, t.ID, glob)
		}
	}
}

func (c *checker) dependencies(t *plan.Task) {
	deps := t.Dependencies
	if len(deps) >= manyDependencies && t.From().Model && t.HasAction() {
		c.warn("many_dependencies", t.At("dependencies"), "task %q has %d dependencies; check that it needs them all", t.ID, len(deps))
	}
	const short = 16 // up to here, comparing pairs beats a map
	var seen map[string]bool
	if len(deps) > short {
		seen = make(map[string]bool, len(deps))
	}
	for i, id := range deps {
		if seen[id] || seen == nil && slices.Contains(deps[:i], id) {
			c.warn("repeated_dependency", t.At("dependencies", strconv.Itoa(i)), "task %q lists %q twice; remove one", t.ID, id)
		}
		if seen != nil {
			seen[id] = true
		}
	}
}
