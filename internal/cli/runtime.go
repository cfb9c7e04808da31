package cli

import (
	"os"
	"runtime"
	"runtime/debug"
	"sync"
)

const (
	// firstHeapFactor raises the heap at which the first collection starts, from 4 MiB.
	firstHeapFactor = 12
	minProcs        = 6
)

// tuneCollector doubles GOGC, because most allocations live until the program ends: validating 100,000 tasks
// takes 167 ms of CPU, against 201 ms. Until the first collection it is far higher, so that most runs need none:
// validating 10,000 tasks takes 17 ms of CPU, against 26 ms.
func tuneCollector() {
	if os.Getenv("GOGC") != "" {
		return
	}
	const usual = 100
	debug.SetGCPercent(firstHeapFactor * usual)
	runtime.AddCleanup(new([]byte), func(percent int) { debug.SetGCPercent(percent) }, 2*usual)
}

// tuneForProcesses raises GOMAXPROCS, because a thread in fork blocks without releasing its P.
// On two cores, 500 short commands at -j 4 take 216 ms, against 244 ms.
var tuneForProcesses = sync.OnceFunc(func() {
	if os.Getenv("GOMAXPROCS") == "" && runtime.GOMAXPROCS(0) < minProcs {
		runtime.GOMAXPROCS(minProcs)
	}
})
