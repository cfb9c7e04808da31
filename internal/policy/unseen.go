package policy

import (
	"fmt"
	"slices"
	"strings"

	"example.com/dagrun/dag"
	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/record"
	"example.com/dagrun/internal/refs"
	"example.com/dagrun/plan"
)

// A yes to a plan or a repair covers the code that it showed. These rules find code that comes to exist only in the run.

// Unseen says why a model's task needs a yes of its own, now that its turn has come and its values are known, or "".
func (r Run) Unseen(i int32) string {
	t := r.Node(i).Task
	if r.AllowShell || !t.From().Model {
		return ""
	}
	commands := fields.Commands(t)
	if len(commands) == 0 {
		return ""
	}
	source, steers := outputRead(t)
	if source != "" && (steers || slices.ContainsFunc(commands, func(c plan.Command) bool { return runsValues(c, t.Shell) })) {
		return fmt.Sprintf("task %q may run the output of %q as code", t.ID, source)
	}
	// A step's text can reach a script in too many ways to list, such as a file that another task has saved.
	if slices.ContainsFunc(commands, func(c plan.Command) bool { return !onlyHandlesText(c, t.Shell) }) {
		if step := r.stepBefore(i); step != "" {
			return fmt.Sprintf("task %q may run what the model wrote in the step %q", t.ID, step)
		}
	}
	return ""
}

// outputRead returns a task whose output reaches t's commands. steers says that it does so in a variable which chooses what runs.
func outputRead(t *plan.Task) (source string, steers bool) {
	reads := t.From().Reads
	fields.EachRef(t, func(piece fields.Piece, ref refs.Ref) {
		from := ""
		if ref.IsOutput() {
			from = ref.Name
		} else if ref.Root == "matrix" && len(reads) > 0 {
			from = reads[0]
		}
		if from != "" && (piece.Name == "env" || piece.Name == "run") {
			source, steers = from, steers || piece.Name == "env" && choosesCode(piece.Key)
		}
	})
	return source, steers
}

// stepBefore returns a model step that i waits for, however far back. A repair is approved after the plan's own steps have ended.
func (r Run) stepBefore(i int32) string {
	isRepair := r.Node(i).Task.From().Watched
	for _, before := range dag.Reach(r.Len(), func(i int32) []int32 { return r.Node(i).Deps }, i) {
		n := r.Node(before)
		if before != i && n.Task.IsStep() && n.Status != plan.Skipped && (!isRepair || n.Task.From().Watched) {
			return n.Task.ID
		}
	}
	return ""
}

// neverSeen finds code whose text would become known only when it is too late to ask.
func neverSeen(t *plan.Task) string {
	scripts := []string{t.Undo, t.Cleanup}
	if t.Check != nil {
		scripts = append(scripts, t.Check.Run)
	}
	for _, script := range scripts {
		c := plan.Command{Script: script}
		if strings.Contains(script, record.OutputVariable) && (runsValues(c, t.Shell) || t.IsStep() && !onlyHandlesText(c, t.Shell)) {
			return fmt.Sprintf("task %q may run $%s as code; do that in a task of its own", t.ID, record.OutputVariable)
		}
	}
	// A parent is undone even if its own turn never came.
	if source, _ := outputRead(t); source != "" && len(t.Subtasks) > 0 && runsValues(plan.Command{Script: t.Undo}, t.Shell) {
		return fmt.Sprintf("the undo of task %q may run the output of %q as code; put it on a subtask", t.ID, source)
	}
	return ""
}
