package term

import (
	"io"
	"strings"

	"example.com/dagrun/plan"
)

// Tree writes a nested or flat plan as a tree, with each task's action and what it waits for.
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
		p.branches(children, indent+stem, members)
	}
}
