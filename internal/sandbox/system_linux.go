package sandbox

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"syscall"

	ll "github.com/landlock-lsm/go-landlock/landlock/syscall"
)

// The Landlock ABI versions that matter here.
const (
	oldestABI     = 3 // stops truncation
	ioctlABI      = 5
	scopeABI      = 6 // stops signals and abstract sockets
	unixSocketABI = 9
)

var available = sync.OnceValues(func() (Support, error) {
	abi, _ := ll.LandlockGetABIVersion()
	return probe(abi)
})

// probe confines a trial job, since settings such as AppArmor's let a user namespace be made but not used.
func probe(abi int) (Support, error) {
	switch {
	case runtime.GOARCH != "amd64" && runtime.GOARCH != "arm64":
		return Support{}, fmt.Errorf("%w on %s: it needs amd64 or arm64", ErrUnavailable, runtime.GOARCH)
	case abi <= 0:
		return Support{}, fmt.Errorf("%w: Landlock is off, or a container blocks it; it needs Linux 6.2 with landlock in lsm=",
			ErrUnavailable)
	case abi < oldestABI:
		return Support{}, fmt.Errorf("%w: this kernel has Landlock ABI %d, and it needs %d (Linux 6.2)",
			ErrUnavailable, abi, oldestABI)
	}
	var err error
	for _, loopback := range []bool{true, false} {
		support := Support{Landlock: abi, Loopback: loopback}
		if err = try(support); err == nil {
			return support, nil
		}
	}
	return Support{}, fmt.Errorf("%w: %w", ErrUnavailable, err)
}

func try(support Support) error {
	file, err := (&job{Support: support, Readable: []string{"/"}}).save("")
	if err != nil {
		return err
	}
	defer os.Remove(file)
	defer os.Remove(failureFile(file))
	trial := exec.Command(helperProgram(), helperFlag, superviseRole, file)
	trial.Dir, trial.Env = "/", helperEnviron()
	out, err := trial.CombinedOutput()
	if err != nil {
		reason, _ := os.ReadFile(failureFile(file))
		return fmt.Errorf("%s", cmp.Or(string(reason), string(out), err.Error()))
	}
	return nil
}

func changeTime(info fs.FileInfo) int64 { return info.Sys().(*syscall.Stat_t).Ctim.Nano() }
