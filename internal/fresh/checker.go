// Package fresh records what a task's success rests on, and says whether that still holds. In any doubt, it does not.
package fresh

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"example.com/dagrun/internal/cache"
	"example.com/dagrun/internal/history"
	"example.com/dagrun/internal/journal"
	"example.com/dagrun/internal/record"
	"example.com/dagrun/internal/secret"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// Config is what the tasks of one plan share.
type Config struct {
	DB    *history.DB
	Store journal.Store
	// Scope names the plan in DB. Dir is its folder, and absolute.
	Scope, Dir string
	// Environ is the caller's environment. Masker knows which values are secret.
	Environ []string
	Masker  *secret.Masker
	// EnvInputs, Secrets and Tools are the plan's own.
	EnvInputs, Secrets []string
	Tools              map[string]plan.Tool
	// Tasks are those of the flat plan.
	Tasks []plan.Task
	// GoProgram, if set, returns the file of the program whose Go code does a task, or "".
	GoProgram func(*plan.Task) string
	// Untouched, if set, spares Check a look at a task's sources: it reports that they have been watched since that execution saw them.
	Untouched func(task string, execution record.Hash) bool
	// ReadOnly creates no file.
	ReadOnly bool
}

// Checker compares the tasks of one plan with their successes. It is safe for concurrent use.
type Checker struct {
	Config
	tree     *tree
	records  *records
	rewrites *rewrites
	quiet    quiet
	taint    taint
	preload  sync.WaitGroup
	// Cache is nil for a plan that uses none, and is set before the first job. CacheDir is its folder.
	// Transfers says that this is a cluster's worker, and has a shared cache.
	Cache     cache.Store
	CacheDir  string
	Transfers bool
	held      heldResults
	fetching  sync.Mutex
	// guesses is nil outside a dry run.
	guesses *guesses

	// trackedChange and redone are as given to Distrust.
	trackedChange string
	redone        map[string]string

	variables map[string]string
	// setTargets are those of targetVariables that are set.
	setTargets []string
	home       string
	salt       func() []byte
	// namedSources holds the paths that the sources of Tasks spell out.
	namedSources func() map[string]bool
}

// Verdict says that a task is up to date and what its output was, or why it must run.
type Verdict struct {
	Fresh     bool
	Reason    string
	Output    string
	HasOutput bool
	// Record is the success that makes it up to date.
	Record *record.Success
	// inputs spares Lookup a second look at those of a task that may be cached.
	inputs *state
}

// New returns a Checker. It reads nothing until it is asked.
func New(cfg Config) *Checker {
	c := &Checker{Config: cfg, records: newRecords(cfg.DB, cfg.Scope), variables: make(map[string]string, len(cfg.Environ))}
	c.tree = newTree(filepath.ToSlash(cfg.Dir), filepath.ToSlash(cfg.Store.Dir))
	c.rewrites = newRewrites(c.tree, c.writtenWords)
	c.salt = sync.OnceValue(func() []byte { return cfg.Store.Salt(!cfg.ReadOnly) })
	c.namedSources = sync.OnceValue(c.findNamedSources)
	for _, entry := range cfg.Environ {
		name, value, _ := strings.Cut(entry, "=")
		c.variables[name] = value
	}
	c.home = c.variables["HOME"]
	c.setTargets = slices.DeleteFunc(slices.Clone(targetVariables), func(name string) bool { _, set := c.variables[name]; return !set })
	return c
}

// Preload is for a run whose tasks all run in this process. It starts to read the records in the background, so that
// the first Check need not wait for them; and until Disturb, what a task generates is looked at once for all that need it.
func (c *Checker) Preload() {
	c.quiet.begin()
	c.preload.Go(c.records.preload)
}

// Disturb is called before anything runs that could change a file.
func (c *Checker) Disturb() { c.quiet.end() }

// WhyUntracked says why a task runs that is a service, or has no "sources".
func WhyUntracked(t *plan.Task) string {
	if t.Service {
		return "it is a service"
	}
	return "it has no sources"
}

// neverFresh says why a task cannot be up to date, or "".
func neverFresh(job *scheduler.Job) string {
	switch t := job.Task; {
	case t.Service, len(t.Sources) == 0:
		return WhyUntracked(t)
	case t.Cleanup != "":
		return "it has a cleanup"
	case t.Secret:
		return "its output is secret"
	}
	return job.Volatile
}

