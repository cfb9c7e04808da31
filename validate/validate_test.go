package validate_test

import (
	"fmt"
	"strings"
	"testing"

	"example.com/dagrun/plan"
	"example.com/dagrun/validate"
)

func check(t *testing.T, text string) *validate.Report {
	t.Helper()
	p, err := plan.Parse([]byte(text), "p.yaml")
	if p == nil {
		t.Fatal(err)
	}
	return validate.Plan(p, validate.Options{})
}

func summary(r *validate.Report) string {
	var lines []string
	for _, d := range r.Diagnostics {
		lines = append(lines, fmt.Sprintf("%d:%d %s %s %s", d.Line, d.Column, d.Severity, d.Code, d.Task))
	}
	return strings.Join(lines, "\n")
}

func TestEveryProblemIsReportedAtOnceAndInOrder(t *testing.T) {
	r := check(t, `tasks:
  - {id: fine, run: x}
  - {id: a, run: x, dependencies: [fine, b]}
  - {id: b, run: x, env: {V: "${{ tasks.a.output }}"}}
  - {id: behind, run: x, dependencies: b}
  - {id: typo, run: x, dependencies: [fien]}
  - {id: stuck, run: x, after: typo}
  - {id: fine, cmd: x}`)
	const want = `3:42 error cycle a
5:10 error unreachable behind
6:39 error missing_dependency typo
7:10 error unreachable stuck
8:10 error duplicate_id fine
8:16 error unknown_field fine`
	if got := summary(r); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
	for _, want := range []string{"a -> b -> a", `did you mean "fine"?`} {
		if !strings.Contains(r.Err().Error(), want) {
			t.Errorf("%v lacks %q", r.Err(), want)
		}
	}
	if note := r.Diagnostics[4].Notes[0]; note.Line != 2 || note.Source != "  - {id: fine, run: x}" {
		t.Errorf("the other place is %+v", note)
	}
}

const header = `
params: {P: {default: x}}
pools: {p: 1}
builtins: [read_file]
mcp: {git: {run: [x]}}
tools:
  restart:
    run: [ops, "${{ args.name }}", "${{ params.P }}"]
    parameters: {type: object, required: [name], additionalProperties: false, properties: {name: {enum: [api, web]}, wait: {type: integer}}}
tasks:
  - {id: first, run: x}
  - `

