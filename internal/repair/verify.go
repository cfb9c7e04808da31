package repair

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"example.com/dagrun/internal/environ"
	"example.com/dagrun/internal/excerpt"
	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/filediff"
	"example.com/dagrun/internal/paths"
	"example.com/dagrun/internal/policy"
	"example.com/dagrun/internal/sandbox"
	"example.com/dagrun/plan"
)

// verdict is how a proposal did in a fresh copy. With neither untried nor failure, it passed.
type verdict struct {
	// untried says why nothing could be learnt. failure says what failed with the proposal applied, and printed is its output.
	untried, failure, printed string
	// leftOut are the invalid ancestors that could not be run.
	leftOut []string
	// byProducts are what the failing task changes by itself.
	byProducts []string
}

func (v verdict) mark(patch *plan.Patch) {
	patch.Verified, patch.Caveat = v.untried+v.failure == "", v.untried+v.failure
	if patch.Verified && v.leftOut != nil {
		patch.Caveat = "not tried with it: " + strings.Join(v.leftOut, ", ")
	}
}

func (v verdict) problems() []string {
	if v.failure == "" {
		return nil
	}
	return []string{v.failure + "\n" + v.printed}
}

// verifyDiff gives a patch the smallest diff that passes, or else the one that the model seems to intend.
func (in *Investigation) verifyDiff(ctx context.Context, patch *plan.Patch, w work) verdict {
	patch.Files = w.intended
	v := in.verify(ctx, patch)
	lean := slices.DeleteFunc(slices.Clone(w.intended), func(c filediff.Change) bool {
		return !in.written[c.Path] && slices.Contains(v.byProducts, c.Path)
	})
	var others [][]filediff.Change
	if len(lean) < len(w.intended) {
		others = append(others, lean)
	}
	if v.failure != "" && len(w.all) > len(w.intended) {
		others = append(others, w.all)
	}
	for _, files := range others {
		candidate := *patch
		if candidate.Files = files; !policy.ChangesProject(&candidate) {
			continue
		}
		if other := in.verify(ctx, &candidate); other.untried+other.failure == "" {
			patch.Files, v = files, other
			break
		}
	}
	v.mark(patch)
	return v
}

// verify reproduces the failure in a fresh copy, applies the proposal, and runs the ancestors that it makes invalid and then the task.
func (in *Investigation) verify(ctx context.Context, patch *plan.Patch) (v verdict) {
	if _, err := sandbox.Available(); err != nil {
		return verdict{untried: err.Error()}
	}
	if why := in.whyNotTried(in.failed, patch); why != "" {
		return verdict{untried: fmt.Sprintf("task %q %s, so it is never tried in a copy", in.failed.Task.ID, why)}
	}
	var ancestors []*plan.Task
	var leftOut []string
	for _, e := range policy.Stale(in.incident.Ended, patch, func(t *plan.Task) bool { return in.Reads(t, patch) }) {
		if e.Ancestor && in.whyNotTried(e, patch) == "" && e.Task.Cleanup == "" {
			ancestors = append(ancestors, e.Task)
		} else if e.Ancestor {
			leftOut = append(leftOut, e.Task.ID)
		}
	}
	for {
		var failed int
		v, failed = in.trial(ctx, patch, ancestors)
		// One that cannot pass in the sandbox at all, as one that fetches packages, says nothing of the proposal.
		if failed < 0 || in.passesUnchanged(ctx, ancestors[failed]) {
			break
		}
		leftOut, ancestors = append(leftOut, ancestors[failed].ID), slices.Delete(ancestors, failed, failed+1)
	}
	needed := func(id string) bool {
		return slices.Contains(patch.Causes, id) || slices.ContainsFunc(patch.Amend, func(a plan.Amendment) bool { return a.Task == id })
	}
	if i := slices.IndexFunc(leftOut, needed); i >= 0 {
		v.untried, v.failure = fmt.Sprintf("task %q cannot be tried in a copy", leftOut[i]), ""
	}
	v.leftOut = leftOut
	return v
}

// trial is one try in one copy. It returns the place of the ancestor that failed, or a negative number.
func (in *Investigation) trial(ctx context.Context, patch *plan.Patch, ancestors []*plan.Task) (v verdict, failedAncestor int) {
	where, err := in.freshCopy(ctx)
	if err != nil {
		return verdict{untried: err.Error()}, -1
	}
	defer where.Close()
	printed, err := in.runIn(ctx, where, in.failed.Task)
	switch {
	case (err == nil || !in.isSameFailure(err, printed)) && !in.rebuilds && len(in.undeclared()) > 0:
		in.rebuilds = true
		return in.trial(ctx, patch, ancestors)
	case err == nil:
		return verdict{untried: "the failure did not happen in a copy of the project"}, -1
	case errors.Is(err, sandbox.ErrTimeout), errors.Is(err, sandbox.ErrUnavailable), ctx.Err() != nil:
		return verdict{untried: "the task could not be run in a copy: " + err.Error()}, -1
	case !in.isSameFailure(err, printed):
		v.untried = "the task fails in another way in the sandbox: " + inOneLine(err, printed)
	}
	made, _ := where.Changes(ctx) // with none known, the diff keeps them
	for _, c := range made {
		v.byProducts = append(v.byProducts, c.Path)
	}
	if err := filediff.Transfer(in.layout().root, where.Root, patch.Files); err != nil {
		return verdict{untried: err.Error()}, -1
	}
	var steps []*plan.Task
	for i := range patch.Tasks {
		steps = append(steps, in.script(&patch.Tasks[i], in.dirOf(in.failed.Task)))
	}
	for i, t := range slices.Concat(steps, ancestors, []*plan.Task{in.failed.Task}) {
		if i >= len(steps) {
			t = policy.Amended(patch, t)
		}
		if v.printed, err = in.runIn(ctx, where, t); err == nil {
			continue
		}
		if failedAncestor = i - len(steps); failedAncestor >= len(ancestors) {
			failedAncestor = -1
		}
		if v.untried == "" || failedAncestor >= 0 {
			v.untried, v.failure = "", fmt.Sprintf("with the repair applied to a fresh copy, task %q failed: %s", t.ID, inOneLine(err, v.printed))
		}
		return v, failedAncestor
	}
	return v, -1
}

