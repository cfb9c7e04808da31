// Package miswired does not compile.
package miswired

import (
	"context"

	"example.com/dagrun/flow"
)

type (
	Image   string
	Release string
)

func build(context.Context) (Image, error)              { return "", nil }
func deploy(context.Context, Image) (Release, error)    { return "", nil }
func both(context.Context, Image, Release) (int, error) { return 0, nil }
func rollBack(context.Context, Release) error           { return nil }

func wire(g *flow.Graph, images flow.Value[[]Image], on flow.Value[bool]) {
	image := flow.Task(g, "build", build)
	release := flow.Then(g, "deploy", image, deploy).When(on).Check(rollBack).Undo(rollBack)
	flow.Then2(g, "both", image, release, both).After(image, on)
	releases := flow.Map(images, func(i flow.Value[Image]) *flow.Step[Release] { return flow.Then(g, "each", i, deploy) })

	flow.Then(g, "a", release, deploy)                                             // wrong
	flow.Then(g, "b", images, deploy)                                              // wrong
	flow.Then(g, "c", "build", deploy)                                             // wrong
	flow.Then2(g, "d", release, image, both)                                       // wrong
	flow.Map(releases, func(flow.Value[Image]) *flow.Step[Release] { return nil }) // wrong
	flow.Shell(g, "e", "true", map[string]flow.Value[string]{"A": on})             // wrong
	image.Undo(rollBack)                                                           // wrong
	image.Check(rollBack)                                                          // wrong
	image.Cleanup(rollBack)                                                        // wrong
	image.Fallback(release)                                                        // wrong
	release.When(image)                                                            // wrong
}
