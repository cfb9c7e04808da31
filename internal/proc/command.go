// Package proc starts, signals and watches the processes of a run.
package proc

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"

	"example.com/dagrun/plan"
)

const (
	runIDVar = "DAGRUN_RUN_ID"
	// markVar is different for each command. It identifies processes that have left their session and lost their parent.
	markVar = "DAGRUN_PROCESS_MARK"
)

// Command is one script or argv to run.
type Command struct {
	Run plan.Command
	// Shell is the interpreter of a script, with any flags. Empty means bash.
	Shell string
	// Args are "$@" of a script, and are appended to an argv.
	Args []string
	Dir  string
	// Env is the whole environment, as NAME=VALUE. Later entries win.
	Env []string
	// Stdout and Stderr are never called at the same time, nor after Run returns.
	// Nil discards. An error from either stops the command.
	Stdout, Stderr io.Writer
	// Terminal gives the command this process's own stdin and terminal, and its stdout and stderr where those above are nil.
	Terminal bool

	// Server marks a command that runs until it is stopped. It waits for no other, and leaves nothing in the background.
	Server bool
	// Started, if set, is called once there is a process, and Exited when that has gone. Its children may take longer.
	Started, Exited func()
	// Requests makes it a server, and is its stdin.
	Requests *os.File
}

func (c *Command) isServer() bool { return c.Server || c.Requests != nil }

// check rejects what exec cannot pass to a process. Its errors never quote a value, which may be secret.
func (c *Command) check() error {
	const noNUL = "%s holds a NUL byte, which a process cannot be given; pass it in a file, or encode it"
	hasNUL := func(s string) bool { return strings.IndexByte(s, 0) >= 0 }
	switch {
	case c.Run.IsZero():
		return errors.New("there is no command to run")
	case hasNUL(c.Run.Script):
		return fmt.Errorf(noNUL, "the script")
	case hasNUL(c.Dir):
		return fmt.Errorf(noNUL, "the folder's name")
	}
	if i := slices.IndexFunc(slices.Concat(c.Run.Argv, c.Args), hasNUL); i >= 0 {
		return fmt.Errorf(noNUL, fmt.Sprintf("argument %d", i))
	}
	if i := slices.IndexFunc(c.Env, hasNUL); i >= 0 {
		return fmt.Errorf(noNUL, fmt.Sprintf("environment variable %q", envName(c.Env[i])))
	}
	return nil
}

func envName(entry string) string {
	name, _, _ := strings.Cut(entry, "=")
	return name
}

// lastWins keeps the last value of each variable, in place. Given duplicates, most programs would read the first.
func lastWins(env []string) []string {
	places := make(map[string]int, len(env))
	kept := env[:0]
	for _, entry := range env {
		name := envName(entry)
		if at, seen := places[name]; seen {
			kept[at] = entry
		} else {
			places[name] = len(kept)
			kept = append(kept, entry)
		}
	}
	return kept
}

// explain turns a failure to start argv into an error that names the thing at fault.
func (c *Command) explain(argv []string, path string, err error) error {
	switch info, statErr := os.Stat(c.Dir); {
	case errors.Is(statErr, fs.ErrNotExist):
		return fmt.Errorf("folder %s does not exist; create it in an earlier task, or correct dir", c.Dir)
	case statErr != nil:
		return fmt.Errorf("cannot use the folder: %w", statErr)
	case !info.IsDir():
		return fmt.Errorf("%s is not a folder; correct dir", c.Dir)
	}
	program := argv[0]
	switch {
	case path == "" && program == defaultShell && c.Run.Script != "":
		return errors.New("bash is not on PATH, and scripts need it; install it, name another interpreter with shell, or write run as a list")
	case len(c.Run.Argv) > 0 && strings.Contains(program, " ") && errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("there is no program %q; a list is one program and its arguments, so write commands as the lines of one string", program)
	case path == "":
		return fmt.Errorf("program %q is not on PATH; install it, or give its path", program)
	case errors.Is(err, syscall.E2BIG):
		return c.tooLarge(argv)
	case errors.Is(err, syscall.ENOEXEC):
		return fmt.Errorf("cannot start %q: %w; a script needs a #! line", program, err)
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("cannot start %q in %s: %w; it must be an executable file (chmod +x)", program, c.Dir, err)
	case errors.Is(err, fs.ErrNotExist):
		if _, statErr := os.Stat(path); statErr == nil {
			return fmt.Errorf("cannot start %q: its interpreter is missing; check its #! line, also for a CRLF ending", program)
		}
		return fmt.Errorf("program %q does not exist (looked for %s)", program, path)
	}
	return fmt.Errorf("cannot start %q: %w", program, err)
}

func (c *Command) tooLarge(argv []string) error {
	largest, size := "", 0
	for i, arg := range argv {
		if len(arg) > size {
			largest, size = fmt.Sprintf("argument %d", i), len(arg)
		}
	}
	for _, entry := range c.Env {
		if name := envName(entry); len(entry)-len(name)-1 > size {
			largest, size = "environment variable "+name, len(entry)-len(name)-1
		}
	}
	return fmt.Errorf("the environment and arguments are too large for a process; the largest is %s, at %d bytes; pass it in a file", largest, size)
}

// Interrupted is the cause of a context that a signal cancelled. Processes get the same signal.
type Interrupted struct{ Signal os.Signal }

func (e Interrupted) Error() string { return "stopped by signal: " + e.Signal.String() }

// Unwrap makes an interruption count as a cancellation.
func (e Interrupted) Unwrap() error { return context.Canceled }
