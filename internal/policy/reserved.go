package policy

import (
	"slices"
	"strings"

	"example.com/dagrun/plan"
)

// These are the rules that keep a model from doing a person's unfinished task itself.

// tools covers the tools that such tasks call.
func (r *review) tools() {
	var givenUp []int32
	if r.Patch.Decision == plan.DecideReplace {
		givenUp = append(givenUp, r.anchor)
	}
	check := func(t *plan.Task, reserved []string) {
		if t.From().Model && slices.Contains(reserved, t.Tool) {
			r.ask("task %q would call %s, which a person's unfinished task calls, or one with once or confirm", t.ID, t.Tool)
		}
	}
	reserved := r.run.Reserved(givenUp...)
	for i := range r.Patch.Tasks {
		r.Patch.Tasks[i].Walk(func(t *plan.Task) { check(t, reserved) })
	}
	for i := range r.Patch.Update {
		check(&r.Patch.Update[i], r.run.Reserved(r.run.at(r.Patch.Update[i].ID)))
	}
}

// commands covers a script that copies the command of a task in the region, or of a spent "once" task, as small models do with the deploy.
// It stops that slip, and is no sandbox: a script can reach the same end in other words.
func (r *review) commands() {
	guarded := r.run.Region(r.anchor)
	for i := range int32(r.run.Len()) {
		if r.run.Node(i).Started && r.run.Node(i).Task.Once {
			guarded = append(guarded, i)
		}
	}
	for _, added := range slices.Concat(r.Patch.Tasks, r.Patch.Update) {
		added.Walk(func(t *plan.Task) {
			if !t.From().Model || t.Run.IsZero() {
				return
			}
			script := "; " + separators.Replace(t.Action()) + ";"
			for _, i := range guarded {
				waiting := r.run.Node(i).Task
				if command := waiting.Action(); waiting.ID != t.ID && (waiting.Once || !MayChange(waiting)) && changesSomething(waiting, command) &&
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

// Reserved returns the tools that a person's unfinished tasks call, in the run or not, leaving out the given tasks.
// The tool of a task that is "once", or that needed a yes, stays reserved after it has run.
func (r Run) Reserved(except ...int32) (tools []string) {
	for i := range int32(r.Len()) {
		n := r.Node(i)
		if n.Task.Tool == "" && n.Task.Fallback == nil && n.Task.Subtasks == nil {
			continue
		}
		finished := n.Status == plan.Completed || n.Status == plan.Replaced
		n.Task.Walk(func(t *plan.Task) {
			unfinished := !finished && (t != n.Task || !slices.Contains(except, i))
			guarded := t == n.Task && (t.Once && n.Started || finished && (t.Confirm != "" || t.From().Gate != "" && r.find(t.From().Gate).Confirm != ""))
			if t.Tool != "" && isPersons(t) && (unfinished || guarded) && !slices.Contains(tools, t.Tool) {
				tools = append(tools, t.Tool)
			}
		})
	}
	slices.Sort(tools)
	return tools
}

// VetCall returns why a model step's call of a tool needs a person's yes, or "".
func VetCall(tool string, reserved []string) string {
	if slices.Contains(reserved, tool) {
		return "a person's unfinished task calls " + tool
	}
	return ""
}
