package decompose

import (
	"context"
	"fmt"
	"slices"

	"example.com/dagrun/plan"
)

// Starter has the model write a plan file for the everyday work of a project. Request.Goal is not used.
func (p *Planner) Starter(ctx context.Context, request Request) (*Draft, error) {
	request.Goal, request.Check = prompt("starter"), serialized(request.Check)
	b := p.brief(&request, Auto, 1, p.withDefaults().MaxTasks)
	b.menu.described, b.wantsTargets = true, true
	draft, err := p.write(ctx, b)
	if err == nil && len(draft.Targets) == 0 {
		// A bare run would otherwise do every task, a deploy included.
		draft.Targets = slices.DeleteFunc([]string{"lint", "build", "test"}, func(id string) bool { return find(draft.Tasks, id) == nil })
	}
	return draft, err
}

func targetProblems(targets []string, tasks []plan.Task) (problems []string) {
	for _, id := range targets {
		if find(tasks, id) == nil {
			problems = append(problems, fmt.Sprintf(`"targets" has %q, which is the id of no task`, id))
		}
	}
	return problems
}
