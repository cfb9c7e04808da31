//go:build unix

package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"reflect"
	"testing"

	"example.com/dagrun"
	"example.com/dagrun/internal/journal"
	"example.com/dagrun/internal/must"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
	"example.com/dagrun/tool"
)

func TestAnOptionThatDoesNotApplyIsRefused(t *testing.T) {
	t.Parallel()
	p := newProject(t, `tasks: [{id: a, run: "false", undo: "true"}]`)
	for name, err := range map[string]error{
		"Options.Skip does not apply to Exec":      p.exec(dagrun.Options{Skip: []string{"a"}}),
		"Options.Reload does not apply to Exec":    p.exec(dagrun.Options{Reload: true}),
		"Options.Targets does not apply to Resume": p.resume(dagrun.Options{Targets: []string{"a"}}),
		"Options.Force does not apply to Undo":     p.undo(dagrun.Options{Force: true}),
	} {
		_, isUsage := errors.AsType[*dagrun.UsageError](err)
		must.Equal(t, isUsage, true)
		must.Fail(t, err, name)
	}
	must.Equal(t, len(p.events), 0)
}

func TestErrorsNameOptionsAndNotFlags(t *testing.T) {
	t.Parallel()
	p := newProject(t, `{params: {V: {}}, tasks: [{id: a, run: "true", confirm: Sure}]}`)
	must.Fail(t, p.exec(dagrun.Options{}), "Options.Params")
	must.Fail(t, p.exec(dagrun.Options{Params: map[string]string{"V": "1"}}), "pass Options.Yes")
}

func TestAGoToolsPanicIsAPanicError(t *testing.T) {
	t.Parallel()
	boom := tool.New("boom", "", func(context.Context, struct{}) (string, error) { panic("boom") })
	err := newProject(t, `tasks: [{id: a, tool: boom}]`).exec(dagrun.Options{Tools: []tool.Func{boom}})
	if panicked, ok := errors.AsType[*scheduler.PanicError](err); !ok || panicked.Value != "boom" {
		t.Errorf("got %v", err)
	}
}

func TestEncodingJSONWritesWhatTheJournalHolds(t *testing.T) {
	t.Parallel()
	p := newProject(t, `tasks:
  - {id: a, x-note: 1, matrix: {N: [1]}, timeout: 1m, run: "false", fallback: [{id: b, run: [printf, '\377'], timeout: 5s}]}`)
	p.succeeds(p.exec(dagrun.Options{}))
	same := func(got, want []byte) {
		t.Helper()
		var a, b any
		must.Pass(t, errors.Join(json.Unmarshal(got, &a), json.Unmarshal(want, &b)))
		if !reflect.DeepEqual(a, b) {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
	for _, e := range p.events {
		text := must.Get(json.Marshal(e))
		same(text, must.Get(journal.Encode(nil, &e)))
		var again scheduler.Event
		must.Pass(t, json.Unmarshal(text, &again))
		same(must.Get(json.Marshal(again)), text)
		if e.Plan != nil {
			same(must.Get(json.Marshal(e.Plan)), must.Get(plan.Marshal(e.Plan, false)))
			same(must.Get(json.Marshal(e.Plan.Tasks)), must.Get(plan.Marshal(e.Plan.Tasks, false)))
		}
		if e.Patch != nil {
			same(must.Get(json.Marshal(e.Patch)), must.Get(plan.Marshal(e.Patch, false)))
		}
	}
}
