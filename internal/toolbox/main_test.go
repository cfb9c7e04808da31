//go:build linux || darwin

package toolbox

import (
	"context"
	"fmt"
	"os"
	"testing"
	"time"

	"example.com/dagrun/internal/must"
	"example.com/dagrun/internal/proc"
)

// roleVar makes the test binary stand in for an MCP server, or for a run that uses one.
const roleVar = "TOOLBOX_TEST_ROLE"

func TestMain(m *testing.M) {
	var err error
	switch os.Getenv(roleVar) {
	case "server":
		err = serveMCP()
	case "old server", "new server":
		err = serveOneHandshake(os.Getenv(roleVar) == "old server")
	case "client":
		err = spawnAndWait()
	default:
		os.Setenv("GORACE", "atexit_sleep_ms=0")
		os.Exit(m.Run())
	}
	if err != nil {
		fmt.Println("error:", err)
		os.Exit(1)
	}
}

// spawnAndWait has the server start a child, and then waits to be killed.
func spawnAndWait() error {
	ctx := context.Background()
	box, err := Open(ctx, Config{StartServer: StartMCP, Plan: serverPlan(), Env: os.Environ(), Processes: proc.NewProcesses(proc.ProcessConfig{})})
	if err == nil {
		err = box.Call(ctx, Call{Name: "test.spawn", Stdout: os.Stdout})
	}
	if err == nil {
		time.Sleep(10 * time.Minute)
	}
	return err
}

func newProcesses(t *testing.T) *proc.Processes {
	p := proc.NewProcesses(proc.ProcessConfig{RunID: "run-1"})
	t.Cleanup(func() { must.Pass(t, p.Close()) })
	return p
}
