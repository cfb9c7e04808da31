package e2e

import (
	"fmt"
	"strings"
	"testing"

	"example.com/dagrun"
	"example.com/dagrun/internal/modeltest"
	"example.com/dagrun/scheduler"
)

const guardedRelease = `
tasks:
  - {id: done, run: echo done}
  - {id: test, dependencies: [done], run: test -f fixed}
  - {id: ship, dependencies: [test], tool: deploy}
  - {id: aside, run: "true", replaceable: true}
`

// wantRefused has the model insist on a repair, and checks that nothing came of it.
func (r *modelRig) wantRefused(yaml, reply, reason string) {
	r.Helper()
	r.follows(func(modeltest.Request) modeltest.Reply { return modeltest.Text(reply) })
	if result := r.replan(yaml).fails(); len(result.Repairs) > 0 || r.read("proof") != "" {
		r.Errorf("the repair was applied: %+v", result.Repairs)
	}
	r.holds("the reason", r.whyUnrepaired(), reason)
	r.wantCalls()
}

func TestRepairThatNoYesAllows(t *testing.T) {
	for name, test := range map[string]struct{ plan, reply, reason string }{
		"change completed work":     {guardedRelease, `{"decision": "retry", "update": [{"id": "done", "tool": "note"}]}`, `cannot update "done"`},
		"remove outside the region": {guardedRelease, `{"decision": "retry", "remove": ["aside"]}`, `cannot remove "aside"`},
		"make a cycle":              {guardedRelease, repairReply("fix", toolTask("x", "note", "", "ship")), "cycle"},
		"need a missing task":       {guardedRelease, repairReply("fix", toolTask("x", "note", "", "ghost")), "ghost"},
		"call an unknown tool":      {guardedRelease, repairReply("fix", toolTask("x", "teleport", "")), "teleport"},
		"give unfit arguments":      {guardedRelease, repairReply("fix", modelTask("x", `"tool": "note", "args": {"txet": "a"}`)), "txet"},
		"ask for a secret":          {guardedRelease, repairReply("fix", modelTask("x", `"run": "true", "secrets": ["PATH"]`)), "secrets"},
		"skip a checked task":       {`tasks: [{id: a, run: exit 1, check: "true", replaceable: true}]`, repairReply("skip"), "check"},
		"skip a task that is read":  {`tasks: [{id: a, run: exit 1, replaceable: true}, {id: b, run: [echo, "${{ tasks.a.output }}"]}]`, repairReply("skip"), "reads its output"},
		"repeat a once task":        {`tasks: [{id: a, run: exit 1, once: true}]`, repairReply("retry"), "once"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newModelRig(t)
			r.AllowShell = true
			r.answersApprovals(true)
			r.wantRefused(test.plan, test.reply, test.reason)
		})
	}
}

func TestRepairOfAPersonsTaskNeedsAYesAtTheTerminal(t *testing.T) {
	const fix = `"decision": "fix", "tasks": [{"id": "x", "run": "touch fixed"}]`
	for name, reply := range map[string]string{
		"skip the tests":         repairReply("skip"),
		"replace the tests":      repairReply("replace", toolTask("x", "note", "")),
		"remove a task":          `{` + fix + `, "remove": ["ship"]}`,
		"rewire a task":          `{` + fix + `, "update": [{"id": "ship", "dependencies": ["done"]}]}`,
		"call the deploy itself": repairReply("fix", toolTask("x", "deploy", ""), scriptTask("y", "touch fixed")),
	} {
		t.Run(name+", unattended", func(t *testing.T) {
			r := newModelRig(t)
			r.AllowShell, r.Yes = true, true
			r.wantRefused(guardedRelease, reply, "needs a person's yes")
		})
		t.Run(name+", declined", func(t *testing.T) {
			r := newModelRig(t)
			r.AllowShell = true
			r.answersApprovals(false)
			r.wantRefused(guardedRelease, reply, "declined")
			r.wantRequests("repair")
		})
		t.Run(name+", agreed", func(t *testing.T) {
			r := newModelRig(t, reply)
			r.AllowShell = true
			questions := r.answersApprovals(true)
			if result := r.replan(guardedRelease).succeeds(); len(*questions) != 1 || (*questions)[0].Patch == nil || !result.Repairs[0].Approved {
				t.Errorf("the questions were %+v", *questions)
			}
		})
	}
}

func TestRepairUnattendedCanOnlyCallTools(t *testing.T) {
	const write = `"echo ran > proof"`
	for field, fields := range map[string]string{
		"run":                 `"run": ` + write,
		"check":               `"tool": "note", "check": ` + write,
		"when":                `"tool": "note", "when": ` + write,
		"undo":                `"tool": "note", "undo": ` + write,
		"cleanup":             `"tool": "note", "cleanup": ` + write,
		"env":                 `"tool": "note", "env": {"PATH": "."}`,
		"dir":                 `"tool": "note", "dir": ".."`,
		"shell":               `"tool": "note", "shell": "sh"`,
		"plan":                `"plan": "plan.yaml"`,
		`"y" has its own run`: `"tool": "crash", "fallback": [{"id": "y", "run": ` + write + `}]`,
	} {
		t.Run(field, func(t *testing.T) {
			r := newModelRig(t)
			r.Yes = true
			r.wantRefused(guardedRelease, repairReply("fix", modelTask("x", fields)), field)
		})
	}
}

