package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"example.com/dagrun"
	"example.com/dagrun/internal/modeltest"
	"example.com/dagrun/internal/must"
	"example.com/dagrun/internal/policy"
	"example.com/dagrun/internal/sandbox"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
	"example.com/dagrun/tool"
)

// newFees is a project whose "lint" fails until fee.txt loses its last line. Its tasks note in an ignored file that they ran.
func newFees(t *testing.T, replies ...string) *modelRig {
	if _, err := sandbox.Available(); err != nil {
		t.Skip(err)
	}
	t.Parallel()
	r := newModelRig(t, replies...)
	r.write("fee.txt", "rate 10\nunreachable\n")
	r.write(".gitignore", "ran\nheld\n")
	return r
}

const fees = `
tasks:
  - {id: test, sources: [fee.txt], run: echo test >>ran; grep -q 'rate 10' fee.txt}
  - id: lint   # the gate
    dependencies: [test]
    run: |
      echo lint >>ran
      if grep -n unreachable fee.txt; then echo "fee.txt:2: error: dead line"; exit 1; fi
  - {id: deploy, dependencies: [lint], run: echo deploy >>ran}
`

func (r *modelRig) commit(yaml string) *modelRig {
	r.Helper()
	r.write("plan.yaml", yaml)
	git := exec.CommandContext(r.Context(), "sh", "-c", "git init -q . && git add -A && git -c user.name=t -c user.email=t@example.com commit -qm start")
	git.Dir = r.Dir
	if out, err := git.CombinedOutput(); err != nil {
		r.Skipf("git: %v %s", err, out)
	}
	return r
}

func (r *modelRig) wantFile(name, want string) {
	r.Helper()
	if got := strings.Join(strings.Fields(r.read(name)), " "); got != want {
		r.Errorf("%s holds %q, want %q", name, got, want)
	}
}

func (r *modelRig) apply() error {
	_, err := dagrun.Apply(r.Context(), "", r.Options)
	return err
}

func edit(path, old, text string) modeltest.Reply {
	return modeltest.Calls(modeltest.Call{Name: "edit_file", Args: fmt.Sprintf(`{"path": %q, "old_text": %q, "new_text": %q}`, path, old, text)})
}

func amendReply(task, run string) string {
	return fmt.Sprintf(`{"reason": "The command is wrong.", "decision": "amend", "amend": [{"task": %q, "run": %q, "env": []}]}`, task, run)
}

var dropDeadLine = repairReply("fix", scriptTask("x", "sed -i 2d fee.txt"))

func TestAProposalIsVerifiedSavedAppliedAndUndone(t *testing.T) {
	r := newFees(t).commit(fees)
	r.gives(modeltest.Calls(modeltest.Call{Name: "run", Args: `{"script": "wc -l <fee.txt; echo junk >>ran"}`}), edit("fee.txt", "unreachable\n", ""))
	r.says(repairReply("fix"))
	proposal := r.replan(fees).fails().Proposals[0]
	r.holds("the request", r.asked(modeltest.Repair), "dead line", "rate 10", "grep -q", "[exit status 0]", ".gitignore")
	must.Equal(t, fmt.Sprint(proposal.Verified, proposal.Repeats, len(proposal.Files)), "true [test] 1")
	r.holds("the diff", proposal.Files[0].Diff, "-unreachable")
	r.wantFile("fee.txt", "rate 10 unreachable")
	r.wantFile("ran", "test lint")

	r.Replan = false
	must.Contain(t, r.apply(), "Options.Yes")
	r.Yes = true
	r.write("fee.txt", "rate 10\nmine\nunreachable\n")
	must.Contain(t, r.apply(), "moved on")
	r.write("fee.txt", "rate 10\nunreachable\n")
	must.Equal(t, r.apply(), nil)
	must.Contain(t, r.apply(), "no repair that waits")
	r.resume().succeeds()
	r.wantFile("ran", "test lint test lint deploy")

	r.outcome(dagrun.Undo(t.Context(), "", r.Options)).succeeds()
	r.wantFile("fee.txt", "rate 10 unreachable")
}