// Check says whether a task may be skipped. The only error is a malformed glob: a file that cannot be read is a reason to run.
func (c *Checker) Check(job *scheduler.Job) (Verdict, error) {
	if reason := neverFresh(job); reason != "" {
		return Verdict{Reason: reason}, nil
	}
	id := job.Task.ID
	g, err := c.globsOf(job.Task)
	if err != nil {
		return Verdict{}, err
	}
	var age time.Duration
	if !job.Locked && c.quiet.lasts() { // this run has started nothing, and has waited for no other
		age = time.Millisecond
	}
	text, ran := c.records.within(age, id)
	last, known := decodeStored(text)
	switch {
	case !ran:
		return Verdict{Reason: "never ran here"}, nil
	case !known:
		return Verdict{Reason: "its last run did not succeed, or was undone"}, nil
	}
	g.untouched = c.Untouched != nil && c.Untouched(id, last.Execution)
	v := comparison{Checker: c, job: job, last: last.state}
	switch reason := v.compare(g); {
	case reason != "" && job.Cache != nil && !v.guessing():
		v.now.outputs = nil
		return Verdict{Reason: reason, inputs: new(v.now)}, nil
	case reason != "":
		return Verdict{Reason: reason}, nil
	case job.Keep && !last.hasOutput:
		return Verdict{Reason: "its output was not kept"}, nil
	}
	verdict := Verdict{Fresh: true, Output: last.output, HasOutput: last.hasOutput, Record: new(last.Success)}
	verdict.Record.Portable = c.portableHash(job, g, &last.state, last.Output)
	switch {
	case v.assumed != "":
		verdict.Reason = "if " + v.assumed + " changes its result"
	case job.Unfilled:
		verdict.Reason = "unless the outputs that it reads come out as before"
	default:
		c.quiet.remember(id, sighting{v.now.outputs, c.namesExactly(g.generates, v.now.outputs)})
		if !last.sameStamps(&v.now) {
			last.sources, last.produced, last.outputs = v.now.sources, v.now.produced, v.now.outputs
			c.records.refresh(id, text, last.encode())
		}
		c.relyOn(id, g, &last.state)
	}
	return verdict, nil
}

// Recheck says why the record of a task, from an earlier part of its run, no longer holds, or "".
func (c *Checker) Recheck(job *scheduler.Job) (reason string) {
	id, success := job.Task.ID, job.Record
	last, known := decodeState(success.Detail)
	// History holds only successes, and not skips or failures.
	if neverFresh(job) == "" && success.Execution != 0 && !success.Failed || !known {
		text, ran := c.records.get(id)
		latest, succeeded := decodeStored(text)
		switch {
		case succeeded && latest.Execution == success.Execution:
			last = latest.state
		case known && text == begun(success.Execution): // the run died before it saved the record
			defer func() {
				if reason == "" {
					c.Save(job.Task, success, job.Output)
				}
			}()
		case known && !ran:
		case succeeded:
			return "another run has done it since"
		default:
			return "its result has since been undone, overwritten or found wanting"
		}
	}
	g, err := c.globsOf(job.Task)
	if err != nil && !job.Unfilled {
		return err.Error()
	}
	v := comparison{Checker: c, job: job, resuming: true, last: last}
	reason = cmp.Or(v.compare(g), c.rewrites.lost(id, c.guesses), c.redone[id])
	if t := job.Task; len(t.Sources) == 0 && (!t.Group || t.When != "" || t.Check != nil) {
		reason = cmp.Or(reason, job.Suspect, c.trackedChange)
	}
	if reason == "" {
		c.relyOn(id, g, &last)
	}
	return reason
}

// relyOn notes a success that the rest of the run builds on.
func (c *Checker) relyOn(id string, g globs, s *state) {
	c.rewrites.watch(id, g, s)
	c.taint.learn(s)
}

// Distrust gives Recheck what it cannot see: why no task without sources still holds, if none does; and why certain tasks do not.
func (c *Checker) Distrust(trackedChange string, byTask map[string]string) {
	c.trackedChange, c.redone = trackedChange, byTask
}

// Describe returns the record of a task that has only been asked its "when" or its question.
func (c *Checker) Describe(job *scheduler.Job) *record.Success {
	g, _ := c.globsOf(job.Task) // an attempt reports a bad glob
	now := c.observe(job, g, &state{})
	return &record.Success{Fingerprint: now.fingerprint(), Detail: string(now.encode(nil))}
}

// Forget drops the records of tasks and of their parts, as when they are undone.
func (c *Checker) Forget(ids ...string) error {
	c.reject(ids)
	return c.records.forget(ids)
}

// Flush saves the records that are waiting, so that other runs see them.
func (c *Checker) Flush() { c.records.flush() }

// Close is Flush, once nothing else will be asked. It comes before the Close of the DB.
func (c *Checker) Close() {
	c.preload.Wait()
	c.Flush()
}
