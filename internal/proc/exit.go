package proc

import (
	"fmt"
	"os"
)

// ExitError says how a command failed.
type ExitError struct {
	// Code is the exit status, or 128 plus the number of Signal.
	Code int
	// Signal is what killed the command, or nil.
	Signal os.Signal
}

func (e *ExitError) Error() string {
	switch cause := usualCause(e.Code); {
	case e.Signal == os.Kill:
		return "killed by signal " + signalName(e.Signal) + " (often for lack of memory)"
	case e.Signal != nil:
		return "killed by signal " + signalName(e.Signal)
	case cause != "":
		return fmt.Sprintf("exit status %d (%s)", e.Code, cause)
	}
	return fmt.Sprintf("exit status %d", e.Code)
}

// usualCause says what shells and common tools mean by a status. Any program may exit with any, so it is a hint.
func usualCause(status int) string {
	switch status {
	case 124:
		return `what "timeout" gives when its time is up`
	case 126:
		return "a command is not executable"
	case 127:
		return "a command was not found"
	case 130:
		return "SIGINT: a command was interrupted"
	case 134:
		return "SIGABRT: a command aborted"
	case 137:
		return "SIGKILL: a command was killed, often for lack of memory"
	case 139:
		return "SIGSEGV: a command crashed"
	case 141:
		return `SIGPIPE: a reader such as "head" or "grep -q" closed its pipe early, which pipefail counts as a failure`
	case 143:
		return "SIGTERM: a command was told to stop"
	}
	return ""
}
