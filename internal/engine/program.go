package engine

import (
	"crypto/sha256"
	"encoding/hex"
	"path/filepath"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"example.com/dagrun/internal/flatten"
	"example.com/dagrun/internal/invocation"
	"example.com/dagrun/internal/journal"
	"example.com/dagrun/internal/option"
	"example.com/dagrun/internal/record"
	"example.com/dagrun/internal/toolbox"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// Program is a plan that Go code has built, with what that code knows of its values.
// To a resume or an undo it is what the plan file would be, except that its edits are always taken.
type Program interface {
	// Plan has a File that names it in the state folder, and need not exist.
	Plan() *plan.Plan
	// Recall is given the parameters that a run recorded, and returns those to go on with.
	Recall(recorded map[string]string) (map[string]string, error)
	// Fits says why the output of a task, as it was defined then, cannot be read now.
	Fits(then *plan.Task, output string) error
	// CanUndo says why the undo of an execution cannot be called.
	CanUndo(*record.Execution) error
}

// ProgramMark is the key that marks the plan of a Program.
const ProgramMark = "x-flow"

// digestOfBuilt identifies a flat plan that has no text.
func digestOfBuilt(p *plan.Plan) string {
	hash := sha256.New()
	// The journal reports a plan that cannot be written.
	_ = json.MarshalWrite(hash, p, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	return hex.EncodeToString(hash.Sum(nil))
}

// Extension changes the options of a run. It lets a package that links more than the engine does add to a Program.
type Extension func(*Options)

// recallProgram takes the program's plan for that of a run, with the run's parameters.
func (s *session) recallProgram(past *past) (err error) {
	p := s.Program.Plan()
	if filepath.Base(s.file) != filepath.Base(p.File) {
		return usage("run %s is not a run of %s; name one that is", journal.Short(s.id), filepath.Base(p.File))
	}
	flat, problems := flatten.Plan(p)
	if err := problems.Err(); err != nil {
		return err
	}
	flat.Dir, flat.File = s.dir, s.file
	past.current = flat
	return nil
}

// checkProgram refuses to resume a program's run without that program.
func (s *session) checkProgram(past *past) error {
	if s.Program == nil && past.plan.Extra[ProgramMark] != nil {
		return s.lacksTool(invocation.Program)
	}
	return nil
}

func (s *session) lacksTool(name string) error {
	if name == invocation.Program {
		return usage("run %s calls functions of the Go program that started it; use that program", journal.Short(s.id))
	}
	return usage("run %s calls the Go tool %s, which this program lacks; use the program that started the run", journal.Short(s.id), name)
}

// checkValues refuses a resume that would keep a value which the program can no longer read.
func (r *resumption) checkValues() error {
	if r.Program == nil {
		return nil
	}
	for _, t := range r.past.run.Tasks {
		id := t.Def.ID
		prior, known := r.state.Prior[id]
		_, repeated := r.found.Invalid[id]
		if !known || prior.Again || repeated || t.Status != plan.Completed || t.Withheld != "" || !t.Def.HasAction() {
			continue
		}
		if err := r.Program.Fits(t.Def, t.Output); err != nil {
			whole := id
			if t.Def.From().Key != "" && !t.Def.Once { // the other items of its fan-out have the same type
				whole = t.Def.From().Owner
			}
			return usage("task %q has completed, but %v; put the type back, or resume with %s", id, err, option.Rerun.With(whole))
		}
	}
	return nil
}

// checkCalls refuses an undo with a step that this program cannot call, since a run cannot be resumed once its undo has begun.
func (s *session) checkCalls(reversal *scheduler.Reversal, steps []string) error {
	tools := toolbox.Describe(reversal.Plan, s.Tools)
	for _, id := range steps {
		e := reversal.Config.TakesBack[id]
		call := plan.CallIn(e.Task.Undo)
		if call == nil {
			continue
		}
		if _, known := tools[call.Tool]; !known {
			return s.lacksTool(call.Tool)
		}
		if call.Tool != invocation.Program {
			continue
		}
		if err := s.Program.CanUndo(e); err != nil {
			return usage("cannot undo %q: %v; or undo it by hand, and pass over it with %s", id, err, option.Skip.With(id))
		}
	}
	return nil
}
