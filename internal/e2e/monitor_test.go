package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"example.com/dagrun"
	"example.com/dagrun/internal/modeltest"
	"example.com/dagrun/internal/must"
	"example.com/dagrun/scheduler"
)

const watchedPlan = `
tasks:
  - {id: probe, tool: look, args: {text: version 2}, expect: A version}
  - {id: use, dependencies: [probe], tool: note, args: {text: for version 1}, replaceable: true}
`

func verdictReply(met bool, confidence float64) string {
	return fmt.Sprintf(`{"met": %t, "confidence": %g, "reason": "The version is new."}`, met, confidence)
}

func newMonitorRig(t *testing.T, replies ...string) *modelRig {
	r := newModelRig(t, replies...)
	r.Monitor = true
	return r
}

func TestMonitorLeavesAPlanThatFits(t *testing.T) {
	r := newMonitorRig(t, verdictReply(true, 0.7))
	r.exec(watchedPlan).succeeds()
	r.holds("the request", r.asked(modeltest.Verdict), "A version", "version 2", "for version 1")
}

func TestMonitorRevisesWhatHasNotStartedBelowTheThreshold(t *testing.T) {
	r := newMonitorRig(t, verdictReply(true, 0.8), `{"decision": "revise", "update": [{"id": "use", "args": {"text": "for version 2"}}]}`)
	r.ReplanThreshold = new(0.9)
	r.exec(watchedPlan).succeeds()
	r.holds("the request", r.asked(modeltest.Repair), "The version is new.")
	r.wantCalls("look version 2", "note for version 2")
}

func TestMonitorRevisionIsHeldToTheRulesOfARepair(t *testing.T) {
	const revision = `{"decision": "revise", "remove": ["use"]}`
	r := newMonitorRig(t, verdictReply(true, 0), revision, revision)
	r.exec(strings.Replace(watchedPlan, ", replaceable: true", "", 1)).succeeds()
	r.holds("the reason", r.whyUnrepaired(), "needs a person's yes")
	r.wantCalls("look version 2", "note for version 1")
}

func TestMonitorFailsATaskThatMissesItsExpectation(t *testing.T) {
	newMonitorRig(t, verdictReply(false, 1)).exec(watchedPlan).fails("The version is new.").leaves("probe=failed", "use=blocked")
}

func TestMonitorHoldsBackDependentsButNoOtherBranch(t *testing.T) {
	r := newMonitorRig(t)
	r.Concurrency = 1
	r.follows(func(modeltest.Request) modeltest.Reply {
		r.untilEvent(scheduler.TaskCompleted, "aside")
		return modeltest.Text(verdictReply(true, 1))
	})
	r.exec(watchedPlan + "  - {id: aside, tool: deploy}").succeeds()
	r.wantCalls("look version 2", "deploy", "note for version 1")
}

func TestMonitorThatCannotJudgeStopsResumably(t *testing.T) {
	r := newMonitorRig(t)
	r.gives(modeltest.Fail(http.StatusUnauthorized, "who are you"))
	r.exec(watchedPlan).fails("could not be judged")
	r.wantCalls("look version 2")
	r.Monitor, r.DryRun = false, true
	forecast := must.Get(dagrun.Resume(r.Context(), "", r.Options)).Forecast
	if last := forecast[len(forecast)-1]; last.Task != "probe" || !strings.Contains(last.Reason, "needs Options.Monitor") {
		t.Errorf("a dry run does not tell of the choice: %+v", forecast)
	}
	r.DryRun = false
	r.holds("the refusal", fmt.Sprint(r.resume().err), "has not been judged")
	r.Keep = true
	r.resume().succeeds()
	r.wantCalls("look version 2", "note for version 1")
}
