package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"

	"example.com/dagrun/internal/environ"
	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/journal"
	"example.com/dagrun/internal/maputil"
	"example.com/dagrun/internal/option"
	"example.com/dagrun/internal/policy"
	"example.com/dagrun/internal/proc"
	"example.com/dagrun/internal/record"
	"example.com/dagrun/internal/refs"
	"example.com/dagrun/internal/secret"
	"example.com/dagrun/internal/timing"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// executions holds what this run has saved of its executions, and the secrets that it has fetched for earlier ones.
type executions struct {
	mu    sync.Mutex
	saved map[record.Hash]saved
	// err is the first failure to save one. No action starts after it.
	err     error
	fetched map[string]func() (string, error)
}

type saved struct {
	variables   map[string]journal.Variable
	readsOutput bool
	// dotenv holds the variables of the task's own files, secrets too, since a task may delete those.
	dotenv map[string]string
}

// Capture saves the inherited variables that an execution's undo and cleanup name, and notes in it what those act on.
func (r *Runner) Capture(e *record.Execution) {
	own, _ := r.Dotenv.Of(e.Task) // the attempt reports a file that cannot be read
	r, t := r.inheriting(e.Task, own)
	undo, cleanup := r.uses(t, t.Undo), r.uses(t, t.Cleanup)
	names := slices.Concat(undo.Variables, cleanup.Variables, r.serviceUses(t))
	for _, source := range e.Sources {
		names = append(names, r.Fresh.Uses(source.Task, source.Task.Run).Variables...)
	}
	variables := map[string]journal.Variable{}
	for _, name := range r.Fresh.Inherited(t, names) {
		variables[name] = r.variable(name)
	}

	e.Undo, e.Cleanup = r.targetOf(t, undo, variables), r.targetOf(t, cleanup, variables)
	addCall(&e.Undo, t.Undo, e)
	addCall(&e.Cleanup, t.Cleanup, e)

	err := r.Store.SaveValues(r.RunID, e.ID, variables)
	r.executions.mu.Lock()
	defer r.executions.mu.Unlock()
	r.executions.saved[e.ID], r.executions.err = saved{variables, e.Undo.ReadsOutput, own}, cmp.Or(r.executions.err, err)
}

func (r *Runner) targetOf(t *plan.Task, script proc.Uses, variables map[string]journal.Variable) record.Target {
	named := fields.Union(r.Fresh.Inherited(t, script.Variables), script.Variables)
	if script.Opaque {
		named = fields.Union(named, maputil.SortedKeys(t.Env))
	}
	values := record.Of(t.Dir)
	for _, name := range named {
		values = values.And(record.Of(name, r.Masker.Mask(t.Env[name]), string(variables[name].Value)), variables[name].Rest)
	}
	return record.Target{Values: values, ReadsOutput: slices.Contains(script.Variables, record.OutputVariable)}
}

func (r *Runner) uses(t *plan.Task, script string) proc.Uses {
	if script == "" {
		return proc.Uses{}
	}
	return r.Fresh.Uses(t, plan.Command{Script: script})
}

func (r *Runner) variable(name string) journal.Variable {
	value, set := environ.Lookup(r.Environ, name)
	if !r.Masker.Contains(value) {
		return journal.Variable{Set: set, Value: []byte(value)}
	}
	v := journal.Variable{Set: true, Secret: true}
	if address := secret.WithoutPasswords(value); address != "" {
		v.Rest = record.Of(address)
	}
	return v
}

func (x *executions) lookUp(id record.Hash) (s saved, known bool, err error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	s, known = x.saved[id]
	return s, known, x.err
}

// takeBack runs the undo or the cleanup of an execution, with the values that it had.
func (r *Runner) takeBack(ctx context.Context, job *scheduler.Job, step journal.Step, out *scheduler.Outcome) {
	e, script := job.TakesBack, job.TakesBack.Task.Undo
	if step == journal.Cleanup {
		script = e.Task.Cleanup
	}
	if r.Store.ReadValues(r.RunID, e.ID).Done[step] { // the disk was too full for the journal to say so
		return
	}
	if plan.IsCall(script) {
		r.takeBackByCall(ctx, job, step, script, out)
		return
	}
	then, t, err := r.asItWas(ctx, e, r.uses(e.Task, script).Variables, job.Task.ID)
	if err != nil {
		out.Err, out.NotRun = err, true
		return
	}
	capture := r.capture(job.Task, false)
	defer func() { out.Tail = capture.close() }()
	ctx, finish := timing.WithTimeout(ctx, policy.TimeLimit(t))
	var output *string
	if e.Output != nil && fitsVariable(string(*e.Output)) {
		output = new(string(*e.Output))
	}
	out.Err = finish(then.script(ctx, t, script, output, capture))
	out.NotRun = errors.Is(out.Err, syscall.ENOSPC) || errors.Is(out.Err, syscall.EDQUOT) // a script that has started fails by its exit status
	if out.Err == nil {
		r.Store.MarkDone(r.RunID, e.ID, step)
	}
}

