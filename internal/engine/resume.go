package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"example.com/dagrun/internal/journal"
	"example.com/dagrun/internal/maputil"
	"example.com/dagrun/internal/option"
	"example.com/dagrun/internal/resume"
	"example.com/dagrun/internal/toolbox"
	"example.com/dagrun/internal/worktree"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
	"example.com/dagrun/validate"
)

// Resume is dagrun.Resume.
func Resume(ctx context.Context, which Which, opts Options) (_ *Result, err error) {
	if err := opts.refuse("Resume", targetOptions); err != nil {
		return nil, err
	}
	if opts.Redo && opts.Keep {
		return nil, usage("%s and %s contradict each other; give one", option.Redo, option.Keep)
	}
	s := newSession(opts, opts.Dir, "")
	defer s.close(&err)
	past, err := s.reopen(ctx, which, true)
	if err != nil {
		return nil, err
	}
	run := past.run
	switch {
	case run.Undo != nil && run.Undo.Status != plan.Completed && past.plan.Extra[ProgramMark] != nil:
		return nil, usage("run %s is partly undone, and cannot go forwards again; have its program undo it again", journal.Short(s.id))
	case run.Undo != nil && run.Undo.Status != plan.Completed:
		return nil, usage(`run %[1]s is partly undone, and cannot go forwards again; "dagrun undo %[1]s" finishes the undo`, journal.Short(s.id))
	case run.Undo != nil:
		return nil, usage("run %s has been undone, and cannot go forwards again; start a new one", journal.Short(s.id))
	case run.Status == plan.Completed && len(opts.Rerun) == 0:
		return nil, s.nothingToResume(which)
	}
	if err := cmp.Or(s.checkProgram(past), s.checkUnapproved(run)); err != nil {
		return nil, err
	}
	redone, err := s.checkNewer(run, false)
	if err != nil {
		return nil, err
	}
	p, digest, err := past.planToResume(&opts)
	if err != nil {
		return nil, err
	}
	r := &resumption{session: s, past: past, plan: p, redone: redone, whole: map[string]string{}}
	result, err := r.survey()
	if err != nil {
		return result, err
	}
	if err := r.checkValues(); err != nil {
		return nil, err
	}
	if s.DryRun {
		for _, id := range r.unjudged() {
			reason := fmt.Sprintf(`its "expect" has not been judged; needs %s or %s`, option.Monitor, option.Keep)
			result.Forecast = append(result.Forecast, Forecast{Task: id, Reason: reason})
		}
		return result, nil
	}
	if err := r.decide(ctx); err != nil {
		return nil, err
	}
	for _, id := range s.SkipCleanup {
		if !s.waiveCleanups(run, id) {
			return nil, usage("task %q has no cleanup due; leave out %s", id, option.SkipCleanup.With(id))
		}
	}
	s.noteOverridden(r.report.Plan, r.config.Params)
	return s.execute(ctx, r.report, r.config, func(start *scheduler.Start) {
		start.Resumed, start.Kept, start.Redo = true, r.state.Kept, r.state.Redo
		start.Digest, start.Files = digest.whole, digest.files
		s.skipped = r.state.Skip
	})
}

// resumption works out, before anything starts, which of a run's ends still hold.
type resumption struct {
	*session
	past *past
	plan *plan.Plan
	// redone gives the newer run that has done a task since with other inputs. whole is why a replaced task gets another turn.
	redone, whole map[string]string

	state  *resume.State
	report *validate.Report
	config scheduler.Config
	found  *dryRun
}