func TestOneProblem(t *testing.T) {
	for task, want := range map[string]string{
		`{run: x}`:                     `invalid_task: a task needs an "id"`,
		`{id: "a\nb", run: x}`:         `invalid_task: control character`,
		`{id: a}`:                      `invalid_task: does nothing`,
		`{id: a, run: x, group: true}`: `invalid_task: both "run" and "group"`,
		`{id: a, run: x, subtasks: [{id: b, run: x}]}`:     `invalid_task: both "subtasks" and "run"`,
		`{id: a, run: x, args: {a: b}}`:                    `invalid_task: no "tool"`,
		`{id: a, run: x, rounds: 2}`:                       `invalid_task: needs "subtasks"`,
		`{id: a, sources: x, subtasks: [{id: b, run: x}]}`: `invalid_task: for "sources" to apply to`,
		`{id: a, run: x, complexity: 11}`:                  `invalid_task: use 1 to 10`,
		`{id: a, run: x, retry: 0}`:                        `invalid_task: "attempts" of 1 or more`,
		`{id: a, run: x, check: {every: 1s}}`:              `invalid_task: no script`,
		`{id: a, run: x, pool: pp}`:                        `invalid_task: did you mean "p"`,
		`{id: a, run: x, sources: ["[a"]}`:                 `invalid_task: broken glob`,
		`{id: a, run: [""]}`:                               `invalid_task: names the program`,
		`{id: a, run: x, env: {"A=B": c}}`:                 `invalid_plan: name of an environment variable`,
		`{id: a, run: x, secrets: [hunter-2]}`:             `invalid_plan: not their values`,
		`{id: a, run: x, dependencies: a}`:                 `cycle: a -> a`,
		`{id: a, run: x, dependencies: "first, b"}`:        `missing_dependency: as a list`,
		`{id: a, run: x, after: b}`:                        `missing_dependency: not a task`,

		`{id: a, run: x, fallback: {id: first, run: x}}`:                                                   `duplicate_id: used twice`,
		`{id: a, run: x, fallback: {id: f, run: x, dependencies: ghost}}`:                                  `missing_dependency: task "f" needs "ghost"`,
		"{id: a, run: x, fallback: {id: f, run: x, after: b}}\n  - {id: b, run: x, dependencies: a}":       `cycle: a -> b -> a`,
		`{id: a, run: x, fallback: {id: f, run: x, dependencies: a}}`:                                      `cycle: a -> a`,
		`{id: a, run: x, fallback: [{id: f, run: x, dependencies: g}, {id: g, run: x, after: f}]}`:         `cycle: f -> g -> f`,
		"{id: a, run: x, fallback: {id: f, run: x}}\n  - {id: b, run: x, dependencies: f}":                 `missing_dependency: only if "a" adds it`,
		"{id: a, run: x, fallback: {id: f, run: x}}\n  - {id: b, run: x, fallback: {id: f, run: x}}":       `duplicate_id: used twice`,
		`{id: a, run: x, once: true, stateless: true}`:                                                     `invalid_task: must not be repeated`,
		`{id: a, stateless: true, subtasks: [{id: b, run: x, once: true}]}`:                                `invalid_task: on its parent`,
		`{id: a, run: x, env_inputs: [$STAGE]}`:                                                            `invalid_plan: name of one variable`,
		`{id: a, run: x, env_inputs: ["A[", "B_*"]}`:                                                       `invalid_plan: name of one variable`,
		`{id: a, rounds: 2, subtasks: [{id: b, run: x, once: true}]}`:                                      `invalid_task: would repeat it`,
		`{id: a, matrix: {M: "${{ tasks.first.output }}"}, run: "if"}`:                                     `shell_syntax: not valid bash`,
		`{id: a, matrix: {M: [1, 2, 3]}, run: "echo 'open"}`:                                               `shell_syntax: not valid bash`,
		"{id: s, run: x, secret: true}\n  - {id: a, run: x, matrix: {M: \"${{ tasks.s.output }}\"}}":       `invalid_reference: secret output`,
		`{id: a, run: x, undo: "echo ${{ tasks.first.output }}"}`:                                          `invalid_reference: env: {FIRST: "${{ tasks.first.output }}"}`,
		`{id: a, run: x, shell: python3, when: "print(${{ params.P }})"}`:                                  `invalid_reference: would become code`,
		`{id: a, run: [sudo, /bin/bash, -o, pipefail, -ec, --, "echo ${{ params.P }}"]}`:                   `invalid_reference: the argument of bash -c`,
		`{id: a, run: x, dir: "${{ params.Q }}"}`:                                                          `invalid_reference: does not declare "Q"`,
		`{id: a, run: x, dir: "${{ matrix.OS }}"}`:                                                         `invalid_reference: no matrix value`,
		`{id: a, run: x, dir: "${{ args.x }}"}`:                                                            `invalid_reference: only in the definition of a tool`,
		`{id: a, tool: restrat}`:                                                                           `unknown_tool: did you mean "restart"`,
		`{id: a, tool: write_file}`:                                                                        `unknown_tool: turn it on`,
		`{id: a, tool: restart}`:                                                                           `invalid_args: "name" is required`,
		`{id: a, tool: restart, args: {name: db}}`:                                                         `invalid_args: "name" does not fit`,
		`{id: a, tool: restart, args: {name: api, force: x}}`:                                              `invalid_args: no argument "force"`,
		`{id: a, tool: restart, args: {name: "${{ tasks.first.output }}", wait: soon}}`:                    `invalid_args: "wait" does not fit`,
		`{id: a, run: x, dependencies: [first, first]}`:                                                    `repeated_dependency: twice`,
		`{id: a, run: x, matrix: {M: [1, 2]}, generates: [out]}`:                                           `shared_output: both generate out`,
		"{id: a, run: x, generates: [d/out]}\n  - {id: b, run: x, dir: d, generates: [out], after: first}": `shared_output: both generate d/out`,
	} {
		code, message, _ := strings.Cut(want, ": ")
		ds := check(t, header+task).Diagnostics
		if len(ds) != 1 || ds[0].Code != code || !strings.Contains(ds[0].Message, message) || ds[0].Line < 12 {
			t.Errorf("%s\ngot  %+v\nwant %s", task, ds, want)
		}
	}
}

