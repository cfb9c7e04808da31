package dagrun_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"example.com/dagrun"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
	"example.com/dagrun/tool"
)

// setUp parses a plan, and makes a folder for it to run in.
func setUp(text string) (p *plan.Plan, dir string) {
	p, err := plan.Parse([]byte(text), "plan.yaml")
	if err != nil {
		log.Fatal(err)
	}
	if dir, err = os.MkdirTemp("", "example"); err != nil {
		log.Fatal(err)
	}
	return p, dir
}

// A command's output goes to a Go function.
func Example() {
	p, dir := setUp(`
tasks:
  - {id: who, run: echo world}
  - {id: greet, tool: greet, args: {name: "${{ tasks.who.output }}"}}
`)
	defer os.RemoveAll(dir)
	type greeting struct {
		Name string `json:"name"`
	}
	greet := tool.New("greet", "Greet someone", func(_ context.Context, g greeting) (string, error) {
		return "Hello, " + g.Name, nil
	})

	result, err := dagrun.Exec(context.Background(), p, dagrun.Options{Dir: dir, Tools: []tool.Func{greet}})
	fmt.Println(result.Task("greet").Output, err)
	// Output: Hello, world <nil>
}

// A run that failed goes on from where it stopped.
func ExampleResume() {
	p, dir := setUp(`
tasks:
  - {id: build, run: echo built}
  - {id: deploy, dependencies: build, run: test -e approved}
`)
	defer os.RemoveAll(dir)
	ctx, opts := context.Background(), dagrun.Options{Dir: dir}
	opts.OnEvent = func(e scheduler.Event) {
		if e.Type == scheduler.TaskStarted {
			fmt.Println("starting", e.Task)
		}
	}

	result, err := dagrun.Exec(ctx, p, opts)
	if failure, ok := errors.AsType[*scheduler.TaskError](err); ok {
		fmt.Println(failure.Task, "failed:", failure.Err)
	}
	_ = os.WriteFile(dir+"/approved", nil, 0o600)
	result, err = dagrun.Resume(ctx, result.RunID, opts)
	fmt.Println(result.Status, err)
	// Output:
	// starting build
	// starting deploy
	// deploy failed: exit status 1
	// starting deploy
	// completed <nil>
}

// A run is taken back, dependents first.
func ExampleUndo() {
	p, dir := setUp(`
tasks:
  - {id: folder, run: mkdir site, undo: rmdir site}
  - {id: page, dependencies: folder, run: touch site/index.html, undo: rm site/index.html}
`)
	defer os.RemoveAll(dir)
	ctx, opts := context.Background(), dagrun.Options{Dir: dir, Yes: true}
	result, _ := dagrun.Exec(ctx, p, opts)

	opts.OnEvent = func(e scheduler.Event) {
		if e.Type == scheduler.TaskCompleted {
			fmt.Println("undid", e.Task)
		}
	}
	_, err := dagrun.Undo(ctx, result.RunID, opts)
	fmt.Println(err)
	// Output:
	// undid page
	// undid folder
	// <nil>
}
