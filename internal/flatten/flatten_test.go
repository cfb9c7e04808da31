package flatten_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/flatten"
	"example.com/dagrun/internal/must"
	"example.com/dagrun/internal/refs"
	"example.com/dagrun/plan"
)

// flattened takes the text of plan.yaml, then pairs of other files' names and texts.
func flattened(t *testing.T, text string, others ...string) (*plan.Plan, plan.Diagnostics) {
	t.Helper()
	files := fstest.MapFS{"plan.yaml": {Data: []byte(text)}}
	for i := 0; i < len(others); i += 2 {
		files[others[i]] = &fstest.MapFile{Data: []byte(others[i+1])}
	}
	p, err := plan.LoadFS(files, "plan.yaml")
	if err != nil {
		t.Fatal(err)
	}
	before := string(must.Get(plan.Marshal(p, false)))
	flat, problems := flatten.Plan(p)
	must.Equal(t, string(must.Get(plan.Marshal(p, false))), before)
	return flat, problems
}

func outline(tasks []plan.Task) string {
	var lines []string
	for i := range tasks {
		lines = append(lines, fmt.Sprint(tasks[i].ID, " <- ", strings.Join(fields.Needs(&tasks[i]), " ")))
	}
	return strings.Join(lines, "\n")
}

func TestSubtasksResolveSiblingsFirstAndInherit(t *testing.T) {
	p, problems := flattened(t, `tasks:
  - {id: build, run: x}
  - {id: setup, run: x}
  - id: web
    dependencies: setup
    dir: web
    env: {A: parent, B: parent}
    subtasks:
      - {id: build, run: x}
      - {id: test, run: x, dir: own, env: {B: "${{ tasks.build.output }}"}}`)
	must.Equal(t, len(problems), 0)
	must.Equal(t, outline(p.Tasks), "build <- \nsetup <- \nweb/build <- setup\nweb/test <- setup web/build\nweb <- setup web/build web/test")
	must.Equal(t, fmt.Sprint(p.Tasks[2].Dir, p.Tasks[3].Dir, p.Tasks[3].Env), "webownmap[A:parent B:${{ tasks.web/build.output }}]")
}

func TestMatrices(t *testing.T) {
	p, problems := flattened(t, `tasks:
  - id: b
    matrix: {OS: [linux, mac], ARCH: [x, arm], exclude: {OS: mac, ARCH: x}}
    subtasks: [{id: make, run: x}, {id: pack, run: x, dependencies: make, fallback: {id: alt, run: x, dependencies: make}}]`)
	must.Equal(t, len(problems), 0)
	must.Contain(t, outline(p.Tasks), "b[mac,arm]/pack <- b[mac,arm]/make b[mac,arm]/make\n")
	must.Contain(t, outline(p.Tasks), "\nb <- b[linux,x] b[linux,arm] b[mac,arm]")
	must.Equal(t, flatten.FallbackPatch(&p.Tasks[1]).Tasks[0].ID, "b[linux,x]/alt")
	must.Equal(t, fmt.Sprint(p.Tasks[1].From().Matrix), "map[ARCH:x OS:linux]")

	p, _ = flattened(t, `tasks: [{id: b, run: x, matrix: {A: ["1,2", "1"], B: ["3", "2,3"]}}]`)
	must.Contain(t, outline(p.Tasks), "b <- b[1,2,3] b[1,2,2,3] b[1,3] b[1,2,3#2]")
}

