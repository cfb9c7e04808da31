package e2e

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"example.com/dagrun"
	"example.com/dagrun/internal/modeltest"
)

// With this variable set, the test binary is an MCP server that notes its start in the file named.
const mcpServerVar = "DAGRUN_TEST_MCP_LOG"

func init() {
	log := os.Getenv(mcpServerVar)
	if log == "" {
		return
	}
	server := mcp.NewServer(&mcp.Implementation{Name: "loud"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "shout", Description: "Say it in capitals."},
		func(_ context.Context, _ *mcp.CallToolRequest, args textArgs) (*mcp.CallToolResult, any, error) {
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: strings.ToUpper(args.Text)}}}, nil, nil
		})
	if os.WriteFile(log, []byte("started"), 0o644) != nil || server.Run(context.Background(), &mcp.StdioTransport{}) != nil {
		os.Exit(1)
	}
	os.Exit(0)
}

func loudServer(t *testing.T) string {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	return fmt.Sprintf("mcp: {loud: {run: [%q], env: {%s: server.log, GORACE: atexit_sleep_ms=0}}}\n", self, mcpServerVar)
}

func TestMCPToolsInAPlanInAStepAndAfterAResume(t *testing.T) {
	r := newModelRig(t, planReply(toolTask("a", "loud.whisper", "")),
		planReply(toolTask("a", "loud.shout", "plan"), modelTask("b", "", "a"), toolTask("c", "loud.shout", "resume", "b")))
	r.gives(callReply("loud_shout", "step"), stepDone(""))
	r.Toolbox, r.Model.MaxCalls = r.load(loudServer(t)), 2
	r.run("Shout").fails("Config.MaxCalls")
	r.holds("the request for a plan", r.asked(modeltest.Plan), "loud.shout: Say it in capitals.")
	r.Toolbox, r.Model.MaxCalls, r.Agent = nil, 0, true
	r.resume().succeeds()
	r.holds("the step's second round", r.asked(modeltest.Step), "PLAN", "STEP")
	r.holds("the request for the answer", r.asked(modeltest.Answer), "RESUME")
}

func TestMCPToolInARepair(t *testing.T) {
	r := newModelRig(t, repairReply("replace", toolTask("x", "loud.shout", "fixed")))
	if got := r.replan(loudServer(t) + `tasks: [{id: a, run: exit 1, replaceable: true}]`).succeeds().Task("a").Output; got != "FIXED" {
		t.Errorf("the output is %q", got)
	}
}

func TestMCPServerStartsForPreflightButNotForValidate(t *testing.T) {
	r := newModelRig(t)
	p := r.load(loudServer(t) + `tasks: [{id: a, tool: loud.shuot}]`)
	if err := dagrun.Validate(p, r.Options).Err(); err != nil || r.read("server.log") != "" {
		t.Fatalf("validation gave %v, and the server's log holds %q", err, r.read("server.log"))
	}
	r.holds("the preflight", fmt.Sprint(dagrun.Preflight(t.Context(), p, r.Options).Err()), "loud.shout")
}

func TestToolsOfEveryKindAreListed(t *testing.T) {
	r := newModelRig(t)
	r.Tools = r.Tools[:1]
	tools, err := dagrun.ListTools(t.Context(), r.load(loudServer(t)+"builtins: [calculate]\ntools: {own: {run: \"true\"}}"), r.Options)
	var got []string
	for _, tool := range tools {
		got = append(got, tool.Name+":"+tool.Kind)
	}
	if want := "calculate:builtin loud.shout:mcp note:go own:declared"; err != nil || strings.Join(got, " ") != want {
		t.Errorf("got %q and %v", got, err)
	}
}
