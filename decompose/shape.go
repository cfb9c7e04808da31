package decompose

import (
	"fmt"
	"slices"
	"strings"

	"example.com/dagrun/dag"
	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/refs"
	"example.com/dagrun/plan"
)

// problems checks tasks against the limits in the prompt.
// Scripts pass even when they were not offered, since a person decides whether they run.
func (b *brief) problems(tasks []plan.Task) []string {
	var problems []string
	if count := countTasks(tasks); count > b.limit {
		problems = append(problems, fmt.Sprintf("there are %d tasks, and the limit is %d: merge or drop some", count, b.limit))
	}
	for i := range tasks {
		tasks[i].Walk(func(t *plan.Task) {
			if problem := b.taskProblem(t); problem != "" {
				problems = append(problems, fmt.Sprintf("task %q %s", t.ID, problem))
			}
		})
	}
	problems = append(problems, b.unknownFields(tasks)...)
	if problem := b.shapeProblem(tasks); problem != "" {
		problems = append(problems, problem)
	}
	return problems
}

func (b *brief) taskProblem(t *plan.Task) string {
	_, known := b.menu.tools[t.Tool]
	switch {
	case t.Tool != "" && len(b.menu.tools) == 0:
		return fmt.Sprintf("calls %q, but there are no tools", t.Tool)
	case t.Tool != "" && !known:
		return fmt.Sprintf("calls the unknown tool %q; the tools are: %s", t.Tool, strings.Join(b.menu.toolNames(), ", "))
	case len(t.Subtasks) > b.maxSubtasks:
		return fmt.Sprintf("has %d subtasks, and the limit is %d", len(t.Subtasks), b.maxSubtasks)
	case t.Confirm == "true" || t.Confirm == "false":
		return `has a "confirm" that is no question: write what to ask a person, or leave it out`
	case b.AcceptSteps:
	case t.Prompt != "" && !b.menu.steps:
		return `has a "prompt", which is not allowed here`
	case t.IsStep() && !b.menu.steps && !b.menu.offersOutlines() && b.parent == nil:
		return "has no action"
	}
	return ""
}

// unknownFields finds references to output fields that a sibling's tool does not declare. They would fail half way through the run.
func (b *brief) unknownFields(tasks []plan.Task) (problems []string) {
	outputs := map[string]*schema{}
	for _, t := range tasks {
		outputs[t.ID] = parseSchema(b.menu.tools[t.Tool].Returns)
	}
	for _, t := range tasks {
		fields.EachRef(&t, func(_ fields.Piece, ref refs.Ref) {
			output := outputs[ref.Name]
			if ref.Root != "tasks" || len(ref.Path) < 2 || !isRecord(output) {
				return
			}
			if fields := propertyNames(output); !slices.Contains(fields, ref.Path[1]) {
				problems = append(problems, fmt.Sprintf("task %q reads %s, but the output fields of %q are: %s", t.ID, ref, ref.Name, strings.Join(fields, ", ")))
			}
		})
		problems = append(problems, b.unknownFields(t.Subtasks)...)
	}
	return problems
}

func (b *brief) shapeProblem(tasks []plan.Task) string {
	g := dag.Of(tasks)
	starts := 0
	var ends []int
	for i := range int32(g.Len()) {
		if len(g.Deps(i)) == 0 {
			starts++
		}
		if len(g.Dependents(i)) == 0 {
			ends = append(ends, int(i))
		}
	}
	switch b.strategy {
	case Sequential:
		if len(g.Levels()) != len(tasks) {
			return "the tasks must form one chain: each, but for the first, depends on the one before it"
		}
	case Parallel:
		// With no edges at all, the merge is the parent task or the closing answer.
		if starts < 2 || (len(ends) > 1 && starts < len(tasks)) {
			return "there must be two or more parts that do not depend on each other, then one task that depends on them all"
		}
	case Hierarchical:
		isPhase := func(t plan.Task) bool { return len(t.Subtasks) > 0 || (b.menu.outlines && !isAtomic(&t)) }
		if b.parent == nil && !slices.ContainsFunc(tasks, isPhase) {
			return `the tasks must be grouped into phases, each with "subtasks"`
		}
	case Iterative:
		tested := b.parent != nil && b.parent.Check != nil
		if !tested && !hasRounds(tasks) && (len(tasks) < 2 || !slices.Equal(ends, []int{len(tasks) - 1})) {
			return "the last task must test the result, and depend on the tasks that do the work"
		}
	}
	return ""
}

// hasRounds reports whether the model has set "rounds" itself.
func hasRounds(tasks []plan.Task) bool {
	return slices.ContainsFunc(tasks, func(t plan.Task) bool { return t.Rounds > 0 })
}

// isAtomic reports whether splitting t would not help: it has a command or a tool, or is a small step.
func isAtomic(t *plan.Task) bool {
	const trivial, large = 3, 7
	switch {
	case !t.IsStep() || unsplittable(t) != "":
		return true
	case t.Prompt != "":
		return t.Complexity < large
	}
	return t.Complexity > 0 && t.Complexity <= trivial
}