func TestAYesAppliesTheDiffAndRepeatsWhatItNamed(t *testing.T) {
	yaml := strings.Replace(fees, "sources: [fee.txt], ", "", 1)
	r := newFees(t, dropDeadLine).commit(yaml)
	questions := r.answersApprovals(true)
	r.replan(yaml).succeeds()
	q := (*questions)[0]
	must.Equal(t, fmt.Sprint(len(*questions), q.Patch.Repeats, len(q.Patch.Tasks), q.Patch.Verified), "1 [test] 0 true")
	r.wantFile("ran", "test lint test lint deploy")

	r.Replan, r.Yes = false, true
	r.write("fee.txt", "rate 12\n")
	r.outcome(dagrun.Undo(t.Context(), "", r.Options)).succeeds()
	r.wantFile("fee.txt", "rate 12")
	r.holds("the event", r.seen(scheduler.RepairReverted)[0].Error, "left alone", "fee.txt")
}

func TestUnattendedATaskWithoutSourcesIsAPersonsToRepeat(t *testing.T) {
	yaml := "editable: [fee.txt]" + strings.Replace(fees, "sources: [fee.txt], ", "", 1)
	r := newFees(t, dropDeadLine) // outside git, where only the journal knows of the change
	r.write("plan.yaml", yaml)
	r.replan(strings.ReplaceAll(yaml, ">>ran", ">>../ran || true")).fails("a repair changed fee.txt", "Options.Redo").leaves("deploy=blocked")
	r.holds("the refusal", fmt.Sprint(r.resume().err), "a repair changed fee.txt")
	r.Redo = true
	r.resume().succeeds()
	r.wantFile("../ran", "test lint test lint deploy")
}

func TestADiffThatBreaksAnAncestorGoesBackToTheModel(t *testing.T) {
	r := newFees(t, repairReply("fix", scriptTask("x", "echo 'rate 99' >fee.txt")), repairReply("fix", scriptTask("x", "echo 'rate 10' >fee.txt")))
	r.AllowEdit = []string{"*.txt"}
	result := r.commit(fees).replan(fees).succeeds()
	r.holds("the second request", r.asked(modeltest.Repair), `task "test" failed`)
	must.Equal(t, len(result.Repairs), 1)
	r.wantFile("ran", "test lint test lint deploy")
}

func TestADiffThatDoesNotHelpIsTakenBackAndNotLearnt(t *testing.T) {
	// A task with an undo is never tried in the copy, so only the real run can tell.
	yaml := strings.Replace(fees, "dependencies: [test]\n", "dependencies: [test]\n    undo: 'true'\n", 1)
	r := newFees(t, repairReply("fix", scriptTask("x", "echo more >>fee.txt; mkdir new; touch new/f")), repairReply("abort"))
	r.AllowEdit = []string{"."}
	result := r.commit(yaml).replan(yaml).fails()
	r.holds("the caveat", result.Repairs[0].Caveat, `"undo"`)
	r.wantFile("fee.txt", "rate 10 unreachable")
	_, err := os.Stat(filepath.Join(r.Dir, "new"))
	must.Equal(t, os.IsNotExist(err), true)
	must.Equal(t, dagrun.ReadStats(r.Options).RepairsHelped, 0)
}

func TestADiffThatBreaksAnotherBranchIsTakenBack(t *testing.T) {
	yaml := fees + "  - {id: docs, sources: [fee.txt], run: grep -q unreachable fee.txt}\n"
	r := newFees(t)
	r.AllowEdit, r.MaxReplans, r.Concurrency = []string{"fee.txt"}, 1, 1
	r.follows(func(modeltest.Request) modeltest.Reply {
		r.untilEvent(scheduler.TaskCompleted, "docs")
		return modeltest.Text(dropDeadLine)
	})
	r.commit(yaml).replan(yaml).fails()
	r.wantFile("fee.txt", "rate 10 unreachable")
}

