// Command dagrun-cluster runs plans across machines, on Temporal.
package main

import (
	"os"

	"example.com/dagrun/internal/cli"
	"example.com/dagrun/internal/cli/clustercli"
)

func main() { os.Exit(cli.Execute(clustercli.Root(), os.Args[1:])) }
