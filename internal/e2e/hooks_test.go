package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/dagrun"
	"example.com/dagrun/internal/must"
	"example.com/dagrun/plan"
	"example.com/dagrun/tool"
)

// hooked is a plan file in a folder, with Go tools that note their calls.
type hooked struct {
	*testing.T
	file  string
	calls []string
	opts  dagrun.Options
}

func newHooked(t *testing.T, text string) *hooked {
	type noteArgs struct {
		What   string `json:"what"`
		Fail   bool   `json:"fail,omitempty"`
		Bucket *struct {
			ID int64 `json:"id"`
		} `json:"bucket,omitempty"`
	}
	h := &hooked{T: t, file: filepath.Join(t.TempDir(), "plan.yaml")}
	note := tool.New("note", "", func(_ context.Context, args noteArgs) (string, error) {
		call := args.What
		if args.Bucket != nil {
			call += fmt.Sprint(" ", args.Bucket.ID)
		}
		if h.calls = append(h.calls, call); args.Fail {
			return "", errors.New("it says no")
		}
		return args.What, nil
	})
	h.opts = dagrun.Options{Dir: filepath.Dir(h.file), Tools: []tool.Func{note}, Yes: true, Concurrency: 1}
	must.Pass(t, os.WriteFile(h.file, []byte(text), 0o600))
	return h
}

func (h *hooked) exec() (*dagrun.Result, error) {
	return dagrun.Exec(h.Context(), must.Get(plan.Load(h.file)), h.opts)
}

func (h *hooked) called(want string) {
	h.Helper()
	must.Equal(h, strings.Join(h.calls, ", "), want)
	h.calls = nil
}

func TestGoToolsAsHooks(t *testing.T) {
	h := newHooked(t, `
params: {STAGE: staging}
tasks:
  - {id: name, run: "echo '$''{{ x }}'"}
  - id: create
    matrix: {ZONE: [a]}
    when: {tool: note, args: {what: "true"}}
    run: echo '{"id":9007199254740993}'
    check: {tool: note, args: {what: check}, output_as: bucket, every: 1ms}
    cleanup: {tool: note, args: {what: "cleanup ${{ matrix.ZONE }}"}}
    undo: {tool: note, args: {what: "undo ${{ params.STAGE }} ${{ tasks.name.output }}"}, output_as: bucket}
  - {id: never, after: create, when: {tool: note, args: {what: "false"}}, run: exit 1}
`)
	h.opts.Params = map[string]string{"STAGE": "prod"}
	must.Equal(t, must.Get(h.exec()).Task("never").Status, plan.Skipped)
	h.called("true, check 9007199254740993, false, cleanup a")

	h.opts.Params = nil
	_, err := dagrun.Undo(t.Context(), "", dagrun.Options{Dir: h.opts.Dir, Yes: true})
	must.Fail(t, err, "the Go tool note, which this program lacks")
	must.Get(dagrun.Undo(t.Context(), "", h.opts))
	h.called("undo prod ${{ x }} 9007199254740993")
}

func TestAHookThatFails(t *testing.T) {
	h := newHooked(t, `
tasks:
  - {id: a, run: exit 1, undo: {tool: note, args: {what: undo}, output_as: bucket}, optional: true}
  - {id: b, after: a, run: "true", check: {tool: note, args: {what: check, fail: true}}, optional: true}
  - {id: c, after: b, run: "true", when: {tool: note, args: {what: maybe}}}
`)
	h.opts.UndoOnFailure = true
	result, err := h.exec()
	must.Fail(t, err, `neither true nor false: note gave "maybe"`)
	must.Fail(t, result.Task("b").Err, "its check failed: it says no")
	h.called("check, maybe, undo")
}

