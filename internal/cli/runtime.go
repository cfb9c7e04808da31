package cli

import (
	"os"
	"runtime"
	"runtime/debug"
)

const minProcs = 6

// tuneRuntime sets up Go's runtime for a short-lived program, unless the user has.
func tuneRuntime() {
	// A thread that is starting a process holds one of Go's processors while it does nothing but wait.
	if os.Getenv("GOMAXPROCS") == "" && runtime.GOMAXPROCS(0) < minProcs {
		runtime.GOMAXPROCS(minProcs)
	}
	// Most of what a run allocates is the plan, which lives to the end, so early collections free little.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(200)
	}
}
