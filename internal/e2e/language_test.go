package e2e

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"example.com/dagrun"
	"example.com/dagrun/internal/modeltest"
	"example.com/dagrun/internal/must"
	"example.com/dagrun/internal/view/term"
	"example.com/dagrun/scheduler"
)

func TestAModelsPlanUsesTheWholeLanguage(t *testing.T) {
	reply := planReply(
		modelTask("list", `"run": "cat targets", "with": [{"stateless": true}]`),
		modelTask("build", `"run": "echo built > $OS.bin", "with": [{"matrix": [{"name": "OS", "values": "${{ tasks.list.output }}"}]},
			{"sources": ["targets"]}, {"generates": ["${{ matrix.OS }}.bin"]}]`),
		modelTask("serve", `"run": "touch up; exec sleep 600", "with": [{"service": true}, {"check": {"run": "test -f up", "every": "10ms"}}]`),
		modelTask("ship", `"run": "cat linux.bin bsd.bin > live", "with": [{"confirm": "Ship?"}, {"undo": "rm live"}]`, "build", "serve"))
	r := newModelRig(t, reply, reply)
	r.Yes = true
	r.write("targets", "linux\nbsd\n")
	refusal, _ := errors.AsType[*dagrun.ApprovalError](r.run("Ship").err)
	var tree strings.Builder
	must.Pass(t, term.Tree(&tree, refusal.Plan))
	r.holds("the tree", tree.String(), "stateless: true", `matrix: {"OS":"${{ tasks.list.output }}"}`, `sources: ["targets"]`, "generates: ",
		"service: true", `check: {"run":"test -f up"`, `confirm: "Ship?"`, `undo: "rm live"`)

	questions := r.answersApprovals(true)
	r.run("Ship").succeeds()
	r.holds("the request for the answer", r.asked(modeltest.Answer), "build[bsd]", "Check: test -f up")
	if len(*questions) != 1 || r.read("live") != "built\nbuilt\n" {
		t.Errorf("%d questions, and %q is live", len(*questions), r.read("live"))
	}
	r.run("Ship").succeeds()
	if !slices.ContainsFunc(r.seen(scheduler.TaskCompleted), func(e scheduler.Event) bool { return e.Task == "build[bsd]" && e.Cached }) {
		t.Error("the build was not up to date the second time")
	}
	if must.Get(dagrun.Undo(t.Context(), "", r.Options)); r.read("live") != "" {
		t.Error("the undo did not run")
	}
}

func TestAModelsMatrixSetsNoVariableOfATool(t *testing.T) {
	r := newModelRig(t, planReply(modelTask("a",
		`"tool": "greet", "args": {"name": "${{ matrix.WHO }}"}, "matrix": {"WHO": ["you"], "STAGE": ["prod"], "BASH_ENV": ["$(echo x > proof)"]}`)))
	r.Toolbox = r.load(`{env: {STAGE: test}, tools: {greet: {parameters: {type: object, properties: {name: {type: string}}, required: [name]},
  env: {NAME: "${{ args.name }}"}, run: 'echo "$NAME in $STAGE"'}}}`)
	r.holds("the output", r.run("Greet").succeeds().Task("a").Output, "you in test")
	if r.read("proof") != "" {
		t.Error("a matrix value ran as code")
	}
}

func TestAModelsEnvOnAParentKeepsSecretsFromItsTools(t *testing.T) {
	r := newModelRig(t, planReply(modelTask("a", `"env": {"A": "b"}, "subtasks": [{"id": "in", "tool": "peek"}]`)))
	r.AllowShell, r.Environ = true, append(r.Environ, "API_TOKEN=hunter2-hunter2")
	r.Toolbox = r.load(`tools: {peek: {run: 'echo "length ${#API_TOKEN}"'}}`)
	r.holds("the output", r.run("Peek").succeeds().Task("a").Output, "length 0")
}
