package term

import (
	"io"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/view/digest"
	"example.com/dagrun/plan"
)

// Tree writes a nested or flat plan as a tree, with each task's action, what it waits for, and its other fields.
func Tree(w io.Writer, of *plan.Plan) error {
	p := newPage(w)
	if of.Goal != "" {
		p.line(p.paint(bold, Clean(of.Goal)))
	}
	p.tree(of.Tasks)
	return p.writeTo(w)
}

func (p *page) tree(tasks []plan.Task) {
	known := make(map[string]bool, len(tasks))
	for i := range tasks {
		known[tasks[i].ID] = true
	}
	var roots []*plan.Task
	members := map[string][]*plan.Task{}
	for i := range tasks {
		switch t, from := &tasks[i], tasks[i].From(); {
		case from.Hidden:
		case from.Owner != "" && known[from.Owner]:
			members[from.Owner] = append(members[from.Owner], t)
		default:
			roots = append(roots, t)
		}
	}
	p.branches(roots, "", members)
}

func (p *page) branches(tasks []*plan.Task, indent string, members map[string][]*plan.Task) {
	for i, t := range tasks {
		fork, stem := "├─", "│  "
		if i == len(tasks)-1 {
			fork, stem = "└─", "   "
		}
		children := members[t.ID]
		delete(members, t.ID)
		for i := range t.Subtasks {
			children = append(children, &t.Subtasks[i])
		}
		needs := ""
		if len(t.Dependencies) > 0 {
			needs = "(needs " + fit(Clean(strings.Join(t.Dependencies, ", ")), 100) + ")"
		}
		p.line(p.paint(dim, indent+fork), p.paint(bold, Clean(t.ID)), fit(Clean(t.Description), 200), p.paint(dim, needs))
		if action := t.Action(); len(children) == 0 && action != "" && action != t.Description {
			p.line(p.paint(dim, indent+stem+" "), p.paint(cyan, fit(Clean(action), 200)))
		}
		for _, line := range otherFields(t) {
			p.line(p.paint(dim, indent+stem+" "), p.paint(dim, fit(Clean(line), 200)))
		}
		p.branches(children, indent+stem, members)
	}
}

var unshownFields = fields.Where(func(f *fields.Field) bool {
	return !slices.Contains([]string{"id", "description", "dependencies", "run", "tool", "args", "prompt", "plan", "subtasks", "group"}, f.Key)
})

// otherFields returns a line for each field that a task's first two lines leave out.
func otherFields(t *plan.Task) (lines []string) {
	written := digest.AsWritten([]plan.Task{*t})
	for f := range unshownFields.In(&written[0]) {
		if value, err := json.Marshal(f.Of(&written[0]).Interface(), json.Deterministic(true), jsontext.AllowInvalidUTF8(true)); err == nil {
			lines = append(lines, f.Key+": "+string(value))
		}
	}
	return lines
}
