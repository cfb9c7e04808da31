// Package dagrun runs plans as the dagrun command does: with processes and Go functions, a journal
// to resume from, masking of secrets and, only when asked, a model that plans and repairs.
//
// # Running a plan
//
// A plan is a list of tasks with dependencies. Read one with [plan.Load] or [plan.Parse], or build a [plan.Plan] in code,
// and hand it to [Exec], which checks all of it before anything starts:
//
//	p, err := plan.Load("plan.yaml")
//	result, err := dagrun.Exec(ctx, p, dagrun.Options{Concurrency: 4})
//	fmt.Println(result.Task("build").Output)
//
// The library prints nothing. Set [Options.OnEvent] to watch a run, and cancel the context to stop it.
// [Options.Tools] lets tasks call your Go functions: see [tool.New].
//
// # When a run fails
//
// The error is nil only if the run succeeded. With errors.As it gives a [plan.Diagnostics] for a bad plan, a
// [*UsageError] for a bad call, and a [*scheduler.TaskError] for a task that failed.
//
// Every run is recorded in a state folder beside the plan. Give [Result].RunID to [Resume] to go on from where the run
// stopped, also in another process, or to [Undo] to run each task's "undo", dependents first.
//
// # With a model
//
// Nothing is sent to a model unless an option or a function asks for one. [Options.Replan] lets it repair failures,
// [Plan] has it write a plan for a goal, and [Run] does both and runs the plan.
//
// # Other packages
//
// Package flow runs typed Go functions on this engine, with edges that the compiler checks.
// For a graph of Go functions with no processes and no journal, [scheduler.Run] is smaller.
// Package cluster runs the same plans on several machines.
package dagrun
