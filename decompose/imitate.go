package decompose

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.com/dagrun/llm"
	"example.com/dagrun/plan"
)

// imitate tries a short prompt first, if a similar goal has succeeded. That plan replaces the built-in example,
// only the likely tools are described, and no reasoning is asked for. On failure it falls back to the full prompt.
func (p *Planner) imitate(ctx context.Context, b *brief) (*Draft, error) {
	example := b.Example
	if example == nil || b.Project != nil {
		return p.write(ctx, b)
	}
	short := *b
	short.whole = b
	short.precedent = fmt.Sprintf("%s\nFor the goal %q: %s", prompt("precedent"), example.Goal, asReply(example.Tasks))
	// An example is shown whole or not at all, since a model copies what it sees.
	if len(short.precedent) > 2*listBytes {
		return p.write(ctx, b)
	}
	var others []string
	if short.menu.tools, others = b.menu.toolsLike(example, b.Goal); others != nil {
		short.precedent += "\n\n" + prompt("precedent-others") + " " + strings.Join(others, ", ")
	}
	draft, err := p.write(ctx, &short)
	if err == nil {
		draft.Reasoning = cmp.Or(draft.Reasoning, &plan.Reasoning{Understanding: fmt.Sprintf("Follows the plan that worked for %q", example.Goal)})
		return draft, nil
	}
	_, unusable := errors.AsType[*UnusableError](err)
	_, impossible := errors.AsType[*Impossible](err)
	if !unusable && !impossible {
		return nil, err
	}
	if draft, err = p.write(ctx, b); err == nil {
		draft.Corrections++
	}
	return draft, err
}

// asReply formats tasks with every required key. Where one is missing, a small model copies it from another task.
func asReply(tasks []plan.Task) string {
	var entries []string
	for _, t := range visible(tasks...) {
		head := fmt.Sprintf(`{"id":%s,"dependencies":%s`, asJSON(t.ID), asJSON(t.Dependencies))
		t.ID, t.Description, t.Dependencies = "", "", nil
		entries = append(entries, head+strings.TrimPrefix(asJSON(t), `{"id":""`))
	}
	return `{"tasks":[` + strings.Join(entries, ",") + "]}"
}

// toolsLike keeps the tools that an example calls, and those that match the goal's new words. It names the others.
func (m menu) toolsLike(example *Example, goal string) (kept map[string]plan.Tool, others []string) {
	used, known := map[string]bool{}, stems(example.Goal)
	for i := range example.Tasks {
		example.Tasks[i].Walk(func(t *plan.Task) { used[t.Tool] = true })
	}
	added := slices.DeleteFunc(stems(goal), func(word string) bool { return slices.Contains(known, word) })
	kept = maps.Clone(m.tools)
	for _, name := range m.toolNames() {
		if !used[name] && !slices.ContainsFunc(stems(name+" "+m.tools[name].Description), func(word string) bool { return slices.Contains(added, word) }) {
			delete(kept, name)
			others = append(others, name)
		}
	}
	return kept, others
}

// askOnce is ask with no corrections.
func (p *Planner) askOnce(ctx context.Context, request llm.Request, read reader) (int, error) {
	text, err := p.Client.Complete(ctx, request)
	if err != nil && !errors.Is(err, llm.ErrTruncated) && !errors.Is(err, errRunaway) {
		return 0, err
	}
	if reply, unreadable := llm.FindJSON(text); err != nil || unreadable != nil || len(read(reply)) > 0 {
		return 0, &UnusableError{}
	}
	return 0, nil
}