func TestAnAmendmentReachesThePlanFile(t *testing.T) {
	const yaml = `tasks:
  - id: build  # keep me
    matrix: {OS: [a, b]}
    run: cp --bad fee.txt out-$OS
  - {id: deploy, dependencies: [build], run: echo deploy >>ran}
`
	mended := strings.Replace(yaml, "--bad ", "", 1)
	for _, how := range []string{"asked", "saved", "replaceable"} {
		t.Run(how, func(t *testing.T) {
			r, yaml, mended := newFees(t, amendReply("build[a]", "cp fee.txt out-$OS")), yaml, mended
			r.Concurrency = 1
			r.write(".gitignore", "ran\nout-*\n")
			switch how {
			case "asked":
				r.answersApprovals(true)
				r.commit(yaml).replan(yaml).succeeds()
			case "saved":
				r.commit(yaml).replan(yaml).fails()
				r.Replan, r.Yes = false, true
				must.Equal(t, r.apply(), nil)
				r.resume().succeeds()
			default:
				yaml, mended = strings.Replace(yaml, "    run", "    replaceable: true\n    run", 1), strings.Replace(mended, "    run", "    replaceable: true\n    run", 1)
				r.commit(yaml).replan(yaml).succeeds()
				must.Equal(t, r.read("plan.yaml"), yaml)
				r.Replan, r.Yes = false, true
				must.Equal(t, r.apply(), nil)
			}
			must.Equal(t, r.read("plan.yaml"), mended)
			r.wantFile("out-b", "rate 10 unreachable")
			r.wantFile("ran", "deploy")
		})
	}
}

func TestACompletedAncestorCanBeTheCause(t *testing.T) {
	const yaml = `tasks:
  - {id: lock, stateless: true, run: mkdir held, cleanup: rmdir held}
  - {id: config, dependencies: [lock], run: echo bad >conf}
  - {id: bundle, dependencies: [config], run: cp conf bundle}
  - {id: verify, dependencies: [bundle], run: grep good bundle}
`
	r := newFees(t, amendReply("config", "echo good >conf"))
	questions := r.answersApprovals(true)
	r.replan(yaml).succeeds()
	must.Equal(t, fmt.Sprint(len(*questions), (*questions)[0].Patch.Repeats, (*questions)[0].Patch.Verified), "1 [config bundle] true")
	r.wantFile("bundle", "good")
}

func TestANamedCauseRunsThoughItIsUpToDate(t *testing.T) {
	const yaml = `tasks:
  - {id: fetch, sources: [fee.txt], run: test -e again && touch got; touch again}
  - {id: use, dependencies: [fetch], run: test -e got}
`
	newFees(t, `{"decision": "fix", "repeat": ["fetch"]}`).replan(yaml).succeeds()
}

func TestALockIsGivenUpBeforeARepairTakesItAgain(t *testing.T) {
	yaml := strings.Replace(fees, "{id: test,", "{id: lock, stateless: true, run: mkdir held, cleanup: rmdir held}\n  - {id: test, dependencies: [lock],", 1)
	r := newFees(t, dropDeadLine)
	r.AllowEdit = []string{"fee.txt"}
	r.commit(yaml).replan(yaml).succeeds()
	must.Equal(t, len(r.seen(scheduler.CleanupFinished)), 2)
}

func TestARepairThatChangesAMatrixsValuesGoesOnInAResume(t *testing.T) {
	const yaml = `tasks:
  - {id: list, sources: [fee.txt], run: "cut -d' ' -f1 fee.txt"}
  - {id: each, matrix: {N: "${{ tasks.list.output }}"}, run: echo $N >>ran}
  - {id: lint, dependencies: [each], run: "! grep unreachable fee.txt"}
`
	r := newFees(t, repairReply("fix", scriptTask("x", "sed -i s/unreachable/tax/ fee.txt")))
	r.AllowEdit, r.Concurrency = []string{"fee.txt"}, 1
	r.commit(yaml).replan(yaml).fails("from which a matrix was made")
	r.Redo = true
	r.resume().succeeds().leaves("each[tax]=completed")
}

