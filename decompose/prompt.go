package decompose

import (
	"cmp"
	"embed"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"example.com/dagrun/llm"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// Formats are given in words: a small model copies the values of a sample reply, such as a verdict.
//
//go:embed prompts/*.txt
var prompts embed.FS

// Bounds, in bytes, on the parts of a prompt.
const (
	goalBytes   = 32 << 10
	taskBytes   = 4 << 10
	errorBytes  = 2 << 10
	tailBytes   = 4 << 10
	listBytes   = 4 << 10
	resultBytes = 32 << 10
	// minItemBytes is the smallest useful part of one item of a list.
	minItemBytes = 200
)

func prompt(name string) string {
	text, err := prompts.ReadFile("prompts/" + name + ".txt")
	if err != nil {
		panic(err)
	}
	return strings.TrimSpace(string(text))
}

// messages opens a conversation. The system message is the same for every goal, so that servers can cache it.
func (p *Planner) messages(role llm.Role, format []string, user ...string) []llm.Message {
	instructions := cmp.Or(p.Prompts[role], prompt(string(role)))
	return []llm.Message{llm.System(paragraphs(append([]string{instructions}, format...))), llm.User(paragraphs(user))}
}

func paragraphs(parts []string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "\n\n")
}

// section returns "" for an empty body.
func section(title, body string) string {
	if body == "" {
		return ""
	}
	return title + ":\n" + body
}

func bullets(items []string) string {
	if len(items) == 0 {
		return ""
	}
	return "- " + strings.Join(items, "\n- ")
}

// quoted marks text as data, in a way that the text cannot end early.
func quoted(text string) string {
	if text == "" {
		return ""
	}
	return "<output>\n" + strings.ReplaceAll(text, "</output>", `<\/output>`) + "\n</output>"
}

// clip keeps both ends of a long text. It masks first, because half a secret would not be recognised.
func (p *Planner) clip(text string, limit int) string {
	text = p.Client.Mask(text)
	if len(text) > limit {
		text = fmt.Sprintf("%s\n[... %d bytes left out ...]\n%s", text[:limit/2], len(text)-limit, text[len(text)-limit/2:])
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}

// share divides limit among items. It returns the size to clip each one to, and how many to show.
func share[T any](items []T, text func(T) string, limit int) (size, count int) {
	count = min(len(items), limit/minItemBytes)
	sizes := make([]int, count)
	for i := range sizes {
		sizes[i] = len(text(items[i]))
	}
	for i, size := range slices.Sorted(slices.Values(sizes)) {
		if even := limit / (count - i); size > even {
			return even, count
		}
		limit -= size
	}
	return slices.Max(append(sizes, 0)), count
}

// list shows items within limit, and says how many of total it leaves out.
func (p *Planner) list(items []string, total, limit int) string {
	size, count := share(items, func(item string) string { return item }, limit)
	var shown []string
	for _, item := range items[:count] {
		shown = append(shown, p.clip(item, size))
	}
	return bullets(shown) + andMore(max(total, len(items))-count)
}

func andMore(count int) string {
	if count <= 0 {
		return ""
	}
	return fmt.Sprintf("\n(and %d more, not shown)", count)
}

// results shows how tasks ended, within limit.
func (p *Planner) results(inputs []scheduler.Input, limit int) string {
	size, count := share(inputs, func(input scheduler.Input) string { return input.Output }, limit)
	var shown []string
	for _, input := range inputs[:count] {
		title := p.clip(fmt.Sprintf("%s (%s) %s", input.ID, input.Status, input.Description), minItemBytes)
		if input.Command != "" {
			title = strings.TrimSpace(title) + "\n  Command: " + p.clip(input.Command, max(limit/2/count, minItemBytes))
		}
		shown = append(shown, strings.TrimSpace(strings.TrimSpace(title)+"\n"+quoted(p.clip(input.Output, size))))
	}
	return bullets(shown) + andMore(len(inputs)-count)
}

// asJSON ignores errors, since its values were decoded from JSON.
func asJSON(value any) string {
	data, _ := json.Marshal(value, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	return string(data)
}

// visible strips dagrun's internal fields, which a model would copy.
func visible(tasks ...plan.Task) []plan.Task {
	tasks = slices.Clone(tasks)
	for i := range tasks {
		t := &tasks[i]
		t.Origin, t.Extra = nil, nil
		t.Subtasks, t.Fallback = visible(t.Subtasks...), visible(t.Fallback...)
	}
	return tasks
}

func showTask(t *plan.Task) string { return asJSON(visible(*t)[0]) }