// asItWas returns a runner and a task that have the values of an execution. named are the variables that its script names.
func (r *Runner) asItWas(ctx context.Context, e *record.Execution, named []string, logAs string) (then *Runner, t *plan.Task, err error) {
	s, known, _ := r.executions.lookUp(e.ID)
	if !known {
		s.variables = r.Store.ReadValues(r.RunID, e.ID).Variables
		s.dotenv, _ = r.Dotenv.Of(e.Task) // only its secrets count, and environOf demands those
	}
	r, _ = r.inheriting(e.Task, s.dotenv)
	then = r.Fork(r.Emit, nil)
	if then.Environ, err = r.environOf(s.variables); err == nil {
		t, err = then.refill(ctx, e, named, logAs)
	}
	return then, t, err
}

// environOf returns the caller's environment with variables as they stood. A secret is the caller's, since none is stored.
func (r *Runner) environOf(variables map[string]journal.Variable) ([]string, error) {
	env := slices.DeleteFunc(slices.Clone(r.Environ), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		v, known := variables[name]
		return known && !v.Secret
	})
	for _, name := range maputil.SortedKeys(variables) {
		switch v, now := variables[name], environ.Get(r.Environ, name); {
		case v.Secret && now == "":
			return nil, fmt.Errorf("it needs %s, which held a secret and was not stored; set it, and try again", name)
		case v.Rest != 0 && v.Rest != record.Of(secret.WithoutPasswords(now)):
			return nil, fmt.Errorf("%s names another address than when the task ran; set it as it was (a new password is fine), and try again", name)
		case v.Set && !v.Secret:
			env = append(env, name+"="+string(v.Value))
		}
	}
	return env, nil
}

// refill returns an execution's task with the secret outputs put back. named are the variables that its script names.
func (r *Runner) refill(ctx context.Context, e *record.Execution, named []string, logAs string) (*plan.Task, error) {
	values := func(ref refs.Ref) (string, error) {
		if source := e.Sources[ref.Name]; source != nil {
			return r.fetch(ctx, source, logAs)
		}
		return "", errNotStored
	}
	t := *e.Task
	t.Env = maps.Clone(t.Env)
	for _, name := range maputil.SortedKeys(t.Env) {
		_, err := refs.Fill(t.Env[name], values)
		switch {
		case !errors.Is(err, errNotStored):
		case environ.Get(r.Environ, name) != "":
			r.Masker.Add("", environ.Get(r.Environ, name))
			delete(t.Env, name)
		case slices.Contains(named, name):
			return nil, fmt.Errorf("it needs %s, which held a secret that cannot be fetched again; set %[1]s in the environment and try again", name)
		default:
			delete(t.Env, name)
		}
	}
	if slices.Contains(named, record.OutputVariable) {
		if err := r.checkOutput(e); err != nil {
			return nil, err
		}
	}
	return fields.Fill(&t, values)
}

var errNotStored = errors.New("that output held a secret, and was not stored")

// checkOutput refuses to run a script on an output that is missing, where that could do harm: "rm -r dir/$DAGRUN_OUTPUT".
func (r *Runner) checkOutput(e *record.Execution) error {
	missing := e.Output == nil && e.Succeeded || e.Output != nil && !fitsVariable(string(*e.Output))
	inPath := regexp.MustCompile(`/"?\$\{?` + record.OutputVariable + `\b[^:?]|` + record.OutputVariable + `\}?"?/`)
	empty := !e.Succeeded && (e.Output == nil || len(*e.Output) == 0) && inPath.MatchString(e.Task.Undo+"\n")
	if (missing || empty) && environ.Get(r.Environ, record.OutputVariable) == "" {
		return fmt.Errorf("it needs $%s, but the task's output was empty, secret or too large; set %[1]s in the environment and try again, or pass over it with %s",
			record.OutputVariable, option.Skip)
	}
	if missing && e.Output == nil { // it may have been left out as a secret
		r.Masker.Add("", environ.Get(r.Environ, record.OutputVariable))
	}
	return nil
}

// fetch runs a "secret" task again for its output, once for all the steps that need it.
func (r *Runner) fetch(ctx context.Context, source *record.Execution, logAs string) (string, error) {
	key, _ := plan.Marshal(source.Task, false)
	x := r.executions
	x.mu.Lock()
	if x.fetched[string(key)] == nil {
		x.fetched[string(key)] = sync.OnceValues(func() (string, error) {
			t, err := r.refill(ctx, source, r.Fresh.Uses(source.Task, source.Task.Run).Variables, logAs)
			if err != nil {
				return "", err
			}
			own, err := r.Dotenv.Of(t)
			if err != nil {
				return "", err
			}
			t.ID, t.Secret, t.Env = logAs, true, maputil.Overlay(own, t.Env)
			capture := r.capture(t, true)
			ctx, finish := timing.WithTimeout(ctx, policy.TimeLimit(t))
			err = finish(r.act(ctx, &scheduler.Job{Task: t}, capture))
			output, _ := capture.output(err)
			if capture.close(); err != nil {
				return "", fmt.Errorf("task %q, which gives that secret, failed: %w", source.Task.ID, err)
			}
			return output, nil
		})
	}
	get := x.fetched[string(key)]
	x.mu.Unlock()
	return get()
}

// restoreValues writes again the values that a task has deleted with the state folder.
func (r *Runner) restoreValues() (err error) {
	for id, s := range r.executions.saved {
		err = cmp.Or(err, r.Store.SaveValues(r.RunID, id, s.variables))
	}
	return err
}
