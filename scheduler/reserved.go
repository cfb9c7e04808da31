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
			r.ask("task %q would call %s, which a person's unfinished task calls, or one with once or confirm", t.ID, t.Tool)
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

// commands covers a script that copies the command of a task in the region, or of a spent "once" task, as small models do with the deploy.
// It stops that slip, and is no sandbox: a script can reach the same end in other words.
func (r *review) commands() {
	guarded := r.c.region(r.anchor)
	for i := range int32(len(r.c.nodes)) {
		if r.c.nodes[i].is(started) && r.c.nodes[i].task.Once {
			guarded = append(guarded, i)
		}
	}
	for _, added := range slices.Concat(r.patch.Tasks, r.patch.Update) {
		added.Walk(func(t *plan.Task) {
			if !t.From().Model || t.Run.IsZero() {
				return
			}
			script := "; " + separators.Replace(t.Action()) + ";"
			for _, i := range guarded {
				waiting := r.c.nodes[i].task
				if command := waiting.Action(); waiting.ID != t.ID && (waiting.Once || !mayChange(waiting)) && changesSomething(waiting, command) &&
					strings.Contains(script, "; "+separators.Replace(command)+";") {
					r.ask("task %q would run the command of %q, which is a person's to start", t.ID, waiting.ID)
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
// The tool of a task that is "once", or that needed a yes, stays reserved after it has run.
func (c *Core) reserved(except ...int32) (tools []string) {
	for i := range c.nodes {
		n := &c.nodes[i]
		if n.task.Tool == "" && n.task.Fallback == nil && n.task.Subtasks == nil {
			continue
		}
		finished := n.status == plan.Completed || n.status == plan.Replaced
		n.task.Walk(func(t *plan.Task) {
			unfinished := !finished && (t != n.task || !slices.Contains(except, int32(i)))
			guarded := t == n.task && (t.Once && n.is(started) || finished && (t.Confirm != "" || t.From().Gate != "" && c.find(t.From().Gate).Confirm != ""))
			if t.Tool != "" && isPersons(t) && (unfinished || guarded) && !slices.Contains(tools, t.Tool) {
				tools = append(tools, t.Tool)
			}
		})
	}
	slices.Sort(tools)
	return tools
}

func isPersons(t *plan.Task) bool { return !t.From().Model || t.From().Guarded }