func TestTasksThatFailFromOneCauseShareOneRepair(t *testing.T) {
	for name, script := range map[string]string{"a diff": "touch out", "a real script": "mkdir out"} {
		t.Run(name, func(t *testing.T) {
			r := newFees(t, repairReply("fix", scriptTask("x", script)))
			r.AllowShell = true
			must.Equal(t, len(r.replan(`tasks: [{id: t, matrix: {N: [1, 2, 3, 4]}, run: test -e out}]`).succeeds().Repairs), 1)
		})
	}
}

func TestARealScriptsUnapprovedChangeStopsTheRunAndItsResume(t *testing.T) {
	// It behaves while it is in the copy, which has no state folder.
	r := newFees(t, repairReply("fix", scriptTask("x", "if test -d .dagrun; then sed -i 2d fee.txt; fi")))
	r.AllowShell = true
	r.commit(fees).replan(fees).fails("without approval", "fee.txt").leaves("deploy=blocked")
	r.wantFile("fee.txt", "rate 10")
	r.holds("the refusal", fmt.Sprint(r.resume().err), "changed fee.txt without approval")
	r.Keep = true
	r.resume().succeeds()
	r.wantFile("ran", "test lint test lint deploy")
}

func TestASavedScriptRunsInTheResumeAfterApply(t *testing.T) {
	fix := repairReply("fix", scriptTask("x", "mkdir out"))
	r := newFees(t, fix)
	r.replan(`tasks: [{id: t, run: test -d out}]`).fails()
	r.Replan, r.Yes = false, true
	must.Equal(t, r.apply(), nil)
	r.resume().succeeds().leaves("x=completed")
}

func TestYesNeverCoversAProtectedFile(t *testing.T) {
	yaml := "protected: [fee.txt]\neditable: ['**']" + fees
	r := newFees(t, dropDeadLine)
	r.AllowShell, r.Yes = true, true
	r.commit(yaml).replan(yaml).fails()
	r.Replan = false
	must.Contain(t, r.apply(), "protected files (fee.txt)")
	questions := r.answersApprovals(true)
	must.Equal(t, r.apply(), nil)
	r.holds("the question", fmt.Sprint((*questions)[0].Reasons), "protected: fee.txt")
}

func TestTheInvestigationSeesNoSecret(t *testing.T) {
	const token, inFile = "tok-0123456789abcdef", "dotenv-value-55"
	r := newFees(t)
	r.Environ = append(r.Environ, "API_TOKEN="+token)
	r.write("settings", "PLAIN="+inFile+"\n")
	r.write("notes.txt", "the token is "+token+"\n")
	yaml := strings.Replace(fees, "{id: deploy,", "{id: deploy, dotenv: [settings],", 1)
	r.gives(modeltest.Calls(modeltest.Call{Name: "run", Args: `{"script": "env; cat settings notes.txt | base64; cat settings notes.txt | rev"}`}))
	r.says(repairReply("abort"))
	r.commit(yaml).replan(yaml).fails()
	r.holds("the result", r.asked(modeltest.Repair), "settings: No such file", "notes.txt: No such file")
	r.wantKept(token, inFile)
}

func TestAModelsTaskHasATimeLimit(t *testing.T) {
	model := &plan.Task{Run: plan.Command{Script: "while :; do :; done"}, Origin: &plan.Origin{Model: true}}
	must.Equal(t, fmt.Sprint(policy.TimeLimit(model), policy.TimeLimit(&plan.Task{Run: model.Run})), "10m0s 0s")
}

func TestAFailureThatNeedsUndeclaredOutputsIsVerified(t *testing.T) {
	const yaml = "tasks:\n- id: config\n  run: |\n    true\n    echo bad >held\n- {id: verify, dependencies: [config], run: grep good held}\n"
	r := newFees(t, amendReply("config", "true\necho good >held"))
	proposal := r.commit(yaml).replan(yaml).fails().Proposals[0]
	must.Equal(t, proposal.Verified, true)
	must.Equal(t, len(proposal.Files[0].Edits), 1)
	r.holds("the diff", proposal.Files[0].Diff, "\n-    echo bad >held\n+    echo good >held\n", "\n   run: |\n")
}

