// Package flow runs a graph of typed Go functions, with a journal to resume from and an undo.
//
// # Building a graph
//
// Each task returns a handle for its value, and passing that handle to another task makes the edge. The compiler checks the types:
//
//	g := flow.New("release")
//	image := flow.Task(g, "build", build)            // func(ctx) (Image, error)
//	release := flow.Then(g, "deploy", image, deploy) // func(ctx, Image) (Release, error)
//	release.Check(healthy).Undo(rollback)            // func(ctx, Release) error
//	result, err := g.Run(ctx, flow.Options{Live: true})
//
// [Then2] and [Then3] take more inputs, [Map] fans out over a slice, [Shell] runs a command, and [Input] brings in a flag.
// The methods of [Step] add order, conditions, retries and the rest. [Graph.Run] reports every mistake before anything starts.
//
// # When a run stops
//
// Every value is recorded as its task ends. A later process builds the same graph, and calls [Graph.Resume] to go on, or
// [Graph.Undo] to take the run back. That works after kill -9 too, so a function may be started again though it had its effect:
// give the key from [Current] to a service that takes one, and tell [Checkpoint] what an undo would need.
//
// Nobody can tell which functions a rebuild has changed. So a resume by a rebuilt program keeps no completed Go task unasked,
// unless that has a [Settings].Version. Options.Keep and Options.Redo give the answer.
//
// # The rest of dagrun
//
// A graph becomes a plan, and runs on the engine of the dagrun command, whose "show", "logs" and "report" read its runs.
// This package links no client for a model: package flow/model adds one. docs/flow.md has the rules in full.
package flow
