package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"example.com/dagrun/internal/filediff"
	"example.com/dagrun/internal/journal"
	"example.com/dagrun/internal/option"
	"example.com/dagrun/internal/policy"
	"example.com/dagrun/internal/redact"
	"example.com/dagrun/internal/repair"
	"example.com/dagrun/internal/worktree"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// Apply is dagrun.Apply. show, if set, is given each proposal that is not put to Options.Approve.
func Apply(ctx context.Context, which Which, opts Options, show func(scheduler.Question)) (applied []*plan.Patch, runID string, err error) {
	if err := opts.refuse("Apply", targetOptions, resumeOptions, pastOptions, runOptions); err != nil {
		return nil, "", err
	}
	s := newSession(opts, opts.Dir, "")
	defer s.close(&err)
	past, err := s.reopen(ctx, which, false)
	if err != nil {
		return nil, "", err
	}
	proposals, err := pendingIn(past.run)
	if err != nil {
		return nil, s.id, err
	}
	s.openChecker(past.plan, past.start.Params)
	for _, proposal := range proposals {
		patch := redact.RewritePatch(past.restore, proposal.Patch)
		if slices.ContainsFunc(applied, func(other *plan.Patch) bool { return isSameDiff(patch, other) }) {
			continue // tasks that failed from one cause
		}
		if err := filediff.Check(repair.RootOf(s.dir, patch), patch.Files); err != nil {
			return applied, s.id, usage("the repair of %q was not applied, because the files have moved on (%v); resume with %s to get a new one", patch.Task, err, option.Replan)
		}
		if err := s.approveProposal(ctx, past, patch, show); err != nil {
			return applied, s.id, err
		}
		if s.DryRun {
			continue
		}
		if err := s.carryOut(patch, proposal.OnlyText()); err != nil {
			return applied, s.id, err
		}
		applied = append(applied, patch)
	}
	return applied, s.id, nil
}

func pendingIn(run *journal.Run) ([]journal.Proposal, error) {
	if proposals := run.Pending(); len(proposals) > 0 {
		return proposals, nil
	}
	return nil, usage("run %s has no repair that waits to be applied; a run with %s saves one when it needs a yes", journal.Short(run.ID), option.Replan)
}

func isSameDiff(a, b *plan.Patch) bool {
	return len(a.Tasks)+len(a.Amend)+len(a.Causes) == 0 &&
		slices.EqualFunc(a.Files, b.Files, func(x, y filediff.Change) bool { return x.Path == y.Path && x.After == y.After })
}

// approveProposal gets the yes for a saved proposal. Options.Yes is one, except for protected files.
func (s *session) approveProposal(ctx context.Context, past *past, patch *plan.Patch, show func(scheduler.Question)) error {
	changes := slices.Concat(patch.Files, patch.Expected)
	q := scheduler.Question{Task: patch.Task, Patch: patch, Reasons: policy.DescribeChanges(policy.Unapproved(changes, true))}
	q.Before = past.run.Touched(patch)
	q = redact.Question(&s.masker, q)
	protected := filediff.Paths(changes, filediff.Protected)
	covered := s.DryRun || s.Yes && protected == nil
	if !covered && s.Approve != nil {
		if yes, err := s.Approve(ctx, q); !yes || err != nil {
			return &UsageError{cmp.Or(err, errors.New("the repair was declined, and nothing was changed"))}
		}
		return nil
	}
	if show != nil {
		show(q)
	}
	switch {
	case covered:
		return nil
	case protected != nil:
		return usage("the repair changes protected files (%s), which %s never covers; apply it where a person can be asked", strings.Join(protected, ", "), option.Yes)
	}
	return usage("nobody is here to approve the repair; pass %s to apply it", option.Yes)
}

// carryOut writes a proposal's diff, and adds its patch to the run for a resume to go on with.
func (s *session) carryOut(patch *plan.Patch, onlyText bool) error {
	policy.Grant(patch, true)
	s.emit(scheduler.Event{Type: scheduler.RepairChanged, Task: patch.Task, Patch: patch})
	err := s.journal.Sync()
	if err == nil {
		err = repair.Write(s.dir, patch, s.fresh)
	}
	if err != nil {
		s.emit(scheduler.Event{Type: scheduler.RepairReverted, Task: patch.Task, Patch: &plan.Patch{ID: patch.ID, Task: patch.Task}, Reason: "it could not be applied"})
		s.emit(scheduler.Event{Type: scheduler.RepairProposed, Task: patch.Task, Patch: patch, Reason: err.Error()})
		return fmt.Errorf("the repair was not applied: %w", err)
	}
	if !onlyText {
		s.emit(scheduler.Event{Type: scheduler.PlanRevised, Task: patch.Task, Patch: patch})
	}
	return nil
}

// ProposedDiff returns the diffs of a run's saved proposals, as "git apply" takes them.
func ProposedDiff(ctx context.Context, which Which, opts Options) (diff string, err error) {
	opts.DryRun = true
	s := newSession(opts, opts.Dir, "")
	defer s.close(&err)
	past, err := s.reopen(ctx, which, false)
	if err != nil {
		return "", err
	}
	proposals, err := pendingIn(past.run)
	for _, proposal := range proposals {
		root, prefix := repair.RootOf(s.dir, proposal.Patch), ""
		if top, _ := worktree.Find(root); top != "" && top != root {
			rel, _ := filepath.Rel(top, root)
			prefix = filepath.ToSlash(rel) + "/"
		}
		text, err := filediff.ForGit(root, prefix, proposal.Patch.Files)
		if err != nil {
			return "", &UsageError{err}
		}
		if !strings.Contains(diff, text) {
			diff += text
		}
	}
	return diff, err
}
