package decompose

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"example.com/dagrun/internal/fields"
	"example.com/dagrun/plan"
)

const maxParallelSplits = 8

// Split returns a copy of a plan in which one task has subtasks in place of its action.
// A nested task is named PARENT/CHILD. Request.Goal defaults to the plan's.
func (p *Planner) Split(ctx context.Context, whole *plan.Plan, id string, request Request) (*plan.Plan, error) {
	if err := p.Validate(); err != nil {
		return nil, err
	}
	at := find(whole.Tasks, id)
	if at == nil {
		return nil, &SplitError{Task: id, Reason: "the plan has no such task"}
	}
	if reason := unsplittable(at.task(whole.Tasks)); reason != "" {
		return nil, &SplitError{Task: id, Reason: reason}
	}
	s := p.withDefaults()
	if s.Strategy == Iterative && at.task(whole.Tasks).Once {
		return nil, &SplitError{Task: id, Reason: `it has "once", so it cannot be repeated: choose another strategy`}
	}
	request.Goal = cmp.Or(request.Goal, whole.Goal)
	request.Check = serialized(request.Check)
	b := p.brief(&request, s.Strategy, s.Depth, min(s.MaxSubtasks, s.MaxTasks))
	if s.Strategy == Hierarchical {
		b.limit = s.MaxTasks
	}
	p.focusOn(b, whole.Tasks, at)
	draft, err := p.write(ctx, b)
	if err != nil {
		return nil, err
	}
	draft.Tasks = b.place(draft.Tasks)
	if err := p.deepen(ctx, &request, draft, at); err != nil {
		return nil, err
	}
	split := *whole
	split.Tasks = draft.Tasks
	return &split, nil
}

// SplitError says that a task cannot be split. No model has been asked.
type SplitError struct{ Task, Reason string }

func (e *SplitError) Error() string { return fmt.Sprintf("cannot split %q: %s", e.Task, e.Reason) }

var actionOnly = fields.With(fields.ActionOnly)

// unsplittable says why a task cannot have subtasks, or returns "".
func unsplittable(t *plan.Task) string {
	stranded := slices.DeleteFunc(actionOnly.KeysIn(t), func(key string) bool { return key == "interactive" }) // adopt moves that one
	switch {
	case len(t.Subtasks) > 0:
		return fmt.Sprintf("it has subtasks already: name one of them, such as %q", t.ID+"/"+t.Subtasks[0].ID)
	case t.Plan != "":
		return "it includes another plan: split a task of that file"
	case t.Group:
		return "a group has no work of its own"
	case len(stranded) > 0:
		return fmt.Sprintf("%q cannot stand on a task with subtasks: remove it, split, and put it on the right subtask", stranded[0])
	}
	return ""
}

// focusOn turns b into a request for the subtasks of one task.
func (p *Planner) focusOn(b *brief, tasks []plan.Task, at path) {
	b.parent = at.task(tasks)
	b.place = func(subtasks []plan.Task) []plan.Task {
		parent := adopt(*b.parent, subtasks)
		if b.strategy == Iterative && !hasRounds(subtasks) {
			parent.Rounds = p.withDefaults().Rounds
		}
		return at.replace(tasks, parent)
	}
	var before, after []string
	needs := fields.Needs(b.parent)
	for _, t := range at[:len(at)-1].children(tasks) {
		if slices.Contains(needs, t.ID) {
			before = append(before, showTask(&t))
		} else if slices.Contains(fields.Needs(&t), b.parent.ID) {
			after = append(after, showTask(&t))
		}
	}
	b.around = paragraphs([]string{
		section("Tasks that finish before it", p.list(before, 0, listBytes)),
		section("Tasks that follow it", p.list(after, 0, listBytes)),
		section(prompt("split"), p.clip(showTask(b.parent), taskBytes)),
	})
}

// adopt replaces a task's action with subtasks. The task keeps its other fields, which flattening
// passes on. The exception is "interactive", which is not inherited and so moves to the commands.
func adopt(parent plan.Task, subtasks []plan.Task) plan.Task {
	needs := fields.Needs(&parent)
	parent.Description = cmp.Or(parent.Description, parent.Prompt)
	for i := range subtasks {
		subtasks[i].Walk(func(t *plan.Task) { t.Interactive = t.Interactive || parent.Interactive && !t.Run.IsZero() })
	}
	parent.Subtasks = subtasks
	parent.Run, parent.Tool, parent.Args, parent.Prompt, parent.Interactive = plan.Command{}, "", nil, "", false
	// A reference in the old action was a dependency too.
	kept := fields.Needs(&parent)
	lost := slices.DeleteFunc(slices.Clone(needs), func(id string) bool { return slices.Contains(kept, id) })
	parent.Dependencies = slices.Concat(parent.Dependencies, lost)
	return parent
}

// deepen splits, level by level, the tasks under root that are not atomic.
func (p *Planner) deepen(ctx context.Context, request *Request, draft *Draft, root path) error {
	s := p.withDefaults()
	open := root.open(draft.Tasks)
	for depth := s.Depth - 1; depth > 0 && len(open) > 0; depth-- {
		// Each split gets an even share of the room, so that together they keep to the limit.
		room := s.MaxTasks - countTasks(root.children(draft.Tasks))
		open = open[:min(len(open), room)]
		briefs, parts := make([]*brief, len(open)), make([]*Draft, len(open))
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(maxParallelSplits)
		for i, at := range open {
			briefs[i] = p.brief(request, Auto, depth, min(s.MaxSubtasks, 1+room/len(open)))
			p.focusOn(briefs[i], draft.Tasks, at)
			group.Go(func() (err error) {
				parts[i], err = p.write(ctx, briefs[i])
				if _, atomic := errors.AsType[*Impossible](err); err == nil || (atomic && request.Steps) {
					return nil
				}
				return fmt.Errorf("splitting %q: %w", briefs[i].parent.ID, err)
			})
		}
		if err := group.Wait(); err != nil {
			return err
		}
		var next []path
		for i, part := range parts {
			if part == nil {
				continue
			}
			if len(part.Tasks) == 1 && !isAtomic(&part.Tasks[0]) {
				continue // the model has only said the task again
			}
			draft.Tasks = open[i].replace(draft.Tasks, adopt(*briefs[i].parent, part.Tasks))
			next = append(next, open[i].open(draft.Tasks)...)
		}
		// Splits that are each valid may still conflict.
		if problems := request.Check(draft.Tasks); len(problems) > 0 {
			return fmt.Errorf("the model's splits do not fit together: %s", p.trimProblems(problems)[0])
		}
		open = next
	}
	return nil
}

func serialized(check func([]plan.Task) []string) func([]plan.Task) []string {
	var mu sync.Mutex
	return func(tasks []plan.Task) []string {
		if check == nil {
			return nil
		}
		mu.Lock()
		defer mu.Unlock()
		return check(tasks)
	}
}
