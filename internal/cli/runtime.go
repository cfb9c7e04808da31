package cli

import (
	"os"
	"runtime"
	"runtime/debug"
	"sync"
)

const (
	ballastBytes = 16 << 20
	minProcs     = 6
)

// tuneCollector suits Go's collector to a program whose allocations, the plan above all, mostly live to its end.
// The ballast is never touched, so it takes no memory; while it is kept alive, it puts off collections of a small heap.
func tuneCollector() (ballast []byte) {
	if os.Getenv("GOGC") != "" {
		return nil
	}
	percent := debug.SetGCPercent(-1)
	defer debug.SetGCPercent(2 * percent)
	return make([]byte, ballastBytes)
}

// tuneForProcesses is for a run that starts them: a thread in fork holds one of Go's processors while it only waits.
var tuneForProcesses = sync.OnceFunc(func() {
	if os.Getenv("GOMAXPROCS") == "" && runtime.GOMAXPROCS(0) < minProcs {
		runtime.GOMAXPROCS(minProcs)
	}
})