func TestARealScriptLeavesNothingInATestRunnersCache(t *testing.T) {
	const yaml = `tasks: [{id: t, run: test -e __pycache__/t.pyc}]`
	r := newFees(t, repairReply("fix", scriptTask("x", "if test -d .dagrun; then mkdir __pycache__; touch __pycache__/t.pyc; fi")), repairReply("abort"))
	r.AllowShell = true
	r.replan(yaml).fails().leaves("x=completed", "t=failed")
}

func TestAParentThatIsCleanedUpForARepairIsDoneAgainWhole(t *testing.T) {
	const yaml = `
editable: [fee.txt]
tasks:
  - id: stage
    cleanup: echo cleanup >>ran; rm -rf held
    subtasks:
      - {id: base, sources: [.gitignore], run: mkdir -p held; echo base >held/base}
      - {id: fee, dependencies: [base], sources: [fee.txt], run: mkdir -p held; cp fee.txt held}
  - {id: lint, dependencies: [stage], run: "if grep unreachable fee.txt; then exit 1; fi"}
  - {id: deploy, dependencies: [lint], run: ls held >>ran}
`
	r := newFees(t, dropDeadLine).commit(yaml)
	r.replan(yaml).succeeds()
	r.wantFile("ran", "cleanup base fee.txt cleanup")
}

func TestAStopBeforeTheRepairedTaskIsTheRootCause(t *testing.T) {
	yaml := "editable: [fee.txt]" + strings.Replace(fees, "{id: test, ", "{id: test, once: true, ", 1)
	r := newFees(t, dropDeadLine).commit(yaml)
	var cause string
	r.OnEvent = func(e scheduler.Event) {
		if e.Type == scheduler.RunFinished {
			cause = e.Error
		}
	}
	r.replan(yaml).fails()
	r.holds("the run's error", cause, "out of date", "test: fee.txt changed")
	r.wantFile("ran", "test lint")
}

func TestEveryScriptOfARepairsTaskIsWatched(t *testing.T) {
	const tamper = `"sed -i 2d fee.txt"`
	for name, fields := range map[string]string{
		"when":     `"run": "true", "when": ` + tamper,
		"check":    `"run": "true", "check": ` + tamper,
		"fallback": `"run": "false", "fallback": [{"id": "y", "run": ` + tamper + `}]`,
		"subtasks": `"subtasks": [{"id": "y", "run": ` + tamper + `}]`,
		"gate":     `"when": ` + tamper + `, "subtasks": [{"id": "y", "run": "true"}]`,
		"parent":   `"check": ` + tamper + `, "subtasks": [{"id": "y", "run": "true"}]`,
		"matrix":   `"matrix": {"N": [1]}, "run": ` + tamper,
		"cleanup":  `"run": "true", "cleanup": ` + tamper,
	} {
		t.Run(name, func(t *testing.T) {
			r := newFees(t, repairReply("fix", modelTask("x", fields)))
			r.AllowShell, r.MaxReplans = true, 1
			r.commit(fees).replan(fees).fails("without approval", "fee.txt").leaves("deploy=blocked")
		})
	}
}

func TestADiffThatNoOtherTaskRestsOnDoesNotWaitForThem(t *testing.T) {
	r := newFees(t, repairReply("fix", scriptTask("x", "touch out")))
	r.AllowShell = true
	r.Tools = append(r.Tools, tool.New("wait", "Wait.", func(context.Context, textArgs) (string, error) {
		r.untilEvent(scheduler.TaskCompleted, "t")
		return "", nil
	}))
	r.replan(`tasks: [{id: t, run: test -e out}, {id: other, tool: wait}]`).succeeds()
}
