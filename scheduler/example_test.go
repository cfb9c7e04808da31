package scheduler_test

import (
	"context"
	"errors"
	"fmt"

	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

func ExampleRun() {
	p := &plan.Plan{Tasks: []plan.Task{{ID: "a"}, {ID: "b", Dependencies: []string{"a"}}}}
	result, err := scheduler.Run(context.Background(), p, func(_ context.Context, t *plan.Task) (string, error) {
		return t.ID + " is done", nil
	}, scheduler.Options{Concurrency: 4})
	fmt.Println(result.Task("b").Output, err)
	// Output: b is done <nil>
}

// A fallback takes the place of a task that fails, and dependents read its output.
func ExampleRun_fallback() {
	p := &plan.Plan{Tasks: []plan.Task{
		{ID: "fetch", Fallback: []plan.Task{{ID: "mirror"}}},
		{ID: "load", Env: map[string]string{"FROM": "${{ tasks.fetch.output }}"}},
	}}
	result, _ := scheduler.Run(context.Background(), p, func(_ context.Context, t *plan.Task) (string, error) {
		switch t.ID {
		case "fetch":
			return "", errors.New("the server is down")
		case "mirror":
			return "the mirror", nil
		}
		return "loaded from " + t.Env["FROM"], nil
	}, scheduler.Options{})
	fmt.Println(result.Task("fetch").Status, "and", result.Task("load").Output)
	// Output: replaced and loaded from the mirror
}

// Repair patches the region behind a failure, while the rest keeps running.
func ExampleOptions_repair() {
	unlocked := false
	p := &plan.Plan{Tasks: []plan.Task{{ID: "migrate"}}}
	result, err := scheduler.Run(context.Background(), p, func(_ context.Context, t *plan.Task) (string, error) {
		if unlocked = unlocked || t.ID == "unlock"; !unlocked {
			return "", errors.New("a stale lock")
		}
		return "", nil
	}, scheduler.Options{Repair: func(_ context.Context, incident *scheduler.Incident) (*plan.Patch, error) {
		fmt.Println(incident.Task.ID, "met", incident.Error)
		return &plan.Patch{Decision: plan.DecideFix, Tasks: []plan.Task{{ID: "unlock", Description: "Remove the lock"}}}, nil
	}})
	fmt.Println(result.Task("migrate").Status, err)
	// Output:
	// migrate met a stale lock
	// completed <nil>
}
