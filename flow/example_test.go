package flow_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"example.com/dagrun/flow"
)

// inScratch returns options whose state folder is temporary, and the function that removes it.
func inScratch() (flow.Options, func()) {
	dir, err := os.MkdirTemp("", "flow")
	if err != nil {
		log.Fatal(err)
	}
	return flow.Options{Dir: dir, Yes: true}, func() { _ = os.RemoveAll(dir) }
}

func Example() {
	type Image struct{ Tag string }
	type Release struct{ Name string }
	ctx := context.Background()
	opts, remove := inScratch()
	defer remove()

	g := flow.New("release")
	image := flow.Task(g, "build", func(context.Context) (Image, error) { return Image{"v2"}, nil })
	release := flow.Then(g, "deploy", image, func(_ context.Context, i Image) (Release, error) { return Release{"web-" + i.Tag}, nil })
	release.Undo(func(_ context.Context, r Release) error {
		fmt.Println("rolling back", r.Name)
		return nil
	})

	result, _ := g.Run(ctx, opts)
	fmt.Println(release.Get(result))
	_, err := g.Undo(ctx, result.RunID, opts) // or in another process
	fmt.Println(err)
	// Output:
	// {web-v2} <nil>
	// rolling back web-v2
	// <nil>
}

func ExampleMap() {
	opts, remove := inScratch()
	defer remove()

	g := flow.New("lengths")
	words := flow.Input(g, "words", &[]string{"one", "three", "one"})
	lengths := flow.Map(words, func(word flow.Value[string]) *flow.Step[int] {
		return flow.Then(g, "count", word, func(_ context.Context, w string) (int, error) { return len(w), nil })
	})

	result, _ := g.Run(context.Background(), opts)
	fmt.Println(lengths.Get(result))
	// Output: [3 5 3] <nil>
}

func ExampleGraph_Resume() {
	ctx := context.Background()
	opts, remove := inScratch()
	defer remove()

	outage := errors.New("the registry is down")
	g := flow.New("publish")
	version := flow.Shell(g, "version", "echo 1.4.0", nil)
	flow.Then(g, "push", version, func(ctx context.Context, v string) (struct{}, error) {
		fmt.Println("pushing", v, "attempt", flow.Current(ctx).Attempt)
		return struct{}{}, outage
	}).With(flow.Settings{Attempts: 2})

	_, err := g.Run(ctx, opts)
	fmt.Println(err)
	outage = nil
	_, err = g.Resume(ctx, "", opts)
	fmt.Println(err)
	// Output:
	// pushing 1.4.0 attempt 1
	// pushing 1.4.0 attempt 2
	// task "push": the registry is down
	// pushing 1.4.0 attempt 1
	// <nil>
}
