// Command model measures dagrun on a real model, beside a baseline on the same model.
// OPENAI_BASE_URL, OPENAI_API_KEY and DAGRUN_MODEL say which.
package main

import (
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"os/signal"
	"slices"
	"strings"
)

type command func(ctx context.Context, args []string, stdout io.Writer) error

func main() { os.Exit(dispatch(os.Args[1:])) }

func dispatch(args []string) int {
	commands := map[string]command{
		"plan": planCommand, "repair": repairCommand, "latency": latencyCommand, "learn": learnCommand,
	}
	if len(args) == 0 || commands[args[0]] == nil {
		fmt.Fprintf(os.Stderr, "usage: go run ./bench/model %s [-h] ...\n", strings.Join(slices.Sorted(maps.Keys(commands)), "|"))
		return 2
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if err := commands[args[0]](ctx, args[1:], os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		return 1
	}
	return 0
}
