package validate_test

import (
	"testing"

	"example.com/dagrun/internal/must"
	"example.com/dagrun/plan"
	"example.com/dagrun/validate"
)

func TestFieldsThatContradictAService(t *testing.T) {
	for task, want := range map[string]string{
		`{id: a, service: true, run: x, once: true}`:                                 `cannot have "once"`,
		`{id: a, service: true, run: x, undo: x}`:                                    `cannot have "undo"`,
		`{id: a, service: true, run: x, generates: x}`:                               `cannot have "generates"`,
		`{id: a, service: true, run: x, cutoff: true}`:                               `cannot have "cutoff"`,
		`{id: a, service: true, run: x, expect: x}`:                                  `cannot have "expect"`,
		`{id: a, service: true, run: x, interactive: true}`:                          `cannot have "interactive"`,
		`{id: a, secret: true, subtasks: [{id: b, service: true, run: x}]}`:          `cannot have "secret"`,
		`{id: a, service: true, prompt: x}`:                                          `needs "run"`,
		`{id: a, service: true, subtasks: [{id: b, run: x}]}`:                        `no action of its own for "service"`,
		`{id: a, service: true, run: x}, {id: b, run: [x, "${{ tasks.a.output }}"]}`: `gives no output`,
	} {
		report := validate.Plan(must.Get(plan.Parse([]byte("tasks: ["+task+"]"), "plan.yaml")), validate.Options{})
		must.Fail(t, report.Err(), want)
	}
}