func TestAHookGetsItsSecretsAfresh(t *testing.T) {
	h := newHooked(t, `
secrets: [TOKEN]
tasks:
  - {id: login, run: echo "session-$TOKEN", secret: true}
  - {id: a, run: "true", undo: {tool: note, args: {what: "${{ tasks.login.output }}"}}}
`)
	h.opts.Environ = append(os.Environ(), "TOKEN=old-0123456789")
	id := must.Get(h.exec()).RunID
	h.opts.Environ = append(os.Environ(), "TOKEN=new-0123456789")
	must.Get(dagrun.Undo(t.Context(), "", h.opts))
	h.called("session-new-0123456789")
	journal := must.Get(os.ReadFile(filepath.Join(h.opts.Dir, ".dagrun", "runs", id, "journal.jsonl")))
	must.Equal(t, strings.Contains(string(journal), "0123456789"), false)
}

func TestAServiceIsReadyWhenItsToolSaysSo(t *testing.T) {
	h := newHooked(t, `
tasks:
  - {id: db, service: true, run: sleep 600, check: {tool: note, args: {what: ready}}}
  - {id: use, dependencies: db, tool: note, args: {what: use}}
`)
	must.Get(h.exec())
	h.called("ready, use")
}

func TestBadHooks(t *testing.T) {
	for field, want := range map[string]string{
		`undo: {tool: not}`:  `unknown tool "not"`,
		`undo: {tool: note}`: `"what" is required`,
		`undo: {tool: note, args: {what: a}, output_as: x}`:         `no argument "x"`,
		`undo: {tool: note, args: {what: a}, output_as: what}`:      "keep one",
		`undo: {args: {what: a}}`:                                   `needs a script or a "tool"`,
		`undo: {tol: note}`:                                         `unknown field "tol"`,
		`cleanup: {tool: declared}`:                                 "only a Go or built-in tool",
		`when: {tool: note, output_as: what}`:                       "before there is an output",
		`check: {run: "true", tool: note}`:                          "remove one",
		`check: {tool: note, args: {what: "${{ params.X }}"}}`:      `does not declare "X"`,
		`undo: {tool: note, args: {what: "${{ tasks.z.output }}"}}`: `"z"`,
	} {
		h := newHooked(t, "tools: {declared: {run: 'true'}}\ntasks:\n  - {id: a, run: 'true', "+field+"}")
		p, err := plan.Load(h.file)
		if err == nil {
			err = dagrun.Validate(p, h.opts).Err()
		}
		must.Fail(t, err, want, "plan.yaml:3:")
	}
}

func TestResultsAreWhole(t *testing.T) {
	h := newHooked(t, `
tasks:
  - {id: large, run: "head -c 100000 /dev/zero | tr '\\0' x", sources: [plan.yaml]}
  - {id: last, dependencies: large, run: test -e go}
`)
	whole := func(result *dagrun.Result, _ error) {
		t.Helper()
		must.Equal(t, len(result.Task("large").Output), 100000)
	}
	whole(h.exec())
	whole(dagrun.Resume(t.Context(), "", h.opts))
	result, err := h.exec()
	must.Equal(t, result.Task("large").Cached, true)
	whole(result, err)

	h.opts.ShortOutputs, h.opts.Force = true, true
	result, _ = h.exec()
	must.Equal(t, result.Task("large").Withheld, "size")
}

func TestADryRunShowsCallsAsCalls(t *testing.T) {
	h := newHooked(t, `
tasks:
  - id: a
    run: "true"
    when: {tool: note, args: {what: "true"}}
    check: {tool: note, args: {what: check}, output_as: bucket}
    cleanup: {tool: note, args: {what: cleanup}}
    undo: {tool: note, args: {what: undo}}
`)
	h.opts.DryRun, h.opts.UndoOnFailure = true, true
	row := must.Get(h.exec()).Forecast[0]
	must.Contain(t, row.Reason, `only when: note {"what":"true"}`)
	must.Equal(t, fmt.Sprint(row.Scripts), `[{when note {"what":"true"}} {run true} `+
		`{check note {"what":"check"}, with the task's output as bucket} {undo note {"what":"undo"}} {cleanup note {"what":"cleanup"}}]`)
}
