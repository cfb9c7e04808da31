package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"example.com/dagrun/internal/paths"
	"example.com/dagrun/internal/proc"
	"example.com/dagrun/plan"
)

// DefaultTimeout is how long a command may run.
const DefaultTimeout = 5 * time.Minute

const (
	self        = "/proc/self/exe"
	helperFlag  = "--dagrun-sandbox-helper"
	goCacheRole = "go-cache"
	// A command passes through these in turn, each a new start of this executable.
	superviseRole, confineRole, runRole = "supervise", "confine", "run"
)

var (
	// ErrUnavailable is wrapped by the error that says why a command could not be confined. The command has not run.
	ErrUnavailable = errors.New("there is no sandbox")
	// ErrTimeout is wrapped by the error for a command that reached its time limit.
	ErrTimeout = errors.New("timed out")
)

// Limits are the choices about one command.
type Limits struct {
	// Timeout replaces DefaultTimeout.
	Timeout time.Duration
	// Network opens TCP and UDP to every address, those of this machine included.
	Network bool
}

// Support is what this machine's sandbox is made of. It confines as much with any of these values.
type Support struct {
	// Landlock is the ABI version in use.
	Landlock int
	// Loopback says that a command has a loopback of its own. Without one, it can open no TCP or UDP socket at all.
	Loopback bool
}

func (s Support) String() string {
	network := "no network, and no loopback, since user namespaces are unavailable"
	if s.Loopback {
		network = "no network but a private loopback"
	}
	return fmt.Sprintf("Landlock ABI %d and seccomp: writes only in the copy; reads only there and in toolchains; "+
		"no signal to or socket of another process; %s", s.Landlock, network)
}

// Available tries the sandbox, once, and says what it enforces or why there is none.
func Available() (Support, error) { return available() }

// job is what the helper processes are told.
type job struct {
	Support
	Network            bool
	Readable, Writable []string
	// A job with neither Script nor Argv is a trial.
	Script, Shell, Dir string
	Argv, Args, Env    []string
}

// Run is processes.Run, confined to the copy. When it returns, all that the command started has ended.
//
// The command's Dir is relative to the project or absolute. There, in its text and in its environment, the project's path
// comes to mean the copy. Its environment is the caller's, less what holds a secret, with its own home and temporary folder.
func (c *Copy) Run(ctx context.Context, processes *proc.Processes, command proc.Command, limits Limits) error {
	support, err := Available()
	if err != nil {
		return err
	}
	j, err := c.newJob(command, support, limits.Network)
	if err != nil {
		return err
	}
	file, err := j.save(c.scratch.dir)
	if err != nil {
		return err
	}
	defer os.Remove(file)
	defer runtime.KeepAlive(c) // collecting it would close the watcher's pipe, and so remove the copy

	timeout := cmp.Or(limits.Timeout, DefaultTimeout)
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("%w after %s", ErrTimeout, timeout))
	defer cancel()
	// The helper starts unconfined, so it gets neither the command's folder nor its variables, such as LD_PRELOAD.
	err = processes.Run(ctx, proc.Command{
		Run: plan.Command{Argv: []string{helperProgram(), helperFlag, superviseRole, file}},
		Dir: "/", Env: helperEnviron(), Stdout: command.Stdout, Stderr: command.Stderr,
	})
	reason, _ := os.ReadFile(failureFile(file))
	if len(reason) > 0 && ctx.Err() == nil {
		return fmt.Errorf("%w: %s", ErrUnavailable, reason)
	}
	return err
}

// helperEnviron is what this executable may need in order to start.
func helperEnviron() []string { return []string{"LD_LIBRARY_PATH=" + os.Getenv("LD_LIBRARY_PATH")} }

// failureFile is where the helper says why it could not confine a job. No command can write there.
func failureFile(jobFile string) string { return jobFile + ".failure" }

func (c *Copy) newJob(command proc.Command, support Support, network bool) (*job, error) {
	if command.Terminal || command.Requests != nil {
		return nil, errors.New("a command in the sandbox can have neither the terminal nor any input")
	}
	if command.Run.IsZero() {
		return nil, errors.New("there is no command to run")
	}
	dir := filepath.Clean(c.relocate(command.Dir))
	if !filepath.IsAbs(dir) {
		dir = filepath.Join(c.Dir, dir)
	}
	if !paths.Within(c.Dir, dir) {
		return nil, fmt.Errorf("folder %s is outside the project, so it is not in the copy", command.Dir)
	}
	tools, err := c.toolchains()
	if err != nil {
		return nil, fmt.Errorf("cannot make a home folder for the sandbox: %w", err)
	}
	home := tools.offlineHome
	if network {
		home = tools.onlineHome
	}
	return &job{
		Support: support, Network: network, Readable: tools.readable, Writable: []string{c.tree, c.scratch.temp(), home},
		Script: c.relocate(command.Run.Script), Argv: c.relocateAll(command.Run.Argv),
		Shell: c.relocate(command.Shell), Args: c.relocateAll(command.Args), Dir: dir,
		Env: append(c.environ(command.Env, home, network), tools.golang.environ(home, network)...),
	}, nil
}

func (c *Copy) relocateAll(texts []string) []string {
	var moved []string
	for _, text := range texts {
		moved = append(moved, c.relocate(text))
	}
	return moved
}

// elsewhere are the variables that would send a tool to a folder that it cannot write, and not to its default in the home folder.
var elsewhere = []string{
	"XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_RUNTIME_DIR", "TMP", "TEMP", "GOENV", "GOTMPDIR",
	"CARGO_HOME", "GRADLE_USER_HOME", "NPM_CONFIG_CACHE", "NPM_CONFIG_USERCONFIG", "PIP_CACHE_DIR", "UV_CACHE_DIR", "CCACHE_DIR",
	"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_CONFIG_GLOBAL",
	"DAGRUN_CACHE_DIR", "DAGRUN_CACHE_URL", "DAGRUN_CACHE_TOKEN",
}

func (c *Copy) environ(given []string, home string, network bool) []string {
	env := c.relocateAll(slices.DeleteFunc(slices.Clone(given), func(entry string) bool {
		name, value, _ := strings.Cut(entry, "=")
		return slices.Contains(elsewhere, strings.ToUpper(name)) || c.options.HoldsSecret(value)
	}))
	env = append(env, "HOME="+home, "TMPDIR="+c.scratch.temp())
	if !network {
		// These would otherwise retry for minutes before they look in their caches or give up.
		env = append(env, "npm_config_offline=true", "CARGO_NET_OFFLINE=true", "UV_OFFLINE=1", "PIP_RETRIES=0")
	}
	return env
}

func (j *job) save(dir string) (path string, err error) {
	file, err := os.CreateTemp(dir, "dagrun-job-")
	if err != nil {
		return "", err
	}
	return file.Name(), errors.Join(json.MarshalWrite(file, j, jsontext.AllowInvalidUTF8(true)), file.Close())
}
