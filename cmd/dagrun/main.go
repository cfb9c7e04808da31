// Command dagrun validates and runs plans of tasks.
package main

import (
	"os"

	"example.com/dagrun/internal/cli"
)

func main() { os.Exit(cli.Execute(cli.Root(), os.Args[1:])) }