// survey does a dry run of the resume. Where that shows a patch to rest on what has changed, it takes the patch back and looks again.
func (r *resumption) survey() (result *Result, err error) {
	for {
		if r.state, err = resume.Plan(r.past.run, r.plan, r.Rerun, r.Skip, r.whole); err != nil {
			return nil, &UsageError{err}
		}
		r.report, r.config = r.validate(r.plan), r.past.config(r.session)
		r.config.Prior, r.config.Include = r.state.Prior, r.state.Include
		r.config.KeepOutputs = r.config.KeepOutputs || r.plan.Extra[goalMark] != nil
		r.found = r.newDryRun(r.state.Prior)
		cfg := r.config
		cfg.DryRun, cfg.Tools, cfg.HoldsSecret = true, toolbox.Describe(r.report.Plan, r.Tools), r.masker.Contains
		core, err := scheduler.NewCore(r.report, cfg, r.found.event)
		if err != nil {
			return nil, err
		}
		r.openChecker(r.report.Plan, core.Params())
		if r.DryRun {
			if err := r.openCache(core, r.report.Plan); err != nil {
				return nil, err
			}
		}
		r.recall(core)
		if result, err = r.found.run(core, r.report.Plan); err != nil {
			return nil, err
		}
		if r.restartsService() {
			continue
		}
		next := resume.Unpatch(r.past.run, r.plan, r.found.Findings, r.past.original, r.whole)
		if next == r.plan {
			return result, nil
		}
		r.plan = next
	}
}

// restartsService notes the services that the resume turns out to need, and reports whether any is new.
// What was built on such a service was checked before that was known, and must be looked at again.
func (r *resumption) restartsService() (found bool) {
	for id, reason := range r.found.Invalid {
		if t := r.past.run.Task(id); t != nil && t.Def.Service && t.Def.HasAction() && r.whole[id] == "" {
			r.whole[id], found = reason, true
		}
	}
	return found
}

// recall tells the checker what has happened since the run's tasks ended.
func (r *resumption) recall(core *scheduler.Core) {
	run := r.past.run
	r.fresh.Remember(run.Rewritten)
	named, anyDone := map[string]bool{}, false
	for _, t := range run.Tasks {
		var began time.Time
		if run.Stopped == nil && t.Status == plan.Completed && !t.Cached && len(t.Attempts) > 0 {
			began = t.Attempts[len(t.Attempts)-1].Start
		}
		if t.Status.Done() {
			r.fresh.RememberEnd(t.Def, began, t.Ended)
			anyDone = true
		}
	}
	if top, _ := worktree.Find(r.dir); top == "" || !anyDone {
		r.fresh.Distrust("", r.redone)
		return
	}
	// Mending a plan, or a script that only unfinished tasks name, is what comes before a resume.
	for _, file := range slices.Concat([]string{r.file, r.toolsFile}, r.past.files()) {
		named[file] = true
	}
	for t := range core.Pending {
		t.Walk(func(t *plan.Task) { r.fresh.EachScript(t, func(path string) { named[path] = true }) })
	}
	r.fresh.Distrust(r.fresh.TrackedChange(run.Stopped, run.Last, named), r.redone)
}

// unjudged returns the tasks whose verdict is due, where the options do not say what to do about that.
func (r *resumption) unjudged() []string {
	return slices.DeleteFunc(maputil.SortedKeys(r.state.Unjudged), func(id string) bool {
		_, again := r.found.Invalid[id]
		return again || r.Monitor || r.Keep
	})
}

// decide gets a person's choice where one is needed, and marks what the resume does again.
func (r *resumption) decide(ctx context.Context) error {
	if ids := r.unjudged(); len(ids) > 0 {
		return usage(`task %q has an "expect" that has not been judged; resume with %s to ask for the verdict, or with %s to go on without one`,
			ids[0], option.Monitor, option.Keep)
	}
	if r.found.choices != nil {
		if _, err := r.ask(ctx, scheduler.Question{Stale: r.found.choices}); err != nil {
			return &UsageError{err}
		}
	}
	for id, prior := range r.state.Prior {
		switch reason, invalid := r.found.Invalid[id]; {
		case invalid:
			prior.Again, prior.Reason = true, reason
			r.state.Redo = append(r.state.Redo, id)
		case prior.Trust == scheduler.Unchecked && r.found.checked[id]:
			prior.Trust = scheduler.Checked
		default:
			continue
		}
		r.state.Prior[id] = prior
	}
	slices.Sort(r.state.Redo)
	for _, id := range r.state.Redo {
		if reason := r.found.Invalid[id]; reason != "" {
			r.noticeOf(id, "done again, because "+reason)
		}
	}
	for _, e := range r.found.kept {
		r.noticeOf(e.Task, e.Text)
		if prior, known := r.state.Prior[e.Task]; known && r.found.checked[e.Task] { // the choice is made, and has been told
			prior.Trust = scheduler.Final
			r.state.Prior[e.Task] = prior
		}
	}
	return nil
}
