package validate_test

import (
	"testing"

	"example.com/dagrun/plan"
	"example.com/dagrun/validate"
)

func TestRecordedPlanKeepsItsHabits(t *testing.T) {
	for _, task := range []plan.Task{
		{ID: "a", Run: plan.Command{Script: "date"}, Env: map[string]string{"PATH": "bin:$PATH"}},
		{ID: "a", Run: plan.Command{Argv: []string{"mkdir -p out"}}},
	} {
		for _, recorded := range []bool{false, true} {
			err := validate.Plan(&plan.Plan{Tasks: []plan.Task{task}, Flat: recorded}, validate.Options{}).Err()
			if (err == nil) != recorded {
				t.Errorf("%v, recorded %v: %v", task, recorded, err)
			}
		}
	}
}

func TestModelCannotHandAVariableToATool(t *testing.T) {
	for _, model := range []bool{false, true} {
		task := plan.Task{ID: "a", Tool: "t", Args: plan.Args{"url": "${{ env.HOME }}"}, Origin: &plan.Origin{Model: model}}
		err := validate.Plan(&plan.Plan{Tasks: []plan.Task{task}}, validate.Options{AnyTool: true}).Err()
		if (err != nil) != model {
			t.Errorf("by a model %v: %v", model, err)
		}
	}
}