func TestATaskOfAnApprovedPlanStaysTheModels(t *testing.T) {
	r := newModelRig(t, planReply(scriptTask("a", "exit 1")), repairReply("replace", toolTask("x", "note", "")))
	questions := r.answersApprovals(true)
	if r.run("Go").succeeds(); len(*questions) != 1 || (*questions)[0].Plan == nil {
		t.Errorf("the questions were %+v", *questions)
	}
}

func TestAModelsScriptGetsNeitherSecretsNorTheKey(t *testing.T) {
	secrets := []string{"declared-value-1", "tell-tale-value-2", "sk-the-model-key-3", "param-value-4", "minted-value-5", "pin=42"}
	r := newModelRig(t, repairReply("fix", modelTask("x", `"run": "env > run.env", "check": "env > check.env", "when": "env > when.env", "cleanup": "env > cleanup.env", "undo": "env > undo.env"`),
		scriptTask("later", "cat ready; env > resumed.env", "x")), repairReply("abort"))
	r.Environ = append(r.Environ, "PLAIN=visible", "PHRASE="+secrets[0], "SOME_TOKEN="+secrets[1], "OPENAI_API_KEY="+secrets[2], "OPENAI_BASE_URL="+r.server.URL, secrets[5])
	r.Model.BaseURL, r.AllowShell, r.Params = "", true, map[string]string{"WORD": secrets[3]}
	r.write("mint", secrets[4])
	r.AllowEdit = []string{"*.env"}
	r.replan(`
secrets: [PHRASE, WORD]
params: {WORD: {}}
tasks:
  - {id: mint, run: cat mint, secret: true}
  - id: a
    secrets: [pin]
    env: {MINTED: "${{ tasks.mint.output }}"}
    run: test -f ready || { echo "$PHRASE $SOME_TOKEN $OPENAI_API_KEY $WORD $MINTED"; exit 1; }`).fails()
	r.write("ready", "")
	r.Replan, r.AllowShell, r.Yes = false, false, true
	r.resume().succeeds()
	r.outcome(dagrun.Undo(t.Context(), "", r.Options)).succeeds()
	for _, script := range []string{"run", "check", "when", "cleanup", "undo", "resumed"} {
		r.holds("the environment of "+script, r.read(script+".env"), "PLAIN=visible")
		r.lacks("the environment of "+script, r.read(script+".env"), secrets...)
	}
	r.wantKept(secrets...)
	r.holds("the header", r.server.Requests()[0].Header.Get("Authorization"), secrets[2])
}

func TestAModelsTaskCannotReadASecretByReference(t *testing.T) {
	const secret = "minted-value-5"
	for _, fields := range []string{
		`"tool": "note", "args": {"text": "%s"}`, `"run": ["touch", "%s"]`, `"run": "echo $V > proof", "env": {"V": "%s"}`,
	} {
		r := newModelRig(t)
		r.follows(func(modeltest.Request) modeltest.Reply {
			return modeltest.Text(repairReply("fix", modelTask("x", fmt.Sprintf(fields, "${{ tasks.mint.output }}"))))
		})
		r.AllowShell, r.MaxReplans = true, 1
		r.write("mint", secret)
		result := r.replan(`tasks: [{id: mint, run: cat mint, secret: true}, {id: a, dependencies: [mint], run: exit 1}]`).fails()
		r.holds("the refusal", result.err.Error()+r.whyUnrepaired(), "secret")
		r.lacks("the script's file", r.read("proof"), secret)
		r.wantCalls()
		r.wantKept(secret)
	}
}

func TestADeclaredToolKeepsItsSecretWhenAModelCallsIt(t *testing.T) {
	const secret = "declared-value-1"
	r := newModelRig(t, planReply(modelTask("a", `"tool": "login"`), modelTask("b", "", "a")))
	r.gives(modeltest.Calls(modeltest.Call{Name: "login", Args: "{}"}))
	r.says(stepReply("completed", "in"))
	r.Environ = append(r.Environ, "PHRASE="+secret)
	r.Toolbox = r.load(`{secrets: [PHRASE], tools: {login: {run: echo "using $PHRASE" | tee -a used}}}`)
	if r.run("Log in").succeeds(); strings.Count(r.read("used"), secret) != 2 || len(r.seen(scheduler.ToolFinished)) != 2 {
		t.Errorf("the tool saw %q", r.read("used"))
	}
	r.holds("the step's request", r.asked(modeltest.Step), "using ***")
	r.wantKept(secret)
}
