package flow

import (
	"cmp"
	"path/filepath"
	"reflect"
	"slices"

	"example.com/dagrun/internal/engine"
	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/history"
	"example.com/dagrun/internal/invocation"
	"example.com/dagrun/internal/maputil"
	"example.com/dagrun/internal/refs"
	"example.com/dagrun/plan"
)

// builder turns a graph into a plan.
type builder struct {
	plan *plan.Plan
	// skippable holds the tasks that a condition may skip, once that is known.
	skippable map[*node]bool
}

// file names the graph in the state folder, as its file names a plan. It does not exist.
func (g *Graph) file(dir string) string { return filepath.Join(dir, g.name+".flow") }

// build returns the graph as a plan, with its mistakes in Problems. Those of any plan, such as a cycle, are left to validation.
func (g *Graph) build(dir string) *plan.Plan {
	b := builder{skippable: map[*node]bool{}, plan: &plan.Plan{
		Dir: dir, File: g.file(dir), Extra: plan.Extra{engine.ProgramMark: []byte("true")},
		Params: map[string]plan.Param{}, Pools: map[string]int{}, Problems: slices.Clone(g.problems),
	}}
	if len(g.problems) > 0 {
		return b.plan
	}
	for _, in := range g.inputs {
		b.plan.Params[in.ref.Name] = plan.Param{}
	}
	b.plan.Tasks = make([]plan.Task, 0, len(g.nodes))
	for _, n := range g.nodes {
		b.check(n)
		if n.replaces == nil {
			t := b.task(n)
			t.Origin.Gate = b.gate(n)
			b.plan.Tasks = append(b.plan.Tasks, t)
		}
	}
	for name, size := range b.plan.Pools {
		b.plan.Pools[name] = cmp.Or(size, 1)
	}
	return b.plan
}

func (b *builder) fail(n *node, format string, args ...any) {
	addProblem(&b.plan.Problems, n.id, format, args...)
}

// reads returns the values that a task cannot do without.
func (n *node) reads() []*source {
	reads := slices.Concat(n.inputs, n.conditions)
	for _, name := range maputil.SortedKeys(n.variables) {
		reads = append(reads, n.variables[name])
	}
	if n.items != nil {
		reads = append(reads, n.items)
	}
	return reads
}

func (n *node) with() *Settings { return cmp.Or(n.settings, &noSettings) }

var noSettings Settings

// check finds the wrong edges that types cannot.
func (b *builder) check(n *node) {
	for _, from := range n.reads() {
		switch giver := from.node; {
		case from.ref.Root == "matrix" && from.itemOf != n.top():
			b.fail(n, "reads the item of a Map, which only the task that its function returns may do; "+
				"for two steps, Map over the first one's results")
		case giver == nil:
		case giver.items != nil && from == giver.result:
			b.fail(n, "reads %q, which has a value for each item; read what Map returned", giver.id)
		case giver.with().Optional:
			b.fail(n, "reads %q, which is Optional and so may give no value; use After, or give that task a Fallback instead", giver.id)
		}
	}
	for _, from := range slices.Concat(n.reads(), n.after) {
		if from.node != nil && from.node.replaces != nil {
			b.fail(n, "waits for %q, a fallback that may never run; wait for %q", from.node.id, from.node.top().id)
		}
	}
	settings := n.with()
	switch {
	case n.replaces != nil && (n.items != nil || n.conditions != nil || settings.Optional):
		b.fail(n, "is a fallback, so it must give one value, and cannot have Map, When or Optional")
	case settings.Secret && n.hooks[undoHook] != nil:
		b.fail(n, "is Secret, so its value is not stored for its Undo; fetch the secret in a task of its own")
	case settings.CheckEvery|settings.CheckTimeout != 0 && n.hooks[checkHook] == nil:
		b.fail(n, "has CheckEvery or CheckTimeout, but no Check")
	case min(settings.Delay, settings.Timeout, settings.CheckEvery, settings.CheckTimeout) < 0,
		min(settings.Attempts, settings.PoolSize) < 0:
		b.fail(n, "has a negative number in its Settings")
	case len(settings.Sources) > 0 && !history.Available():
		b.fail(n, `has Sources, and this program cannot remember them; add import _ "example.com/dagrun/flow/uptodate"`)
	case settings.PoolSize != 0 && settings.Pool == "":
		b.fail(n, "has a PoolSize, but no Pool")
	}
}

