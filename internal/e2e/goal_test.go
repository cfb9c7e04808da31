package e2e

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"example.com/dagrun"
	"example.com/dagrun/decompose"
	"example.com/dagrun/internal/modeltest"
	"example.com/dagrun/llm"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

func TestGoalIsPlannedRunAndAnswered(t *testing.T) {
	r := newModelRig(t, planReply(toolTask("b", "note", "${{ tasks.a.output }}-two"), toolTask("a", "note", "one")))
	result := r.run("Count to two").succeeds()
	r.wantCalls("note one", "note one-two")
	r.wantRequests("plan answer")
	r.holds("the request for the answer", r.asked(modeltest.Answer), "Count to two", "one-two")
	r.holds("the schema", string(r.server.Requests()[0].Schema), `"enum":["note"]`)
	last := r.events[len(r.events)-1]
	if r.events[0].Type != scheduler.RunStarted || last.Type != scheduler.RunFinished || len(r.seen(scheduler.PlanCreated)) != 1 {
		t.Errorf("the events go from %s to %s", r.events[0].Type, last.Type)
	}
	if s := last.Summary; result.Answer != closingAnswer || s.Answer != closingAnswer || s.Usage.Calls != 2 || s.Usage.Roles["plan"].Calls != 1 || s.Planned != 2 {
		t.Errorf("the answer is %q, and the summary %+v", result.Answer, s)
	}
}

func TestGoalNeedsNoExtraRequestOfAServerThatNeverStreams(t *testing.T) {
	r := newModelRig(t)
	texts := map[modeltest.Kind]string{
		modeltest.Plan:   planReply(toolTask("a", "crash", ""), modelTask("b", "", "a")),
		modeltest.Repair: repairReply("replace", toolTask("c", "note", "instead")),
		modeltest.Step:   stepReply("completed", "stepped"),
		modeltest.Answer: closingAnswer,
	}
	r.follows(func(request modeltest.Request) modeltest.Reply {
		return modeltest.Reply{Raw: func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			_ = json.MarshalWrite(w, map[string]any{"choices": []any{map[string]any{
				"message": map[string]string{"role": "assistant", "content": texts[request.Kind]}, "finish_reason": "stop",
			}}})
		}}
	})
	if result := r.run("Go").succeeds(); result.Answer != closingAnswer || result.Task("b").Output != "stepped" {
		t.Errorf("the answer is %q, and the step %+v", result.Answer, result.Task("b"))
	}
	r.wantRequests("plan repair step answer")
}

func TestPitfallTwoReferencesInOneStringAndOneDeepInArgs(t *testing.T) {
	r := newModelRig(t, planReply(toolTask("a", "note", "A"), toolTask("b", "note", `{"x": "B"}`),
		toolTask("both", "note", "${{ tasks.a.output }}+${{ tasks.b.output.x }}"),
		modelTask("deep", `"tool": "show", "args": {"list": [{"inner": ["${{ tasks.both.output }}"]}]}`)))
	r.Toolbox = r.load(`tools: {show: {parameters: {type: object, properties: {list: {type: array}}, required: [list]}, run: [echo, "${{ args.list }}"]}}`)
	if got := r.run("Join").succeeds().Task("deep").Output; got != `[{"inner":["A+B"]}]` {
		t.Errorf("the tool got %s", got)
	}
}

func TestPitfallDollarsInAGoalOrAnOutputStayText(t *testing.T) {
	const goal = "Spend $100 on $HOME and ${{ tasks.a.output }}"
	r := newModelRig(t, planReply(toolTask("a", "note", "$100 $1 $(id)"), toolTask("b", "note", "${{ tasks.a.output }}!")))
	r.run(goal).succeeds()
	r.wantCalls("note $100 $1 $(id)", "note $100 $1 $(id)!")
	r.holds("the request for a plan", r.asked(modeltest.Plan), goal)
	r.holds("the request for the answer", r.asked(modeltest.Answer), goal, "$100 $1 $(id)!")
}

func TestPitfallInventedToolIsAskedAgainWithTheRealList(t *testing.T) {
	r := newModelRig(t, planReply(toolTask("a", "note", "too soon"), toolTask("b", "teleport", "")), planReply(toolTask("a", "note", "right")))
	r.run("Go").succeeds()
	r.wantCalls("note right")
	r.holds("the correction", r.server.Requests()[1].Last().Content, "teleport", "crash, deploy, look, note")
}

func TestPitfallCannotBeDoneIsAnAllowedAnswer(t *testing.T) {
	r := newModelRig(t, `{"tasks": [], "reason": "No tool can fly."}`)
	if _, ok := errors.AsType[*decompose.Impossible](r.run("Fly").fails("No tool can fly.").err); !ok {
		t.Error("the error is not an Impossible")
	}
	r.wantRequests("plan")
}

