package fresh

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/dagrun/internal/record"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// Pending is a task whose action has begun.
type Pending struct {
	checker *Checker
	job     *scheduler.Job
	globs   globs
	before  state
	began   time.Time
	// Notices are what Clear and Commit have found that a person should know.
	Notices []string

	// These are for the cache. last is the task's previous success, and after this one. territory is nil unless
	// Clear has emptied it, all but left. unstorable says why the result is not stored after all.
	last, after state
	territory   *territory
	left        map[string]leftover
	unstorable  error
	release     func()
	// occupied is the territory even if it could not be emptied, and found what stood in it as the action began.
	// packed says that a result lists what the action wrote there.
	occupied *territory
	found    survey
	packed   bool
}

// Begin is called just before a task's action. It removes the record of the last success,
// and notes the inputs as they are now. After an error the action must not start.
func (c *Checker) Begin(job *scheduler.Job) (*Pending, error) {
	c.Disturb()
	g, err := c.globsOf(job.Task)
	if err != nil {
		return nil, err
	}
	var last stored
	if len(g.sources) > 0 && job.Task.HasAction() {
		text, _ := c.records.get(job.Task.ID)
		var succeeded bool
		last, succeeded = decodeStored(text)
		if err := c.records.begin(job.Task.ID, begun(job.Execution), succeeded && hasUnseenEffect(job.Task)); err != nil {
			return nil, &StoreError{err}
		}
	}
	return &Pending{checker: c, job: job, globs: g, before: c.observe(job, g, &last.state), last: last.state, began: time.Now()}, nil
}

// hasUnseenEffect reports whether a task may leave something half done that its files would not show.
// If a power loss brought its old record back, it could pass for up to date.
func hasUnseenEffect(t *plan.Task) bool {
	return !t.Stateless && (len(t.Generates) == 0 || t.Once || t.Undo != "" || t.Confirm != "")
}

// StoreError is a failure to write to the state folder, which is no fault of a task.
type StoreError struct{ error }

// Unwrap returns the cause.
func (e *StoreError) Unwrap() error { return e.error }

// Failed returns the record of a failure: only what it began with.
func (p *Pending) Failed() *record.Success {
	failure := p.record(&p.before)
	failure.Failed = true
	return failure
}

func (p *Pending) record(s *state) *record.Success {
	success := &record.Success{Execution: p.job.Execution, Fingerprint: s.fingerprint(), Files: hashFiles(s.outputs), Detail: string(s.encode(nil))}
	if s.flaw != "" { // nothing may take its result for the same as any other
		success.Files += success.Execution
	}
	return success
}

// Commit returns the record of a success, and saves it within a second unless the job is Deferred. output is nil if it cannot be stored.
// printed is all that it printed, hashed. A success that cannot vouch for the next run is recorded as such.
func (p *Pending) Commit(output *string, printed record.Hash) *record.Success {
	c, t := p.checker, p.job.Task
	after := p.before
	if len(p.globs.sources) > 0 || slices.ContainsFunc(after.parts, func(p part) bool { return p.kind == programPart }) || strings.Contains(t.Run.Script, "/") || t.Check != nil {
		after = c.observe(p.job, p.globs, &p.before)
		p.noteChanges(&after)
	}
	var unmatched []string
	var err error
	if after.outputs, unmatched, err = c.outputs(p.globs); err != nil {
		after.flaw = cmp.Or(after.flaw, err.Error())
	}
	for _, text := range unmatched {
		after.flaw = cmp.Or(after.flaw, text+" was missing after its last run")
		p.Notices = append(p.Notices, fmt.Sprintf("it succeeded, but no file matches generates %q", text))
	}
	for _, g := range p.globs.sources {
		if g.isName() && !c.tree.exists(g.patterns[0].root, after.sources) {
			p.Notices = append(p.Notices, fmt.Sprintf("its sources name %q, which does not exist", g.text))
		}
	}
	c.traceSecrets(p.job, &after)
	p.noteKey(&after)
	success := p.record(&after)
	if t.Cutoff {
		success.Output = printed
		if output == nil && t.Secret {
			success.Output = c.salted(printed.String())
		}
	}
	success.Portable = c.portableHash(p.job, p.globs, &after, success.Output)
	c.rewrites.ran(t, p.globs, p.began)
	c.relyOn(t.ID, p.globs, &after)
	if neverFresh(p.job) == "" && t.HasAction() && !p.job.Deferred {
		c.save(t.ID, stored{Success: *success, state: after}, output)
	}
	return success
}

