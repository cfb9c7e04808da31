package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"syscall"

	"github.com/go-json-experiment/json"

	"example.com/dagrun/internal/environ"
	"example.com/dagrun/internal/proc"
	"example.com/dagrun/plan"
)

// Exit statuses, as env and timeout use them.
const (
	helperFailed = 125
	cannotStart  = 127
)

func serveAsHelper() {
	if len(os.Args) > 2 && os.Args[1] == helperFlag {
		syscall.Exit(help(os.Args[2], os.Args[3:]))
	}
}

func help(role string, args []string) (status int) {
	var err error
	switch {
	case role == superviseRole && len(args) == 1:
		if status, err = supervise(args[0]); err != nil {
			err = os.WriteFile(failureFile(args[0]), []byte(err.Error()), 0o600)
			status = helperFailed
		}
	case role == confineRole:
		_, err = syscall.Write(supervisorFD, []byte(confine().Error()))
		status = helperFailed
	case role == runRole:
		status, err = runJob()
	case role == goCacheRole && len(args) == 2:
		err = serveGoCache(os.Stdin, os.Stdout, args[0], args[1])
	default:
		err = fmt.Errorf("%s is for dagrun's own use", helperFlag)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "dagrun:", err)
		return max(status, helperFailed)
	}
	return status
}

// readJob leaves the file's offset alone, since each helper in turn has the same file as its stdin.
func readJob(file *os.File) (*job, error) {
	j := new(job)
	return j, json.UnmarshalRead(io.NewSectionReader(file, 0, math.MaxInt64), j)
}

// runJob is confined already. It starts the command as an unconfined one would be started.
func runJob() (status int, err error) {
	j, err := readJob(os.Stdin)
	if err != nil {
		return helperFailed, err
	}
	if j.Script == "" && len(j.Argv) == 0 {
		// The supervisor can answer this only if it may read a command's memory.
		_, err = os.ReadFile("/proc/self/stat")
		return 0, err
	}
	// proc takes from these its folder for scripts, and an interpreter that the command's PATH lacks.
	err = errors.Join(os.Setenv("TMPDIR", environ.Get(j.Env, "TMPDIR")), os.Setenv("PATH", "/usr/local/bin:/usr/bin:/bin"))
	if err != nil {
		return helperFailed, err
	}
	processes := proc.NewProcesses(proc.ProcessConfig{RunID: os.Getenv("DAGRUN_RUN_ID")})
	defer processes.Close()
	err = processes.Run(context.Background(), proc.Command{
		Run: plan.Command{Script: j.Script, Argv: j.Argv}, Shell: j.Shell, Args: j.Args, Dir: j.Dir, Env: j.Env,
		Stdout: os.Stdout, Stderr: os.Stderr,
	})
	if exit, ok := errors.AsType[*proc.ExitError](err); ok {
		return exit.Code, nil
	} else if err != nil {
		return cannotStart, err
	}
	return 0, nil
}