func TestIncludes(t *testing.T) {
	p, problems := flattened(t, `
params: {ENV: {default: dev}}
tasks: [{id: api, plan: svc/api/plan.yaml, params: {STAGE: "${{ params.ENV }}"}}]`,
		"svc/api/plan.yaml", `
params: {STAGE: {enum: [dev, prod]}, LEVEL: {default: 1}}
env: {OWN: x, ENV: shadowed}
targets: [build]
pools: {p: 2}
tools: {t: {run: [./t]}}
tasks:
  - {id: build, tool: t, dir: "out/${{ params.STAGE }}", dependencies: lib}
  - {id: clean, run: x}
  - {id: lib, plan: ../lib.yaml}`,
		"svc/lib.yaml", `tasks: [{id: make, run: x}]`)
	must.Equal(t, len(problems), 0)
	must.Contain(t, outline(p.Tasks), "\napi <- api/build")
	fill := func(i int, env string) (*plan.Task, error) {
		return fields.Fill(&p.Tasks[i], func(refs.Ref) (string, error) { return env, nil })
	}
	build, err := fill(0, "prod")
	must.Equal(t, err, nil)
	must.Equal(t, fmt.Sprintln(build.Dir, build.Env, build.Tool, p.Tools["api/t"].Dir, p.Pools, *build.Params["LEVEL"].Default), "svc/api/out/prod map[OWN:x STAGE:prod] api/t svc/api map[p:2] 1\n")
	lib, _ := fill(2, "dev")
	must.Equal(t, lib.ID+" in "+lib.Dir, "api/lib/make in svc")
	_, err = fill(0, "qa")
	must.Contain(t, err, "must be one of dev, prod")

	edited, _ := flattened(t, `tasks: [{id: a, plan: a.yaml}]`, "a.yaml", `tasks: [{id: x, run: one}]`)
	again, _ := flattened(t, `tasks: [{id: a, plan: a.yaml}]`, "a.yaml", `tasks: [{id: x, run: two}]`)
	must.Equal(t, edited.Digest() == again.Digest(), false)
}

func TestProblemsAndLimits(t *testing.T) {
	ten := "[0, 1, 2, 3, 4, 5, 6, 7, 8, 9]"
	wide := fmt.Sprintf("matrix: {A: %s, B: %[1]s, C: %[1]s, D: %[1]s}", ten)
	var doubling []string
	for i := range 25 {
		doubling = append(doubling, fmt.Sprintf("%d.yaml", i), fmt.Sprintf("tasks: [{id: a, plan: %d.yaml}, {id: b, plan: %[1]d.yaml, env: {N%[1]d: b}}]", i+1))
	}
	for want, files := range map[string][]string{
		"plan.yaml -> a.yaml -> plan.yaml":       {`tasks: [{id: a, plan: a.yaml}]`, "a.yaml", `tasks: [{id: b, plan: ./plan.yaml}]`},
		`plan.yaml:1:23: task "a" includes a.y`:  {`tasks: [{id: a, plan: a.yaml}]`},
		`a.yaml:1:17: unknown field "cmd"`:       {`tasks: [{id: a, plan: a.yaml}]`, "a.yaml", `tasks: [{id: b, cmd: x}]`},
		`did you mean "STAGE"`:                   {`tasks: [{id: a, plan: a.yaml, params: {STAGEE: x}}]`, "a.yaml", `{params: {STAGE: {}}, tasks: [{id: b, run: x}]}`},
		"only the root plan may grant":           {`tasks: [{id: a, plan: a.yaml}]`, "a.yaml", `{builtins: [http], tasks: [{id: b, run: x}]}`},
		"has no values":                          {`tasks: [{id: a, run: x, matrix: {A: []}}]`},
		`has no value "linus" to exclude; did y`: {`tasks: [{id: a, run: x, matrix: {A: [linux], exclude: [{A: linus}]}}]`},
		"1000000 combinations":                   {"tasks: [{id: a, run: x, " + strings.Replace(wide, "{", "{E: "+ten+", F: "+ten+", ", 1) + "}]"},
		"expands to more than":                   {"tasks: [{id: a, " + wide + ", subtasks: [{id: b, run: x, " + wide + "}]}]"},
		"more than 20000000 dependencies":        {"tasks: [{id: a, run: x, " + wide + ", dependencies: [" + strings.Repeat("b, ", 2001) + "]}]"},
		"nest more than 32":                      {"tasks: " + strings.Repeat("[{id: a, subtasks: ", 40) + "[]" + strings.Repeat("}]", 40)},
		"more than 10000 includes":               append([]string{`tasks: [{id: a, plan: 0.yaml}]`}, doubling...),
	} {
		_, problems := flattened(t, files[0], files[1:]...)
		must.Contain(t, problems, want)
	}
}