// noteChanges finds the inputs that changed while the action ran. Nobody knows which version it read,
// so putting the old one back must not count. A file that it generates is its result, and no such input.
func (p *Pending) noteChanges(after *state) {
	tree := p.checker.tree
	note := func(change string, doubt bool) {
		if after.flaw == "" || doubt && !after.doubt {
			after.flaw, after.doubt = change+" since its last run began", doubt
		}
	}
	if p.before.doubt {
		after.flaw, after.doubt = p.before.flaw, true
	}
	for change := range changes(p.before.sources, after.sources) {
		if !selects(p.globs.generates, tree.path(change.name)) {
			note(change.describe("was removed"), true)
		}
	}
	for change := range changes(p.before.produced, after.produced) {
		note(change.describe("was removed"), false) // a signature does this, and is whole when it ends
	}
	for _, was := range p.before.parts {
		if was.kind == programPart && !slices.Contains(after.parts, was) && !selects(p.globs.generates, tree.path(was.name)) {
			note(was.name+" changed", len(p.globs.sources) > 0)
		}
	}
}

// Save puts in history a success that was held back for a verdict, unless another run has begun the task since.
func (c *Checker) Save(t *plan.Task, success *record.Success, output *string) {
	c.judged(success)
	text, _ := c.records.get(t.ID)
	if last, ok := decodeStored(text); ok && last.Execution == success.Execution {
		last.Judged = success.Judged
		c.records.refresh(t.ID, text, last.encode())
	} else if s, ok := decodeState(success.Detail); ok && text == begun(success.Execution) && !t.Secret && t.Cleanup == "" {
		c.save(t.ID, stored{Success: *success, state: s}, output)
	}
}

func (c *Checker) save(id string, s stored, output *string) {
	if output != nil && !c.Masker.Contains(*output) {
		s.output, s.hasOutput = *output, true
	}
	c.records.commit(id, begun(s.Execution), s.encode())
}

// Guess starts a dry run, and returns the function that ends it. In between, Assume stands in for running a task.
func (c *Checker) Guess() (end func()) {
	c.guesses = &guesses{}
	return func() { c.guesses = nil }
}

// Assume returns the record that a task would have if it ran now and gave the result that it gave before.
// earlier is its record in this run, if it has one.
func (c *Checker) Assume(job *scheduler.Job, earlier *record.Success) *record.Success {
	g, _ := c.globsOf(job.Task) // the probe has reported a bad glob
	var last stored
	if len(g.sources) > 0 {
		text, _ := c.records.get(job.Task.ID)
		last, _ = decodeStored(text)
	}
	if earlier != nil && earlier.Detail != "" {
		last.Success = *earlier
		last.state, _ = decodeState(earlier.Detail)
	}
	success := &record.Success{Execution: job.Execution, Files: last.Files, Output: last.Output, Assumed: true}
	if len(g.sources)+len(g.generates) > 0 {
		v := comparison{Checker: c, job: job, last: last.state}
		v.compare(g)
		if last.Fingerprint == 0 {
			outputs, _, _ := c.outputs(g)
			success.Files = hashFiles(outputs)
		}
		v.now.outputs = last.outputs
		success.Fingerprint = v.now.fingerprint()
		if !job.Unfilled {
			success.Portable = c.portableHash(job, g, &v.now, last.Output)
		}
	}
	if job.Task.Service {
		described, _, _ := c.Service(job)
		success.Portable = cmp.Or(described, success).Portable
	}
	c.guesses.made = true
	if g.generates != nil {
		c.guesses.tasks, c.guesses.generates = append(c.guesses.tasks, job.Task.ID), append(c.guesses.generates, g.generates)
	}
	return success
}
