package scheduler

import (
	"slices"
	"strings"

	"example.com/dagrun/plan"
)

// These are the rules that keep a model from doing a person's unfinished task itself.

// tools covers the tools that such tasks call.
func (r *review) tools() {
	var givenUp []int32
	if r.patch.Decision == plan.DecideReplace {
		givenUp = append(givenUp, r.anchor)
	}
	check := func(t *plan.Task, reserved []string) {
		if t.From().Model && slices.Contains(reserved, t.Tool) {
			r.ask("task %q would call %s, which a person's unfinished task calls", t.ID, t.Tool)
		}
	}
	reserved := r.c.reserved(givenUp...)
	for i := range r.patch.Tasks {
		r.patch.Tasks[i].Walk(func(t *plan.Task) { check(t, reserved) })
	}
	for i := range r.patch.Update {
		check(&r.patch.Update[i], r.c.reserved(r.c.at(r.patch.Update[i].ID)))
	}
}

// commands covers a script that copies the command of a task in the region, as small models do with the deploy.
// It stops that slip, and is no sandbox: a script can reach the same end in other words.
func (r *review) commands() {
	region := r.c.region(r.anchor)
	for _, added := range slices.Concat(r.patch.Tasks, r.patch.Update) {
		added.Walk(func(t *plan.Task) {
			if !t.From().Model || t.Run.IsZero() {
				return
			}
			script := "; " + separators.Replace(t.Action()) + ";"
			for _, i := range region {
				waiting := r.c.nodes[i].task
				if command := waiting.Action(); waiting.ID != t.ID && !mayChange(waiting) && changesSomething(waiting, command) &&
					strings.Contains(script, "; "+separators.Replace(command)+";") {
					r.ask("task %q would run the command of %q, a person's task that is still waiting", t.ID, waiting.ID)
					return
				}
			}
		})
	}
}

var separators = strings.NewReplacer(" && ", "; ", " || ", "; ")

func changesSomething(t *plan.Task, command string) bool {
	program, _, _ := strings.Cut(command, " ")
	return !t.Run.IsZero() && (strings.ContainsAny(command, ">|;&") || !slices.Contains([]string{"true", ":", "echo", "printf", "sleep", "test", "mkdir"}, program))
}

// reserved returns the tools that a person's unfinished tasks call, in the run or not, leaving out the given tasks.
func (c *Core) reserved(except ...int32) (tools []string) {
	for i := range c.nodes {
		n := &c.nodes[i]
		if n.task.Tool == "" && n.task.Fallback == nil && n.task.Subtasks == nil || n.status == plan.Completed || n.status == plan.Replaced {
			continue
		}
		n.task.Walk(func(t *plan.Task) {
			if t.Tool != "" && isPersons(t) && (t != n.task || !slices.Contains(except, int32(i))) && !slices.Contains(tools, t.Tool) {
				tools = append(tools, t.Tool)
			}
		})
	}
	slices.Sort(tools)
	return tools
}

func isPersons(t *plan.Task) bool { return !t.From().Model || t.From().Guarded }
