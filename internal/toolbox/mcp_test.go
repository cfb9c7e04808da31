//go:build linux || darwin

package toolbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"example.com/dagrun/internal/must"
	"example.com/dagrun/internal/proc"
	"example.com/dagrun/internal/proc/proctest"
	"example.com/dagrun/plan"
)

type addArgs struct {
	A int `json:"a"`
	B int `json:"b"`
}

// echoSchema has a hostname as zod writes one, and Python's "int | None".
const echoSchema = `{"type":"object","properties":{
	"id":{"type":"integer","default":12345678901234567891},
	"host":{"type":"string","pattern":"^(?=.{1,253}\\.?$)[a-z0-9.-]+$"},
	"count":{"anyOf":[{"type":"integer"},{"type":"null"}]},
	"data":{"type":"object"}}}`

func serveMCP() error {
	s := mcp.NewServer(&mcp.Implementation{Name: "test", Version: "1"}, nil)
	mcp.AddTool(s, &mcp.Tool{Name: "add", Description: "Add two numbers.", Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true}},
		func(_ context.Context, _ *mcp.CallToolRequest, args addArgs) (*mcp.CallToolResult, map[string]int, error) {
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "done"}}}, map[string]int{"sum": args.A + args.B}, nil
		})
	for name, fn := range map[string]func(context.Context) (string, error){
		"env": func(context.Context) (string, error) {
			text, err := exec.Command("sh", "-c", "echo $GREETING$OPENAI_API_KEY").Output()
			return string(text), err
		},
		"fail": func(context.Context) (string, error) { return "", errors.New("out of paper") },
		"hang": func(ctx context.Context) (string, error) { <-ctx.Done(); return "", ctx.Err() },
		"crash": func(context.Context) (string, error) {
			fmt.Fprintln(os.Stderr, "fatal flaw")
			os.Exit(7)
			return "", nil
		},
		"spawn": func(context.Context) (string, error) {
			child := exec.Command("sleep", "600")
			if err := child.Start(); err != nil {
				return "", err
			}
			return fmt.Sprintf("pid %d\npid %d\n", os.Getpid(), child.Process.Pid), nil
		},
	} {
		mcp.AddTool(s, &mcp.Tool{Name: name}, func(ctx context.Context, _ *mcp.CallToolRequest, _ map[string]any) (*mcp.CallToolResult, any, error) {
			text, err := fn(ctx)
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}, nil, err
		})
	}
	s.AddTool(&mcp.Tool{Name: "echo", InputSchema: json.RawMessage(echoSchema), OutputSchema: json.RawMessage(`{"type":"object"}`)},
		func(_ context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return &mcp.CallToolResult{StructuredContent: request.Params.Arguments}, nil
		})
	return s.Run(context.Background(), &mcp.StdioTransport{})
}

// serveOneHandshake knows only initialize, or only server/discover. Like Python's mcp 1.6.0, the old one never recovers from the other.
func serveOneHandshake(old bool) error {
	results := map[string]string{
		"server/discover": `{"supportedVersions":["2026-07-28"],"capabilities":{"tools":{}}}`,
		"tools/list":      `{"tools":[{"name":"hello","inputSchema":{"type":"object"}}]}`,
		"tools/call":      `{"content":[{"type":"text","text":"hello"}]}`,
	}
	if old {
		results["initialize"] = `{"protocolVersion":"2024-11-05","capabilities":{"tools":{}},"serverInfo":{"name":"old","version":"1"}}`
	}
	for requests := json.NewDecoder(os.Stdin); requests.More(); {
		var request struct {
			ID     json.RawMessage
			Method string
		}
		switch err := requests.Decode(&request); {
		case err != nil:
			return err
		case old && request.Method == "server/discover":
			_, err := io.Copy(io.Discard, os.Stdin)
			return err
		case request.ID == nil:
		case results[request.Method] == "":
			fmt.Printf(`{"jsonrpc":"2.0","id":%s,"error":{"code":-32601,"message":"no such method"}}`+"\n", request.ID)
		default:
			fmt.Printf(`{"jsonrpc":"2.0","id":%s,"result":%s}`+"\n", request.ID, results[request.Method])
		}
	}
	return nil
}

func serverPlan() *plan.Plan {
	return &plan.Plan{MCP: map[string]plan.Server{"test": {
		Run: plan.Command{Argv: []string{proctest.Self()}}, Env: map[string]string{roleVar: "server", "GREETING": "hello"},
	}}}
}

func TestMCP(t *testing.T) {
	t.Parallel()
	box := openBox(t, Config{Plan: serverPlan()})
	spec := box.Specs()["test.add"]
	if box.Kind("test.add") != "mcp" || spec.ReadOnly || spec.Description != "Add two numbers." || len(spec.Returns) == 0 {
		t.Errorf("got %+v", spec)
	}
	wantResult(t, box, "test.add", plan.Args{"a": int64(2), "b": "3"}, `{"sum":5}`)
	wantFailure(t, box, "test.add", plan.Args{"a": int64(2)}, "wrong arguments")
	wantFailure(t, box, "test.fail", nil, "out of paper")

	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if err := box.Call(ctx, Call{Name: "test.hang"}); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a call that hangs gave %v", err)
	}
	wantResult(t, box, "test.env", nil, "hello\n")

	out := new(proctest.Transcript)
	must.Pass(t, box.Call(t.Context(), Call{Name: "test.spawn", Stdout: out}))
	pids := out.PIDs(t, 2)
	if must.Pass(t, box.Close()); len(proctest.Alive(pids...)) > 0 {
		t.Error("the server or its child outlived Close")
	}
}

