// A small tool, whose size and imports are tested.
package main

import (
	"context"
	"log"
	"os"

	"example.com/dagrun/flow"
)

func main() {
	g := flow.New("small")
	folder := flow.Task(g, "create", func(context.Context) (string, error) { return os.MkdirTemp(".", "scratch") }).
		Undo(func(_ context.Context, path string) error { return os.Remove(path) })
	flow.Shell(g, "list", `ls -d "$FOLDER"`, map[string]flow.Value[string]{"FOLDER": folder})

	var err error
	switch ctx, opts := context.Background(), (flow.Options{Live: true, Yes: true}); os.Args[1] {
	case "sources":
		flow.Shell(g, "build", "true", nil).With(flow.Settings{Sources: []string{"*"}})
		fallthrough
	case "run":
		_, err = g.Run(ctx, opts)
	case "resume":
		_, err = g.Resume(ctx, "", opts)
	case "undo":
		_, err = g.Undo(ctx, "", opts)
	}
	if err != nil {
		log.Fatal(err)
	}
}
