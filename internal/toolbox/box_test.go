//go:build linux || darwin

package toolbox

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/dagrun/internal/must"
	"example.com/dagrun/internal/proc/proctest"
	"example.com/dagrun/plan"
	"example.com/dagrun/tool"
)

func openBox(t *testing.T, config Config) *Box {
	t.Helper()
	config.Env, config.Processes = os.Environ(), newProcesses(t)
	config.StartServer = StartMCP
	box, err := Open(t.Context(), config)
	must.Pass(t, err)
	t.Cleanup(func() { box.Close() })
	return box
}

func result(t *testing.T, box *Box, call Call) (string, error) {
	var out strings.Builder
	call.Stdout = &out
	err := box.Call(t.Context(), call)
	return out.String(), err
}

func wantResult(t *testing.T, box *Box, name string, args plan.Args, want string) {
	t.Helper()
	if got, err := result(t, box, Call{Name: name, Args: args}); got != want || err != nil {
		t.Errorf("%s %.200v: got %q, %v; want %q", name, args, got, err, want)
	}
}

func wantFailure(t *testing.T, box *Box, name string, args plan.Args, parts ...string) {
	t.Helper()
	got, err := result(t, box, Call{Name: name, Args: args})
	if must.Fail(t, err, parts...); got != "" {
		t.Errorf("%s %.200v printed %.200q", name, args, got)
	}
}

func TestDeclaredTools(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	proctest.WriteFiles(t, dir, map[string]string{"task/x": "", "own/x": ""})
	schema := []byte(`{"type":"object","properties":{"text":{"type":"string"},"n":{"type":"integer","default":2}},"required":["text"]}`)
	box := openBox(t, Config{Plan: &plan.Plan{Dir: dir, Tools: map[string]plan.Tool{
		"say":   {Parameters: schema, Run: plan.Command{Argv: []string{"printf", "%s/%s", "${{ args.text }}", "${{ args.n }}"}}},
		"env":   {Parameters: schema, Run: plan.Command{Script: `printf %s "$V$W"`}, Env: map[string]string{"V": "${{ args.text }}"}},
		"here":  {Run: plan.Command{Script: "pwd"}},
		"there": {Run: plan.Command{Script: "pwd"}, Dir: "own"},
		"slow":  {Run: plan.Command{Script: "sleep 600"}, Timeout: plan.Duration(20 * time.Millisecond)},
	}}})
	const hostile = `$(touch x) ${{ args.n }} "*"`
	wantResult(t, box, "say", plan.Args{"text": hostile}, hostile+"/2")
	wantFailure(t, box, "say", nil, "wrong arguments for tool say", "text")
	wantFailure(t, box, "slow", nil, "tool slow timed out after 20ms")
	wantFailure(t, box, "sya", nil, `no tool "sya"`, "env, here, say, slow, there")
	wantFailure(t, box, "read_file", plan.Args{"path": "own/x"}, `no tool "read_file"`)
	for name, want := range map[string]string{"here": dir + "/task\n", "there": dir + "/own\n", "env": hostile + "!"} {
		call := Call{Name: name, Dir: "task", Env: []string{"V=task", "W=!"}}
		if name == "env" {
			call.Args = plan.Args{"text": hostile}
		}
		if got, err := result(t, box, call); got != want || err != nil {
			t.Errorf("%s: got %q, %v; want %q", name, got, err, want)
		}
	}
}

func TestGoTools(t *testing.T) {
	type greeting struct {
		Name  string `json:"name" jsonschema:"Whom to greet."`
		Times int    `json:"times,omitempty"`
	}
	errRefused := errors.New("refused")
	funcs := []tool.Func{
		tool.New("greet", "Greet.", func(_ context.Context, g greeting) (string, error) { return fmt.Sprint(g), nil }).ReadOnly(),
		tool.New("panic", "", func(context.Context, struct{}) (string, error) { panic("boom") }),
		tool.NewRaw("raw", plan.Tool{}, func(context.Context, plan.Args) (string, error) { return "", errRefused }),
	}
	box := openBox(t, Config{Funcs: funcs})
	wantFailure(t, box, "panic", nil, "tool panic: panic: boom")
	wantResult(t, box, "greet", plan.Args{"name": "Ada", "times": "2"}, "{Ada 2}")
	wantFailure(t, box, "greet", plan.Args{"times": int64(1)}, "name")
	if _, err := result(t, box, Call{Name: "raw"}); !errors.Is(err, errRefused) {
		t.Errorf("got %v", err)
	}

	p := serverPlan()
	p.Builtins = []string{"read_file", "write_file"}
	specs := Describe(p, funcs)
	if names := slices.Sorted(maps.Keys(specs)); !slices.Equal(names, []string{"greet", "panic", "raw", "read_file", "write_file"}) {
		t.Errorf("described %q", names)
	}
	if !specs["greet"].ReadOnly || !specs["read_file"].ReadOnly || specs["write_file"].ReadOnly || !strings.Contains(string(specs["greet"].Parameters), "Whom to greet.") {
		t.Errorf("described %+v", specs)
	}
}

func TestOpenRefuses(t *testing.T) {
	_, err := Open(t.Context(), Config{
		Plan: &plan.Plan{Builtins: []string{"calculate", "shell"}},
		Funcs: []tool.Func{
			{},
			tool.NewRaw("calculate", plan.Tool{}, func(context.Context, plan.Args) (string, error) { return "", nil }),
			tool.New("word", "", func(context.Context, string) (string, error) { return "", nil }),
			tool.New("channel", "", func(context.Context, struct{ C chan int }) (string, error) { return "", nil }),
		},
	})
	must.Fail(t, err, `no built-in tool "shell"`, "no name", `two tools are named "calculate"`, "use a struct", `Go tool "channel"`)
}

func TestCalculate(t *testing.T) {
	box := openBox(t, Config{Plan: &plan.Plan{Builtins: []string{"calculate"}}})
	for expression, want := range map[string]string{
		"(17.5 + 4) * 2 ^ 3": "172", "0.1 + 0.2": "0.3", "7 / 2": "3.5", "7.5 % 2": "1.5", "-7 % 2": "-1", "sqrt(16) + max(1, 2)": "6",
		"mean([1, 2, 6])": "3", "sum([])": "0", "round(pi * 100)": "314", "2 > 1": "true", "2 ^ 52 + 1": "4503599627370497",
		"9223372036854775807 + 1": "9.22337203685478e+18",
	} {
		wantResult(t, box, "calculate", plan.Args{"expression": expression}, want)
	}
	for expression, want := range map[string]string{
		"1 / 0": "not a finite number", "1 +": "unexpected token", "x + 1": "unknown name x", "[1]": "does not give a number",
		"sum(1..1000000000)": "not arithmetic", `repeat("a", 1000000000)`: "not arithmetic", "let a = 1; a": "not arithmetic",
		"sum([1], sum([1], #))": "not arithmetic", strings.Repeat("(", 1<<20): "longer than",
	} {
		wantFailure(t, box, "calculate", plan.Args{"expression": expression}, want)
	}
}
