package validate

import (
	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/refs"
	"example.com/dagrun/plan"
)

// service rejects the fields that contradict a task which keeps running.
func (c *checker) service(t *plan.Task) {
	if !t.HasAction() {
		return // reported as a field that needs an action
	}
	if t.Run.IsZero() {
		c.invalid(t, "service", `is a "service", so it needs "run": a command that stays in the foreground`)
	}
	for _, f := range []struct {
		flag
		because string
	}{
		{flag{"once", t.Once}, "it is started again by every run that needs it"},
		{flag{"undo", t.Undo != ""}, `stopping it takes it back; use "cleanup" for what it leaves behind`},
		{flag{"generates", len(t.Generates) > 0}, "it has no result; make the files in a task that it depends on"},
		{flag{"cutoff", t.Cutoff}, "it has no result for its dependents to depend on"},
		{flag{"secret", t.Secret}, `it gives no output; list the variables to mask in "secrets"`},
		{flag{"expect", t.Expect != ""}, `it gives no output to judge; use "check"`},
		{flag{"interactive", t.Interactive}, "it would keep the terminal from every other task"},
	} {
		if f.set {
			c.invalid(t, f.name, `is a "service", so it cannot have %q, here or from a parent: %s`, f.name, f.because)
		}
	}
}

// serviceOutputs rejects references to the output of a service, which never ends.
func (c *checker) serviceOutputs(tasks []plan.Task, find func(id string) *plan.Task) {
	for i := range tasks {
		t := &tasks[i]
		fields.EachRef(t, func(field fields.Piece, ref refs.Ref) {
			if source := find(ref.Name); ref.IsOutput() && source != nil && source.Service {
				c.fail("invalid_reference", t.At(field.Name, field.Key),
					"task %q reads the output of %q, but a service gives no output; choose the value in a task that both depend on", t.ID, ref.Name)
			}
		})
	}
}
