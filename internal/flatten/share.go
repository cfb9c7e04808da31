package flatten

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"example.com/dagrun/internal/fields"
	"example.com/dagrun/plan"
)

// A plan that several tasks include, and whose tasks would be the same for each, is expanded once: under the includer that
// is nearest to the root, its keeper. The others become joins of the keeper's tasks.
//
// If all of them wait for the same things, that is all. Otherwise each has a gate with its own dependencies and conditions,
// and the shared tasks wait for an entry, which waits for those of the gates that are in the run.

// entryName is that task's.
const entryName = "(shared)"

// IsEntry reports whether a flat task is the one that stands between a shared plan and the gates of its includers.
func IsEntry(t *plan.Task) bool {
	owner := t.From().Owner
	return t.Group && owner != "" && t.ID == owner+"/"+entryName
}

// includer is a task with a "plan".
type includer struct {
	// task is in the tree of tasks, and written is as the plan file has it.
	task, written *plan.Task
	scope         *scope
	group         *sharing
}

// sharing is the includers of one expansion of a plan. The first is the keeper.
type sharing struct {
	includers []*includer
	// use is the file and the values that it is given.
	use string
	// differs is nil until it is known whether they wait for different things.
	differs *bool
	// admitted are those that the entry waits for.
	admitted []string
}

func (g *sharing) keeper() *plan.Task { return g.includers[0].task }

// frameWithin returns the nearest of t and its owners that repeats its parts, or answers for their failure or their removal.
// Tasks are not shared across one, since it would do that to the work of others.
func frameWithin(t *plan.Task, outer string) string {
	if t.Matrix != nil || t.Rounds > 0 || t.Optional || t.Always || len(t.Fallback) > 0 || t.Cleanup != "" {
		return t.ID
	}
	return outer
}

// join puts an includer in the group of those that would get the same tasks from p. from is what those inherit.
// It reports whether another includer already has them.
func (f *flattener) join(in *includer, from *plan.Task, p *plan.Plan, file *includedFile) bool {
	t := in.task
	frame := frameWithin(t, in.scope.frame)
	if t.Undo != "" || t.Check != nil { // they would take back, or fail, the work of others
		frame = t.ID
	}
	var inherited plan.Task
	nestedFields.Inherit(&inherited, from)
	for owner := range in.lineage {
		actionFields.Inherit(&inherited, owner)
	}
	use := keyOf(file.path, from.From().Home, file.given)
	barsCache := !*cmp.Or(from.Cache, from.From().Cache, new(true))
	key := keyOf(use, frame, f.apart[t.ID], &inherited, barsCache, from.From().Given, from.From().Model,
		fields.RewriteList(f.outerNames(p.Tasks, file.folder), in.scope.resolve))
	if in.group = f.groups[key]; in.group == nil {
		in.group = &sharing{use: use}
		f.groups[key], f.sharings = in.group, append(f.sharings, in.group)
	}
	in.group.includers, f.includers[t.ID] = append(in.group.includers, in), in
	keeper := in.group.keeper()
	if keeper != t {
		*t = *t.With(func(o *plan.Origin) { o.Same, o.Join, o.Members = keeper.ID, plan.JoinSubtasks, membersOf(keeper) })
	}
	return keeper != t
}

func keyOf(parts ...any) string {
	key, _ := json.Marshal(parts, json.Deterministic(true), jsontext.AllowInvalidUTF8(true)) // each is a part of a plan, which is JSON
	return string(key)
}

// outerNames returns the ids that tasks, and the plans that they include, name and do not define. Those mean what the includer has.
func (f *flattener) outerNames(tasks []plan.Task, folder string) (names []string) {
	defined := new(scope).enter(&plan.Task{}, tasks).ids
	for i := range tasks {
		t := &tasks[i]
		names = slices.Concat(names, namedBy(t), f.outerNames(t.Subtasks, folder), f.outerNames(t.Fallback, folder))
		if t.Plan == "" {
			continue
		}
		for _, param := range t.Params {
			if param.Default != nil {
				names = append(names, namedBy(&plan.Task{Dir: *param.Default})...)
			}
		}
		if file := f.files[under(folder, t.Plan)]; file != nil && file.plan != nil {
			if !file.searched {
				file.searched = true // first, since plans may include each other
				file.outerNames = f.outerNames(file.plan.Tasks, file.folder)
			}
			names = append(names, file.outerNames...)
		}
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), defined.Covers)
}

// waitsOf describes what the tasks under an includer wait for, by its own definition and its owners'.
func (f *flattener) waitsOf(in *includer) string {
	waits := map[string]bool{}
	for t := range in.lineage {
		if outer := f.includers[t.ID]; outer != nil && outer != in && f.differs(outer.group) {
			waits["entry "+t.ID] = true
			break
		}
		for _, id := range t.Dependencies {
			waits["needs "+id] = true
		}
		for _, id := range t.After {
			waits["after "+id] = true
		}
		if t.When != "" || t.Confirm != "" {
			waits["gate "+t.ID] = true
		}
	}
	return strings.Join(slices.Sorted(maps.Keys(waits)), "\x00")
}

// lineage yields an includer's task, and then its owners.
func (in *includer) lineage(yield func(*plan.Task) bool) {
	for t, s := in.task, in.scope; s != nil; t, s = s.parent, s.outer {
		if !yield(t) {
			return
		}
	}
}