func TestGoalCorrectionsAreBounded(t *testing.T) {
	r := newModelRig(t, slices.Repeat([]string{planReply(toolTask("a", "note", "", "b"), toolTask("b", "note", "", "a"))}, 4)...)
	r.run("Go").fails("unusable", "a -> b -> a")
	r.wantCalls()
}

func TestPitfallAStepFailedButTheModelSaysItWorked(t *testing.T) {
	r := newModelRig(t, planReply(toolTask("a", "crash", "badly"), toolTask("b", "note", "", "a")), repairReply("abort"))
	result := r.run("Go").fails("crashed badly").leaves("a=failed", "b=blocked")
	if !strings.HasPrefix(result.Answer, "The run failed") || !strings.HasSuffix(result.Answer, closingAnswer) {
		t.Errorf("the answer is %q", result.Answer)
	}
	r.holds("the request for the answer", r.asked(modeltest.Answer), "a (failed)", "b (blocked)")
}

func TestAnswerStreams(t *testing.T) {
	r := newModelRig(t)
	r.follows(func(request modeltest.Request) modeltest.Reply {
		if request.Kind == modeltest.Plan {
			return modeltest.Text(planReply(toolTask("a", "note", "")))
		}
		return modeltest.Reply{Text: "The first half, ", Pause: func() string { r.untilEvent(scheduler.AnswerDelta, ""); return "and the second." }}
	})
	if answer := r.run("Go").succeeds().Answer; answer != "The first half, and the second." {
		t.Errorf("the answer is %q", answer)
	}
}

func TestPlansAndRepairsCarryTheirReasoning(t *testing.T) {
	const reasoning = `{"reasoning": {"understanding": "I see.", "steps": ["Act."], "verification": "Look."}, `
	r := newModelRig(t, reasoning+planReply(toolTask("a", "crash", ""))[1:], reasoning+repairReply("skip")[1:])
	r.NoAnswer = true
	result := r.run("Go").succeeds()
	for _, got := range []*plan.Reasoning{r.seen(scheduler.PlanCreated)[0].Reasoning, result.Repairs[0].Reasoning} {
		if got == nil || got.Understanding != "I see." || len(got.Steps) != 1 || got.Verification != "Look." {
			t.Errorf("the reasoning is %+v", got)
		}
	}
	r.wantRequests("plan repair")
}

func TestGoalScriptsNeedAYes(t *testing.T) {
	for name, test := range map[string]struct {
		grant func(*modelRig)
		runs  bool
	}{
		"unattended":    {func(*modelRig) {}, false},
		"--yes":         {func(r *modelRig) { r.Yes = true }, false},
		"declined":      {func(r *modelRig) { r.answersApprovals(false) }, false},
		"approved":      {func(r *modelRig) { r.answersApprovals(true) }, true},
		"--allow-shell": {func(r *modelRig) { r.AllowShell = true }, true},
	} {
		t.Run(name, func(t *testing.T) {
			r := newModelRig(t, planReply(scriptTask("a", "echo ran > proof")))
			r.Tools = nil
			r.write("input.csv", "")
			test.grant(r)
			result := r.run("Go")
			r.holds("the request for a plan", r.asked(modeltest.Plan), "input.csv", runtime.GOOS)
			if _, refused := errors.AsType[*dagrun.ApprovalError](result.err); refused == test.runs {
				t.Errorf("the error is %v", result.err)
			}
			if r.resume(); (r.read("proof") != "") != test.runs {
				t.Errorf("the script left %q", r.read("proof"))
			}
		})
	}
}

func TestGoalWithNoModelSaysWhatToSet(t *testing.T) {
	r := newModelRig(t)
	r.Model = llm.Config{}
	result := r.run("Go")
	if _, usage := errors.AsType[*dagrun.UsageError](result.err); !usage {
		t.Fatalf("the error is %v", result.err)
	}
	r.holds("the error", result.err.Error(), "OPENAI_BASE_URL", "OPENAI_API_KEY", "DAGRUN_MODEL")
}

func TestGoalThatIsTooLongIsAUsageError(t *testing.T) {
	r := newModelRig(t)
	if _, usage := errors.AsType[*dagrun.UsageError](r.run(strings.Repeat("long ", 10_000)).err); !usage {
		t.Error("want a usage error")
	}
}

func TestGoalCancelledWhilePlanning(t *testing.T) {
	r := newModelRig(t)
	ctx, cancel := context.WithCancel(t.Context())
	r.gives(modeltest.Reply{Raw: func(_ http.ResponseWriter, request *http.Request) { cancel(); <-request.Context().Done() }})
	if result, err := dagrun.Run(ctx, "Go", r.Options); !errors.Is(err, context.Canceled) || result.Status != plan.Cancelled {
		t.Errorf("got %+v and %v", result, err)
	}
}

