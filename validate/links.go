package validate

import (
	"fmt"
	"slices"
	"strings"

	"example.com/dagrun/dag"
	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/flatten"
	"example.com/dagrun/internal/refs"
	"example.com/dagrun/plan"
)

type missingLink struct {
	node int32
	id   string
}

// links checks ids and dependencies. outer looks up the tasks that already exist outside the list.
func (c *checker) links(tasks []plan.Task, outer func(id string) *plan.Task) (dag.Index, *dag.Graph) {
	index := dag.IndexOf(tasks)
	find := func(id string) *plan.Task {
		if i, ok := index[id]; ok {
			return &tasks[i]
		}
		return outer(id)
	}
	var missing []missingLink
	g := index.Graph(tasks, func(node int32, id string) {
		link := missingLink{node, id}
		if outer(id) == nil && !c.mayAppear(&tasks[node], id, find) && (len(missing) == 0 || missing[len(missing)-1] != link) {
			missing = append(missing, link)
		}
	})
	for i := range tasks {
		t := &tasks[i]
		if first := outer(t.ID); first != nil {
			c.duplicate(t, first)
		} else if len(index) < len(tasks) && find(t.ID) != t {
			c.duplicate(t, find(t.ID))
		}
	}
	hasService := false
	for i := range tasks {
		if t := &tasks[i]; t.Matrix != nil || len(t.Fallback) > 0 {
			c.checkLatent(t, find)
		}
		hasService = hasService || tasks[i].Service
	}
	if hasService {
		c.serviceOutputs(tasks, find)
	}

	var stuck []int32
	for _, link := range missing {
		c.missing(&tasks[link.node], link.id, index)
		stuck = append(stuck, link.node)
	}
	for _, knot := range g.Knots() {
		c.cycle(tasks, knot.Cycle)
		stuck = append(stuck, knot.Cycle...)
	}
	if len(stuck) > 0 {
		c.unreachable(tasks, g, stuck)
	}
	return index, g
}

// mayAppear reports whether t may name an id that no task has yet, as a combination that only the run can tell.
// The run fails t if there is none, so a plan that it has recorded must open even then.
func (c *checker) mayAppear(t *plan.Task, id string, find func(id string) *plan.Task) bool {
	matrix := fields.MatrixOf(id, find)
	if matrix == nil || !c.written {
		return matrix != nil
	}
	for _, ref := range refs.In(id) {
		if _, known := t.From().Matrix[ref.Name]; ref.Root != "matrix" || !known && t.Matrix == nil { // a sample of a matrix is checked too
			return false
		}
	}
	return matrix.Matrix != nil || refs.Has(id)
}

func (c *checker) checkLatent(t *plan.Task, find func(id string) *plan.Task) {
	if t.Matrix != nil {
		fields.EachRef(t, func(field fields.Piece, ref refs.Ref) {
			if source := find(ref.Name); field.Name == "matrix" && ref.Root == "tasks" && source != nil && source.Secret {
				c.fail("invalid_reference", t.At("matrix"), "task %q fans out over the secret output of %q, which would put the secret in task ids", t.ID, ref.Name)
			}
		})
	}
	latent := flatten.Latent(t)
	for i := range latent {
		if first := c.latent[latent[i].ID]; first != nil {
			c.duplicate(&latent[i], first)
		}
		c.latent[latent[i].ID] = &latent[i]
	}
	c.additions(latent, find)
}

func (c *checker) duplicate(t, first *plan.Task) {
	if t.ID == "" {
		return
	}
	problem := c.fail("duplicate_id", t.At("id"), "the id %q is used twice; give each task its own", t.ID)
	if note := first.At("id").Note("first used here"); note.Line > 0 {
		problem.Notes = append(problem.Notes, note)
	}
}

// mention is the place where t names id.
func mention(t *plan.Task, id string) (at plan.Place, found bool) {
	for _, list := range []struct {
		key string
		ids []string
	}{{"dependencies", t.Dependencies}, {"after", t.After}} {
		if i := slices.Index(list.ids, id); i >= 0 {
			return t.At(list.key, fmt.Sprint(i)), true
		}
	}
	at = t.At("id")
	fields.EachRef(t, func(field fields.Piece, ref refs.Ref) {
		if !found && ref.Root == "tasks" && ref.Name == id {
			at, found = t.At(field.Name, field.Key), true
		}
	})
	return at, found
}

func (c *checker) missing(t *plan.Task, id string, index dag.Index) {
	if len(c.problems) > plan.MaxDiagnostics {
		return
	}
	at, own := mention(t, id)
	if !own { // one of its fallbacks names it, and has been reported
		return
	}
	if latent := c.latent[id]; latent != nil {
		c.fail("missing_dependency", at, "task %q needs %q, which exists only if %q adds it; depend on that task instead", t.ID, id, latent.From().Owner)
		return
	}
	hint := suggest(c, id, index)
	if strings.Contains(id, ",") && !strings.Contains(id, "[") {
		hint = "; write several ids as a list, [a, b]"
	} else if refs.Has(id) {
		hint = `; an id may hold only the task's own matrix values, as in "build[${{ matrix.OS }}]", ` +
			`and only in brackets if they are not known before the run`
	}
	c.fail("missing_dependency", at, "task %q needs %q, which is not a task%s", t.ID, id, hint)
}

func (c *checker) cycle(tasks []plan.Task, cycle []int32) {
	first := &tasks[cycle[0]]
	at, _ := mention(first, tasks[cycle[1%len(cycle)]].ID)
	c.fail("cycle", at, "%s", DescribeCycle(idsOf(tasks, cycle)))
}

// DescribeCycle describes a cycle in which each id depends on the next, and the last on the first.
func DescribeCycle(ids []string) string {
	const shown = 30
	if hidden := len(ids) - shown; hidden > 1 {
		ids = append(ids[:shown-1:shown-1], fmt.Sprintf("(%d more)", hidden), ids[len(ids)-1])
	}
	return fmt.Sprintf("dependency cycle: %s -> %s; each waits for the next, so remove one of these dependencies", strings.Join(ids, " -> "), ids[0])
}

// unreachable reports the dependents of tasks that can never start.
func (c *checker) unreachable(tasks []plan.Task, g *dag.Graph, stuck []int32) {
	const listed = 10
	cause := make([]int32, g.Len()) // the stuck node, plus one
	for _, i := range stuck {
		cause[i] = i + 1
	}
	var behind []int32
	for _, i := range g.Descendants(stuck...) {
		if cause[i] == 0 {
			deps := g.Deps(i)
			cause[i] = cause[deps[slices.IndexFunc(deps, func(dep int32) bool { return cause[dep] != 0 })]]
			behind = append(behind, i)
		}
	}
	for n, i := range behind {
		t := &tasks[i]
		if n == listed {
			c.fail("unreachable", t.At("id"), "task %q and %d more can never start, for the same reasons", t.ID, len(behind)-listed-1)
			break
		}
		c.fail("unreachable", t.At("id"), "task %q can never start, because it waits for %q; fix that task first", t.ID, tasks[cause[i]-1].ID)
	}
}

func (c *checker) targets(index dag.Index) {
	for _, target := range c.plan.Targets {
		if flatten.Select(target, c.plan.Tasks, index) == nil {
			c.fail("missing_dependency", c.plan.At("targets", target), "the target %q is not a task%s", target, suggest(c, target, index))
		}
	}
}