func (f *flattener) differs(g *sharing) bool {
	if g.differs == nil {
		g.differs = new(false)
		if len(g.includers) > 1 {
			first := f.waitsOf(g.includers[0])
			*g.differs = slices.ContainsFunc(g.includers[1:], func(in *includer) bool { return f.waitsOf(in) != first })
		}
	}
	return *g.differs
}

// connect ties the tree to its shared plans. It reports false if some includers have been set apart, and the tree must be made again.
func (f *flattener) connect(tasks []plan.Task) bool {
	uses := map[string]bool{}
	for _, g := range f.sharings {
		uses[g.use] = true
	}
	if len(uses) == len(f.includers) {
		return true
	}
	for _, g := range f.sharings {
		for _, in := range g.includers {
			if f.differs(g) {
				*in.task = *in.task.With(func(o *plan.Origin) { o.Sharers = []string{g.keeper().ID} })
			}
		}
	}
	for i := range tasks {
		tasks[i].Walk(f.reroute)
	}
	order := newOrdering(tasks)
	differing := slices.DeleteFunc(slices.Clone(f.sharings), func(g *sharing) bool { return !f.differs(g) })
	whole := true
	// Each includer that is admitted can make others late, so those that could not follow go first.
	for _, g := range differing {
		for _, in := range g.admit(order, false) {
			f.apart[in.task.ID]++
			whole = false
		}
	}
	if !whole {
		return false
	}
	for _, g := range differing {
		g.admit(order, true)
		*g.keeper() = *g.keeper().With(func(o *plan.Origin) { o.Sharers = g.admitted })
	}
	f.warnOfRepeats(order)
	return true
}

// reroute makes a task name shared tasks by the ids that they have.
func (f *flattener) reroute(t *plan.Task) {
	find := func(id string) *plan.Task {
		if in := f.includers[id]; in != nil {
			return in.task
		}
		return nil
	}
	var gates, gatesAfter []string
	moved := false
	rerouted := fields.Relink(t, func(id string) string {
		kept, needed := route(id, t.ID, find)
		if !slices.Contains(t.After, id) || slices.Contains(t.Dependencies, id) {
			gates = append(gates, needed...)
		} else {
			gatesAfter = append(gatesAfter, needed...)
		}
		moved = moved || kept != id
		return kept
	})
	if moved || len(gates)+len(gatesAfter) > 0 {
		rerouted.Dependencies, rerouted.After = distinct(rerouted.Dependencies, gates), distinct(rerouted.After, gatesAfter)
		*t = rerouted
	}
}

func distinct(lists ...[]string) (ids []string) {
	for _, id := range slices.Concat(lists...) {
		if !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	return ids
}

// admit makes a group's entry wait for the includers that can follow, or for those that cannot.
// It passes over, and returns, the late ones: those that themselves wait for the shared tasks.
func (g *sharing) admit(order *ordering, followers bool) (late []*includer) {
	entry := order.entry(g.keeper().ID)
	behind := order.behind(entry)
	isEarly := func(in *includer) bool { return !behind[order.start(in.task.ID)] }
	isCycle := !slices.ContainsFunc(g.includers, isEarly) // validation reports it
	for _, in := range g.includers {
		switch {
		case in.canFollow() != followers:
		case isEarly(in) || isCycle:
			g.admitted = append(g.admitted, in.task.ID)
			order.link(order.start(in.task.ID), entry)
		default:
			late = append(late, in)
		}
	}
	return late
}

// canFollow reports whether an includer, if it is late, can make do with the shared tasks having run before: only an outer plan's
// dependencies make it late, and no other includer's "when" can skip them. Otherwise its plan wants them run again.
func (in *includer) canFollow() bool {
	if len(in.task.Dependencies) > 0 {
		return false
	}
	for s := in.scope; s.outer != nil && s.outer.file == in.scope.file; s = s.outer {
		if len(s.parent.Dependencies) > 0 {
			return false
		}
	}
	for _, other := range in.group.includers {
		for t := range other.lineage {
			if other == in && len(t.After) > 0 || other != in && t.When != "" {
				return false
			}
		}
	}
	return true
}

// warnOfRepeats reports a plan that may run twice at once, in one folder, for a reason that its includers do not show.
func (f *flattener) warnOfRepeats(order *ordering) {
	searches := 100 // each one may read the whole graph
	previous := map[string]*includer{}
	for _, g := range f.sharings {
		in, other := g.includers[0], previous[g.use]
		previous[g.use] = in
		if other == nil || searches == 0 || !maps.Equal(in.written.Env, other.written.Env) || in.scope.standsIn || other.scope.standsIn {
			continue
		}
		searches--
		first, second := other.task.ID, in.task.ID
		if order.behind(order.end(first))[order.start(second)] || order.behind(order.end(second))[order.start(first)] || f.apart[first] != f.apart[second] {
			continue
		}
		problem := f.flat.Problems.Add(plan.Warning, "repeated_include", in.task.At("plan"),
			"tasks %q and %q include %s with other settings, such as an inherited env, so it runs for each, perhaps at the same time; "+
				"give them the same settings, or make one wait for the other", first, second, in.written.Plan)
		problem.Notes = append(problem.Notes, other.task.At("plan").Note("also included here"))
	}
}