// undeclared returns the ancestors that can be tried, and may have made files that a copy lacks, as they have no "generates".
func (in *Investigation) undeclared() (tasks []*plan.Task) {
	for _, e := range in.incident.Ended {
		if t := e.Task; e.Ancestor && e.Worked && len(t.Generates) == 0 && !t.Stateless && t.Cleanup == "" && in.whyNotTried(e, &plan.Patch{}) == "" {
			tasks = append(tasks, t)
		}
	}
	return tasks
}

// freshCopy returns the project as the failed task found it, as far as that can be had.
func (in *Investigation) freshCopy(ctx context.Context) (*sandbox.Copy, error) {
	where, err := in.newCopy(ctx)
	if err == nil && in.rebuilds {
		for _, t := range in.undeclared() {
			_, _ = in.runIn(ctx, where, t) // whether the failure then happens is what counts
		}
	}
	return where, err
}

func (in *Investigation) passesUnchanged(ctx context.Context, t *plan.Task) bool {
	where, err := in.freshCopy(ctx)
	if err != nil {
		return true
	}
	defer where.Close()
	_, err = in.runIn(ctx, where, t)
	return err == nil
}

// whyNotTried says what keeps a task out of the sandbox, or "".
func (in *Investigation) whyNotTried(e policy.Ended, patch *plan.Patch) string {
	t := policy.Amended(patch, e.Task)
	isSecret := func(name string) bool {
		value, own := t.Env[name]
		if !own {
			value = environ.Get(in.Environ, name)
		}
		return slices.Contains(in.Plan.Secrets, name) || in.Masker.Contains(value) || !own && in.FromDotenv(name)
	}
	switch {
	case t.Once:
		return `is "once"`
	case t.Confirm+t.Undo != "" || e.Gated:
		return `has a "confirm" or an "undo"`
	case t.Secret || e.Secret || len(t.Secrets)+len(t.Dotenv) > 0 || slices.ContainsFunc(in.Fresh.Uses(t, t.Run).Variables, isSecret):
		return "has secrets"
	case t.Service:
		return "is a service"
	case e.Service != "":
		return fmt.Sprintf("needs the service %q, which the sandbox cannot reach", e.Service)
	case t.Interactive:
		return `is "interactive"`
	case plan.IsCall(t.When) || plan.IsCall(fields.CheckOf(t)):
		return "calls a tool, which no sandbox confines"
	case t.HasAction() && t.Run.IsZero():
		return "runs no command of its own"
	case hasRefs(t), !paths.Within(in.layout().root, in.dirOf(t)):
		return "needs a value or a folder that a copy lacks"
	}
	return ""
}

// incidental matches what differs between two runs of one failure: folders, times and addresses.
var incidental = regexp.MustCompile(`\S*/|[0-9a-f]*\d[0-9a-f.]*|\s+`)

// isSameFailure compares a failure in the sandbox with the real one, by how it ended and by its error lines.
// A quiet one may gain a line there, from a tool that cannot write its cache.
func (in *Investigation) isSameFailure(err error, printed string) bool {
	errorLines := func(text string) (lines []string) {
		for line := range strings.Lines(text) {
			if excerpt.IsError(line) {
				lines = append(lines, incidental.ReplaceAllString(line, ""))
			}
		}
		return lines
	}
	actual, tried := errorLines(in.incident.Tail), errorLines(printed)
	shared := slices.ContainsFunc(tried, func(line string) bool { return slices.Contains(actual, line) })
	return in.Masker.Mask(err.Error()) == in.incident.Error && (shared || len(actual) == 0 && len(tried) <= 1)
}

// inOneLine gives an error with the first error line, or else the last line, of what was printed.
func inOneLine(err error, printed string) string {
	lines := strings.Split(strings.TrimSpace(printed), "\n")
	line := lines[len(lines)-1]
	if i := slices.IndexFunc(lines, excerpt.IsError); i >= 0 {
		line = lines[i]
	}
	if line == "" {
		return err.Error()
	}
	return fmt.Sprintf("%v (%.200s)", err, strings.TrimSpace(line))
}
