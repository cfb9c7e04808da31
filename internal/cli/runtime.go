package cli

import (
	"os"
	"runtime/debug"
)

// tuneRuntime sets up Go's runtime for a short-lived program, unless the user has.
func tuneRuntime() {
	// Most of what a run allocates is the plan, which lives to the end, so early collections free little.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(200)
	}
}