func TestMCPArguments(t *testing.T) {
	t.Parallel()
	box := openBox(t, Config{Plan: serverPlan()})
	const data = `{"list":[1e400,0.1234567890123456789012,9007199254740993]}`
	wantResult(t, box, "test.echo", plan.Args{"data": data}, `{"data":`+data+`,"id":12345678901234567891}`)
	wantResult(t, box, "test.echo", plan.Args{"id": 1, "count": "5", "host": "db.test"}, `{"count":5,"host":"db.test","id":1}`)
	wantFailure(t, box, "test.echo", plan.Args{"host": "no spaces"}, `"no spaces" does not match`)
}

func TestMCPServersOfEitherHandshakeStart(t *testing.T) {
	t.Parallel()
	for _, role := range []string{"old server", "new server"} {
		p := serverPlan()
		p.MCP["test"].Env[roleVar] = role
		wantResult(t, openBox(t, Config{Plan: p}), "test.hello", nil, "hello")
	}
}

func TestMCPServerThatFailsIsStartedOnce(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	p := &plan.Plan{Dir: dir, MCP: map[string]plan.Server{"s": {Run: plan.Command{Script: "echo >>starts; read -r line; exit 2"}}}}
	_, err := Open(t.Context(), Config{
		StartServer: StartMCP, Plan: p, Env: os.Environ(), Processes: newProcesses(t),
	})
	must.Fail(t, err, "exit status 2")
	if starts, _ := os.ReadFile(filepath.Join(dir, "starts")); len(starts) != 1 {
		t.Errorf("it was started %d times", len(starts))
	}
}

func TestMCPServerGetsTheModelsKeyOnlyFromThePlan(t *testing.T) {
	t.Setenv("OPENAI_API_KEY", " inherited")
	p := serverPlan()
	wantResult(t, openBox(t, Config{Plan: p}), "test.env", nil, "hello\n")
	p.MCP["test"].Env["OPENAI_API_KEY"] = " own"
	wantResult(t, openBox(t, Config{Plan: p}), "test.env", nil, "hello own\n")
	p = serverPlan()
	p.Params = map[string]plan.Param{"OPENAI_API_KEY": {}}
	wantResult(t, openBox(t, Config{Plan: p}), "test.env", nil, "hello inherited\n")
}

func TestMCPServerCrashes(t *testing.T) {
	t.Parallel()
	box := openBox(t, Config{Plan: serverPlan()})
	wantFailure(t, box, "test.crash", nil, "exit status 7", "fatal flaw")
	wantFailure(t, box, "test.env", nil, "the server has ended")
}

func TestMCPServerStopsReading(t *testing.T) {
	if testing.Short() {
		t.Skip("slow")
	}
	t.Parallel()
	box, out := openBox(t, Config{Plan: serverPlan()}), new(proctest.Transcript)
	must.Pass(t, box.Call(t.Context(), Call{Name: "test.spawn", Stdout: out}))
	must.Pass(t, syscall.Kill(out.PIDs(t, 2)[0], syscall.SIGSTOP))
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if err := box.Call(ctx, Call{Name: "test.env", Args: plan.Args{"more than a pipe holds": strings.Repeat("x", 200<<10)}}); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestMCPServerDoesNotStart(t *testing.T) {
	t.Parallel()
	for want, run := range map[string]plan.Command{
		`"no-such-server" is not on PATH`:         {Argv: []string{"no-such-server"}},
		"exit status 2; its last output: bad key": {Script: "echo bad key >&2; exit 2"},
		`MCP server "s" did not start`:            {Script: "echo not JSON; exec cat >/dev/null"},
	} {
		_, err := Open(t.Context(), Config{
			StartServer: StartMCP, Plan: &plan.Plan{MCP: map[string]plan.Server{"s": {Run: run}}}, Env: os.Environ(), Processes: newProcesses(t),
		})
		must.Fail(t, err, want)
	}
}

func TestMCPServerHangsAtStart(t *testing.T) {
	if testing.Short() {
		t.Skip("slow")
	}
	defer func(limit time.Duration) { serverStartLimit = limit }(serverStartLimit)
	serverStartLimit = 50 * time.Millisecond
	table := filepath.Join(t.TempDir(), "table")
	p := proc.NewProcesses(proc.ProcessConfig{RunID: "run-1", Table: table})
	defer p.Close()
	_, err := Open(t.Context(), Config{
		StartServer: StartMCP, Plan: &plan.Plan{MCP: map[string]plan.Server{"s": {Run: plan.Command{Script: "sleep 600"}}}}, Env: os.Environ(), Processes: p,
	})
	if must.Fail(t, err, "no answer in 50ms"); len(proc.Survivors(table, "run-1")) > 0 {
		t.Error("the server still runs")
	}
}

func TestMCPServerDiesWithAKilledRunner(t *testing.T) {
	t.Parallel()
	out := new(proctest.Transcript)
	cmd := exec.CommandContext(t.Context(), proctest.Self())
	cmd.Env, cmd.Stdout = append(os.Environ(), roleVar+"=client"), out
	must.Pass(t, cmd.Start())
	pids := out.PIDs(t, 2)
	must.Pass(t, cmd.Process.Kill())
	_ = cmd.Wait()
	must.Eventually(t, "the server and its child are gone", func() bool { return len(proctest.Alive(pids...)) == 0 })
}