func TestModelsAndPromptsByRole(t *testing.T) {
	r := newModelRig(t, planReply(modelTask("a", `"expect": "Anything"`)), stepReply("failed", "no"), repairReply("retry"),
		stepReply("completed", "yes"), `{"met": true, "confidence": 1}`)
	r.Monitor, r.Model.Models, r.Prompts = true, map[llm.Role]string{}, map[llm.Role]string{}
	for _, role := range llm.Roles() {
		r.Model.Models[role], r.Prompts[role] = string(role), "Act as "+string(role)
	}
	usage := r.run("Go").succeeds().Usage
	r.wantRequests("plan step repair step verdict answer")
	for _, request := range r.server.Requests() {
		role := strings.Replace(string(request.Kind), "verdict", "judge", 1)
		if request.Model != role || !strings.HasPrefix(request.Text(), "Act as "+role) || usage.Roles[role].Calls != len(r.server.Requests(request.Kind)) {
			t.Errorf("%s went to %q, began %.20q, and used %+v", role, request.Model, request.Text(), usage.Roles[role])
		}
	}
}

func TestPromptsStartWithWhatIsConstant(t *testing.T) {
	r := newModelRig(t, planReply(toolTask("a", "note", "")), planReply(toolTask("a", "note", "")))
	r.run("Water the plants").succeeds()
	r.run("Bake bread").succeeds()
	requests := r.server.Requests(modeltest.Plan)
	if first, second := requests[0].Messages[0].Content, requests[1].Messages[0].Content; first != second || !strings.Contains(first, "The deploy tool.") {
		t.Errorf("the requests start with:\n%s\nand:\n%s", first, second)
	}
}

func TestLibraryLogsThroughSlog(t *testing.T) {
	const secret = "hunter2-hunter2"
	r := newModelRig(t, planReply(toolTask("a", "crash", "")), repairReply("skip"))
	var log bytes.Buffer
	r.Logger = slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	r.Environ = append(r.Environ, "API_TOKEN="+secret)
	id := r.run("Log in with " + secret).succeeds().RunID
	r.holds("the log", log.String(), "level=WARN msg=task.failed run="+id, "level=INFO msg=plan.revised", `msg="model request" role=repair`, "msg=run.finished")
	r.lacks("the log", log.String(), secret)
	r.wantKept(secret)
}

func TestGoalLeavesNoGoroutine(t *testing.T) {
	r := newModelRig(t, planReply(toolTask("early", "look", ""), toolTask("a", "crash", ""), modelTask("b", "", "a")), repairReply("replace", scriptTask("c", "true")))
	r.gives(callReply("note", "x", "y"))
	r.says(stepReply("completed", ""))
	r.AllowShell, r.Timeout, r.Kill = true, time.Hour, make(chan struct{})
	// Goroutines inherit labels. Idle connections belong to the process's HTTP transport.
	pprof.Do(t.Context(), pprof.Labels("leak", "suspect"), func(context.Context) { r.run("Go").succeeds() })
	for limit := time.Now().Add(10 * time.Second); ; runtime.Gosched() {
		var profile strings.Builder
		_ = pprof.Lookup("goroutine").WriteTo(&profile, 1)
		left := slices.DeleteFunc(strings.Split(profile.String(), "\n\n"), func(stack string) bool {
			return !strings.Contains(stack, `"leak":"suspect"`) || strings.Contains(stack, "net/http.(*persistConn)")
		})
		if len(left) == 0 {
			return
		} else if time.Now().After(limit) {
			t.Fatalf("still running:\n%s", strings.Join(left, "\n\n"))
		}
	}
}

func TestGoalGivesTheToolsTheirParameters(t *testing.T) {
	r := newModelRig(t, planReply(modelTask("a", `"tool": "where"`)))
	r.Toolbox = r.load(`{params: {STAGE: {}}, tools: {where: {run: [printenv, STAGE], read_only: true}}}`)
	if result := r.run("Go"); result.Result != nil || !strings.Contains(result.err.Error(), "STAGE") {
		t.Errorf("with no value, the error is %v", result.err)
	}
	r.Params = map[string]string{"STAGE": "prod"}
	if got := r.run("Go").succeeds().Task("a").Output; got != "prod" {
		t.Errorf("the tool printed %q", got)
	}
}

func TestTheKeyOfTheEnvironmentIsNotSentToAServerNamedInCode(t *testing.T) {
	r := newModelRig(t, planReply(toolTask("a", "note", "")))
	r.Environ = append(r.Environ, "OPENAI_API_KEY=sk-for-another-server")
	r.run("Go").succeeds()
	r.lacks("the header", r.server.Requests()[0].Header.Get("Authorization"), "sk-for-another-server")
}