func (b *builder) task(n *node) plan.Task {
	t := plan.Task{ID: n.id, Dependencies: idsOf(slices.Concat(n.reads(), n.after)), Origin: &plan.Origin{Code: b.code(n)}}
	if n.act != nil {
		t.Tool, t.Args = invocation.Program, n.args("")
		if n.inputs != nil {
			t.Args[invocation.InputsArg] = references(n.inputs)
		}
	} else {
		t.Run.Script, t.Env = n.script, map[string]string{}
		for name, from := range n.variables {
			t.Env[name] = from.ref.String()
		}
	}
	if n.conditions != nil {
		t.When = plan.Call{Tool: invocation.Program, Args: plan.Args{invocation.AllArg: references(n.conditions)}}.Script()
	}
	t.Undo, t.Cleanup = n.hookScript(undoHook), n.hookScript(cleanupHook)
	if n.items != nil {
		t.Matrix = &plan.Matrix{Axes: []plan.Axis{{Name: itemAxis, From: n.items.ref.String()}}}
		t.Origin.List = &plan.List{TextItems: n.items.typ.Elem().Kind() == reflect.String, TextOutputs: n.result.form.IsText()}
	}
	if n.fallback != nil {
		t.Fallback = []plan.Task{b.task(n.fallback)}
	}
	b.configure(&t, n)
	return t
}

func (b *builder) configure(t *plan.Task, n *node) {
	s := n.with()
	t.Description, t.Confirm, t.Timeout, t.Pool = s.Description, refs.Escape(s.Confirm), plan.Duration(s.Timeout), s.Pool
	t.Once, t.Stateless, t.Cutoff, t.Secret, t.Optional = s.Once, s.Stateless, s.Cutoff, s.Secret, s.Optional
	t.Sources, t.Generates = fields.RewriteList(s.Sources, refs.Escape), fields.RewriteList(s.Generates, refs.Escape)
	if s.Attempts > 1 {
		t.Retry = &plan.Retry{Attempts: s.Attempts, Delay: plan.Duration(s.Delay)}
	}
	if script := n.hookScript(checkHook); script != "" {
		t.Check = &plan.Check{Run: script, Every: plan.Duration(s.CheckEvery), Timeout: plan.Duration(s.CheckTimeout)}
	}
	if s.Pool == "" {
		return
	}
	if size := b.plan.Pools[s.Pool]; size != 0 && s.PoolSize != 0 && size != s.PoolSize {
		b.fail(n, "gives the pool %q the size %d, and another task gives it %d", s.Pool, s.PoolSize, size)
	}
	b.plan.Pools[s.Pool] = max(b.plan.Pools[s.Pool], s.PoolSize)
}

// code identifies the Go code that a task's success rests on.
func (b *builder) code(n *node) string {
	if version := n.with().Version; version != "" {
		return "version " + version
	}
	if n.act == nil && n.hooks[checkHook] == nil {
		return ""
	}
	hash, err := programHash()
	if err != nil {
		b.fail(n, "needs a Version, since the program's own file cannot be read to tell one build from another: %v", err)
	}
	return "program " + hash
}

// gate returns the task whose being skipped skips n, or "". Where n reads several that may be, it adds one that stands for them all.
func (b *builder) gate(n *node) string {
	givers := idsOf(slices.DeleteFunc(n.reads(), func(from *source) bool { return !b.isSkippable(from.node) }))
	switch len(givers) {
	case 0:
		return ""
	case 1:
		return givers[0]
	}
	var statuses []any
	for _, id := range givers {
		statuses = append(statuses, refs.Ref{Root: "tasks", Name: id, Path: []string{"status"}}.String())
	}
	when := plan.Call{Tool: invocation.Program, Args: plan.Args{invocation.AllArg: statuses}}
	gate := plan.Task{ID: n.id + "/(start)", Group: true, Dependencies: givers, When: when.Script()}
	b.plan.Tasks = append(b.plan.Tasks, gate)
	return gate.ID
}

func (b *builder) isSkippable(n *node) bool {
	if _, known := b.skippable[n]; !known && n != nil {
		b.skippable[n] = false // in a cycle, which validation reports
		b.skippable[n] = n.conditions != nil || slices.ContainsFunc(n.reads(), func(from *source) bool { return b.isSkippable(from.node) })
	}
	return b.skippable[n]
}

// idsOf returns the tasks that give values, each once.
func idsOf(sources []*source) (ids []string) {
	for _, from := range sources {
		if from.node != nil {
			ids = append(ids, from.node.id)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

func references(sources []*source) []any {
	list := make([]any, len(sources))
	for i, from := range sources {
		list[i] = from.ref.String()
	}
	return list
}
