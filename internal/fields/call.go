package fields

import (
	"cmp"

	"example.com/dagrun/plan"
)

// textOrCall edits the text of a field. Where that stands for a call, its arguments are edited instead, as values.
func (r *rewriter) textOrCall(f *Field, key, text string) string {
	if f.Text != Script || !plan.IsCall(text) {
		return r.text(f.Text, f.Key, key, text)
	}
	call := plan.CallIn(text)
	args := rewriter{edit: func(piece Piece, text string) string { return r.edit(Piece{Value, f.Key, piece.Key}, text) }}
	call.Args = rewriteMap(&args, call.Args, args.arg)
	if args.changes == 0 {
		return text
	}
	r.changes++
	return call.Script()
}

// EachCall visits the calls that a task has in the place of scripts, with the key of each one's field.
func EachCall(t *plan.Task, visit func(key string, call *plan.Call)) {
	for _, field := range [...][2]string{{"when", t.When}, {"check", CheckOf(t)}, {"cleanup", t.Cleanup}, {"undo", t.Undo}} {
		if call := plan.CallIn(field[1]); call != nil {
			visit(field[0], call)
		}
	}
}

// CheckOf returns the script of a task's check, or "".
func CheckOf(t *plan.Task) string { return cmp.Or(t.Check, &noCheck).Run }

var noCheck plan.Check