func TestNoProblem(t *testing.T) {
	for _, task := range []string{
		`{id: a, description: For a model}`,
		`{id: a, run: [sh, -c, 'echo "$1"', sh, "${{ params.P }}"]}`,
		`{id: a, run: "echo '${{ github.sha }}' > workflow.yml"}`,
		`{id: a, run: "if x:\n  pass", shell: python3}`,
		`{id: a, tool: restart, args: {name: api, wait: "${{ tasks.first.output }}"}}`,
		`{id: a, tool: git.status}`,
		`{id: a, tool: read_file, args: {path: x}}`,
		`{id: a, run: x, matrix: {M: [1, 2]}, generates: ["out/${{ matrix.M }}"]}`,
		`{id: a, run: x, matrix: {M: [1, 2]}, generates: [out], pool: p}`,
		"{id: a, run: x, generates: [out]}\n  - {id: b, run: x, generates: [out], dependencies: a}",
		`{id: a, run: x, matrix: {M: [1, 2]}, fallback: {id: f, run: x, dependencies: first}}`,
	} {
		if ds := check(t, header+task).Diagnostics; len(ds) > 0 {
			t.Errorf("%s: %v", task, ds)
		}
	}
}

func TestProblemsOutsideTasks(t *testing.T) {
	for text, want := range map[string]string{
		`goal: x`: "has no tasks",
		`{targets: [b], tasks: [{id: a, run: x}]}`:                                  `the target "b" is not a task`,
		`{pools: {p: 0}, tasks: [{id: a, run: x}]}`:                                 "at least 1",
		`{env: {A: "${{ tasks.a.output }}"}, tasks: [{id: a, run: x}]}`:             "move this value to the task",
		`{params: {A: {default: x, enum: [y]}}, tasks: [{id: a, run: x}]}`:          "must be one of y",
		`builtins: [read_fil]`:                                                      `did you mean "read_file"`,
		`tools: {t: {description: x}}`:                                              "needs a command",
		`tools: {t: {run: "rm ${{ args.path }}"}}`:                                  "would become code",
		`tools: {t: {run: [bash, -c, "rm ${{ args.path }}"]}}`:                      "would become code",
		`tools: {t: {run: [x], parameters: {type: 3}}}`:                             "not a JSON Schema",
		`tools: {t: {run: ["${{ args.b }}"], parameters: {properties: {a: true}}}}`: `no property "b"`,
	} {
		if err := check(t, text).Err(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
}

func TestAModelsTaskWithManyDependenciesIsSuspect(t *testing.T) {
	p := &plan.Plan{Tasks: []plan.Task{{ID: "merge", Prompt: "x", Origin: &plan.Origin{Model: true}}}}
	for _, id := range strings.Fields("a b c d e") {
		p.Tasks = append(p.Tasks, plan.Task{ID: id})
		p.Tasks[0].Dependencies = append(p.Tasks[0].Dependencies, id)
	}
	if got := summary(validate.Plan(p, validate.Options{})); got != "0:0 warning many_dependencies merge" {
		t.Error(got)
	}
}

func TestManyProblemsAreSummarised(t *testing.T) {
	chain, broken := &plan.Plan{}, &plan.Plan{}
	for i := range 50_000 {
		chain.Tasks = append(chain.Tasks, plan.Task{ID: fmt.Sprint("t", i), Dependencies: []string{fmt.Sprint("t", i-1)}})
		broken.Tasks = append(broken.Tasks, plan.Task{ID: fmt.Sprint("t", i), Dependencies: []string{fmt.Sprint("ghost", i)}})
	}
	if ds := validate.Plan(chain, validate.Options{}).Diagnostics; len(ds) != 12 || !strings.Contains(ds[11].Message, "and 49988 more") {
		t.Errorf("%d diagnostics: %v", len(ds), ds)
	}
	if ds := validate.Plan(broken, validate.Options{}).Diagnostics; len(ds) != plan.MaxDiagnostics+1 {
		t.Errorf("%d diagnostics", len(ds))
	}
}

func TestATimeoutNeedsSomethingToLimit(t *testing.T) {
	r := check(t, `tasks:
  - {id: a, when: x, timeout: 1m, subtasks: [{id: s, run: x}]}
  - {id: b, confirm: Sure, timeout: 1m, subtasks: [{id: s, run: x}]}
  - {id: c, group: true, when: x, timeout: 1m}
  - {id: idle, group: true, timeout: 1m}`)
	if got := summary(r); got != "5:29 error invalid_task idle" {
		t.Error(got)
	}
}
