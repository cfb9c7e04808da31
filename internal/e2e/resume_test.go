//go:build unix

package e2e

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/dagrun"
	"example.com/dagrun/internal/must"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// wantRan checks the words that tasks have added to the file "ran" since the last look.
func (p *project) wantRan(want string) {
	p.t.Helper()
	data, _ := os.ReadFile(p.path("ran"))
	if got := strings.Join(strings.Fields(string(data)), " "); got != want {
		p.t.Errorf("ran %q, want %q", got, want)
	}
	p.write("ran", "")
}

// serial keeps the order in "ran" fixed.
var serial = dagrun.Options{Concurrency: 1}

// Each plan fails, and fails again when resumed, until the file "mended" is there.
func TestResumeRepeatsOnlyWhatItMust(t *testing.T) {
	const gate = `run: "echo gate >>ran; test -e mended"`
	for name, c := range map[string]struct{ tasks, first, second, last string }{
		"outputs, skips and bytes that are not text": {`
  - {id: a, run: "echo a >>ran; printf 'x\\377'"}
  - {id: never, when: "echo when >>ran; false", dependencies: [a], run: echo never >>ran}
  - {id: gate, dependencies: [never], GATE}
  - {id: b, dependencies: [gate], env: {V: "${{ tasks.a.output }}"}, run: "test $V = $'x\\377'; echo b >>ran"}`,
			"a when gate", "gate", "gate b"},
		"a fallback that succeeded": {`
  - {id: a, run: echo a >>ran; false, fallback: [{id: f, run: echo f >>ran; echo saved}]}
  - {id: gate, dependencies: [a], GATE}
  - {id: b, dependencies: [gate], env: {V: "${{ tasks.a.output }}"}, run: echo $V >>ran}`,
			"a f gate", "gate", "gate saved"},
		"a fallback that got half way": {`
  - {id: a, run: echo a >>ran; false, fallback: [{id: f, run: echo f >>ran}, {id: gate, dependencies: [f], GATE}]}`,
			"a f gate", "gate", "gate"},
		"a fallback that achieved nothing": {`
  - {id: gate, GATE, fallback: [{id: f, run: echo f >>ran; false}]}`,
			"gate f", "gate f", "gate"},
		"a matrix over an output": {`
  - {id: list, run: echo list >>ran; seq 3}
  - {id: each, matrix: {N: "${{ tasks.list.output }}"}, run: "echo $N >>ran; test $N != 2 -o -e mended; echo v$N"}
  - {id: b, env: {V: "${{ tasks.each.output }}"}, run: echo $V >>ran}`,
			"list 1 2", "2", `2 3 {"1":"v1","2":"v2","3":"v3"}`},
		"subtasks": {`
  - id: parent
    when: echo when >>ran
    check: echo check >>ran
    subtasks: [{id: a, run: echo a >>ran}, {id: gate, dependencies: [a], GATE}]`,
			"when a gate", "gate", "gate check"},
		"rounds that succeeded": {`
  - {id: loop, rounds: 3, check: test $(grep -c r ran) = 2, subtasks: [{id: r, run: echo r >>ran}]}
  - {id: gate, dependencies: [loop], GATE}`,
			"r r gate", "gate", "gate"},
		"rounds that ran out": {`
  - {id: loop, rounds: 2, subtasks: [{id: a, run: echo a >>ran}, {id: gate, dependencies: [a], GATE}]}`,
			"a gate a gate", "gate", "gate"},
		"an optional failure that was passed": {`
  - {id: a, optional: true, run: echo a >>ran; false}
  - {id: b, dependencies: [a], run: echo b >>ran}
  - {id: gate, dependencies: [b], GATE}`,
			"a b gate", "gate", "gate"},
		"a notice": {`
  - {id: gate, GATE}
  - {id: tell, always: true, env: {V: "${{ tasks.gate.status }}"}, run: echo $V >>ran}`,
			"gate failed", "gate failed", "gate completed"},
		"a cleanup": {`
  - {id: lock, stateless: true, run: echo lock >>ran, cleanup: echo unlock >>ran}
  - {id: a, dependencies: [lock], run: echo a >>ran}
  - {id: gate, dependencies: [a], GATE}`,
			"lock a gate unlock", "lock gate unlock", "lock gate unlock"},
		"a cleanup that failed": {`
  - {id: lock, run: echo lock >>ran, cleanup: echo unlock >>ran; test -e mended}`,
			"lock unlock", "unlock lock unlock", "unlock lock unlock"},
		"a secret output": {`
  - {id: mint, secret: true, run: echo mint >>ran; echo s3cr3t-value}
  - {id: gate, dependencies: [mint], GATE}
  - {id: b, dependencies: [gate], env: {V: "${{ tasks.mint.output }}"}, run: echo $V >>ran}`,
			"mint gate", "mint gate", "mint gate s3cr3t-value"},
		"an output that held a secret": {`
  - {id: url, env: {DB_PASSWORD: s3cr3t-value}, run: echo url >>ran; echo db:$DB_PASSWORD}
  - {id: gate, dependencies: [url], GATE}
  - {id: b, dependencies: [gate], env: {V: "${{ tasks.url.output }}"}, run: echo $V >>ran}`,
			"url gate", "url gate", "url gate db:s3cr3t-value"},
		"a once task that completed": {`
  - {id: a, once: true, run: echo a >>ran}
  - {id: gate, dependencies: [a], GATE}`,
			"a gate", "gate", "gate"},
		"retries": {`
  - {id: gate, retry: {attempts: 2, delay: 1ms}, GATE}`,
			"gate gate", "gate gate", "gate"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newProject(t, "tasks:"+strings.ReplaceAll(c.tasks, "GATE", gate))
			p.fails(p.exec(serial), "exit status 1")
			p.wantRan(c.first)
			for range 2 {
				p.fails(p.resume(serial), "exit status 1")
				p.wantRan(c.second)
			}
			p.write("mended", "")
			p.succeeds(p.resume(serial))
			p.wantRan(c.last)
			if last := p.events[len(p.events)-1]; last.Done != last.Total {
				t.Errorf("it ended at %d of %d", last.Done, last.Total)
			}
			if err := p.resume(serial); !errors.Is(err, dagrun.ErrNothingToDo) {
				t.Errorf("a completed run was resumed: %v", err)
			}
		})
	}
}

func TestResumeAfterACancellationKeepsTargetsParametersAndArguments(t *testing.T) {
	p := newProject(t, `
params: {STAGE: {}}
tasks:
  - {id: other, run: echo other >>ran}
  - {id: second, run: echo second $STAGE "$@" >>ran}
  - {id: first, run: "test -e mended || { echo waiting; sleep 600; }; echo first >>ran"}
`)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	err := p.execUntil(ctx, dagrun.Options{
		Targets: []string{"first", "second"}, Params: map[string]string{"STAGE": "prod"}, Args: []string{"-v"},
		OnEvent: func(e scheduler.Event) {
			if e.Type == scheduler.TaskOutput {
				cancel()
			}
		},
	})
	if !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	p.write("mended", "")
	p.fails(p.resume(dagrun.Options{Params: map[string]string{"STAGE": "test"}}), "Options.Reload")
	p.succeeds(p.resume(dagrun.Options{}))
	p.wantRan("first second prod -v")
}

const migration = `
tasks:
  - {id: build, run: echo build >>ran}
  - {id: migrate, dependencies: [build], once: true, run: echo migrate >>ran; test -e mended}
  - {id: ship, dependencies: [migrate], run: echo ship >>ran}
`

func TestResumeStartsAOnceTaskOnlyWhenTold(t *testing.T) {
	p := newProject(t, migration)
	p.fails(p.exec(serial), "migrate")
	p.wantRan("build migrate")
	p.fails(p.resume(serial), `Options.Rerun ["migrate"]`)
	p.fails(p.resume(dagrun.Options{Rerun: []string{"migrat"}}), `did you mean "migrate"`)
	p.fails(p.resume(dagrun.Options{Rerun: []string{"migrate"}, Skip: []string{"migrate"}}), "both")
	p.fails(p.resume(dagrun.Options{Rerun: []string{"migrate"}}), "exit status 1")
	p.wantRan("migrate")

	p.edit("once: true, ", "")
	p.fails(p.resume(dagrun.Options{Reload: true}), `Options.Rerun ["migrate"]`)
	p.write("mended", "")
	p.succeeds(p.resume(dagrun.Options{Reload: true, Rerun: []string{"build", "migrate"}}))
	p.wantRan("build migrate ship")
}

func TestResumeSkips(t *testing.T) {
	p := newProject(t, migration)
	p.fails(p.exec(serial), "migrate")
	p.wantRan("build migrate")
	p.fails(p.resume(dagrun.Options{Skip: []string{"build", "migrate"}}), "has completed")
	p.succeeds(p.resume(dagrun.Options{Skip: []string{"migrate"}, DryRun: true}))
	p.wantRan("")
	p.succeeds(p.resume(dagrun.Options{Skip: []string{"migrate"}}))
	p.wantRan("ship")
	p.wantStatus("migrate", plan.Skipped)
}

func TestResumeSkipsAParentWithItsParts(t *testing.T) {
	p := newProject(t, `
tasks:
  - {id: test, matrix: {N: [1, 2, 3]}, run: echo $N >>ran; test $N = 1}
  - {id: ship, dependencies: [test], run: echo ship >>ran; test -e mended}
`)
	p.fails(p.exec(serial), "test[2]")
	p.wantRan("1 2")
	p.fails(p.resume(dagrun.Options{Skip: []string{"test"}}), "ship")
	p.wantRan("ship")
	p.write("mended", "")
	p.succeeds(p.resume(serial))
	p.wantRan("ship")
}

func TestReloadWithKeepTakesEditsToUnfinishedTasksOnly(t *testing.T) {
	p := newProject(t, `
tasks:
  - {id: done, run: echo old >>ran; seq 2}
  - {id: each, matrix: {N: "${{ tasks.done.output }}"}, run: echo old$N >>ran; test $N = 1}
  - {id: dropped, dependencies: [each], run: echo dropped >>ran}
`)
	p.fails(p.exec(serial), "each[2]")
	p.wantRan("old old1 old2")

	p.edit("old", "new")
	p.fails(p.resume(serial), "Options.Reload")
	p.edit("; test $N = 1", ", typo: 1")
	p.fails(p.resume(dagrun.Options{Reload: true}), "typo")
	p.edit(", typo: 1", "")
	p.edit("dropped", "added")
	p.edit("added >>ran", "added >>ran; test -e mended")
	p.fails(p.resume(dagrun.Options{Reload: true}), "done: the command changed")
	p.fails(p.resume(dagrun.Options{Reload: true, Keep: true}), "added")
	p.wantRan("new2 added")

	p.write("mended", "")
	p.succeeds(p.resume(dagrun.Options{Keep: true}))
	p.wantRan("added")
}

func TestReloadNoticesAnIncludedFileAndKeepsToTheTargets(t *testing.T) {
	p := newProject(t, `tasks: [{id: lib, plan: lib.yaml}, {id: other, run: echo other >>ran}]`)
	p.write("lib.yaml", `tasks: [{id: a, run: "false"}]`)
	p.fails(p.exec(dagrun.Options{Targets: []string{"lib"}}), "lib/a")
	p.write("lib.yaml", `tasks: [{id: a, dependencies: [new], run: echo a >>ran}, {id: new, run: echo new >>ran}]`)
	p.fails(p.resume(serial), "Options.Reload")
	p.succeeds(p.resume(dagrun.Options{Reload: true}))
	p.wantRan("new a")
}

func TestRerunWithReloadUsesTheEditedDefinition(t *testing.T) {
	p := newProject(t, `
tasks:
  - {id: lock, run: echo old-lock >>ran, cleanup: "true"}
  - {id: build, dependencies: [lock], run: echo old >>ran; echo old}
  - {id: test, env: {V: "${{ tasks.build.output }}"}, run: test $V = new}
`)
	p.fails(p.exec(serial), "test")
	p.wantRan("old-lock old")
	p.edit("old", "new")
	p.succeeds(p.resume(dagrun.Options{Reload: true, Rerun: []string{"build"}}))
	p.wantRan("new-lock new")
}

func TestReloadMayReadAnOutputThatWasNotKept(t *testing.T) {
	p := newProject(t, `
tasks:
  - {id: big, run: seq 10000}
  - {id: read, dependencies: [big], run: "false"}
`)
	p.fails(p.exec(dagrun.Options{ShortOutputs: true}), "read")
	p.edit(`run: "false"`, `env: {V: "${{ tasks.big.output }}"}, run: 'echo "$V" | tail -n 1 >>ran'`)
	p.fails(p.resume(dagrun.Options{Reload: true}), "big")
	p.succeeds(p.resume(dagrun.Options{Rerun: []string{"big"}}))
	p.wantRan("10000")
}

func TestResumeInAMovedFolder(t *testing.T) {
	p := newProject(t, `tasks: [{id: a, run: echo a >>ran}, {id: b, dependencies: [a], run: test -e mended; echo b >>ran}]`)
	p.fails(p.exec(serial), "b")
	moved := filepath.Join(t.TempDir(), "moved")
	must.Pass(t, os.CopyFS(moved, os.DirFS(p.dir)))
	p.dir = moved
	p.write("mended", "")
	p.succeeds(p.resume(serial))
	p.wantRan("a b")
}

func TestResumeNeedsNoPlanFile(t *testing.T) {
	p := newProject(t, `tasks: [{id: a, run: test -e mended}]`)
	p.fails(p.exec(serial), "a")
	must.Pass(t, os.Rename(p.path("plan.yaml"), p.path("mended")))
	p.fails(p.resume(dagrun.Options{Reload: true}), "no plan file")
	p.succeeds(p.resume(serial))
}

func TestResumeAsksForTheSecretsThatWereNotStored(t *testing.T) {
	p := newProject(t, `
params: {API_TOKEN: {}}
env: {DB_PASSWORD: hunter2-literal}
tasks:
  - {id: a, secrets: [KEY], run: test -e mended; echo $API_TOKEN $DB_PASSWORD $KEY "$@" | tee -a ran}
`)
	opts := dagrun.Options{Params: map[string]string{"API_TOKEN": "hunter2-given"}, Environ: []string{"KEY=hunter2-key"}, Args: []string{"k=hunter2-key"}}
	p.fails(p.exec(opts), "exit status 1")
	p.write("mended", "")
	p.fails(p.resume(dagrun.Options{Environ: opts.Environ}), `Options.Params ["API_TOKEN=`)
	p.fails(p.resume(dagrun.Options{Params: opts.Params}), "KEY")
	p.succeeds(p.resume(dagrun.Options{Params: opts.Params, Environ: []string{"KEY=hunter2-rotated"}}))
	p.wantRan("hunter2-given hunter2-literal hunter2-rotated k=hunter2-rotated")

	files, err := filepath.Glob(p.path(".dagrun/runs/*/*.json*"))
	must.Pass(t, err)
	logs, _ := filepath.Glob(p.path(".dagrun/runs/*/logs/*"))
	for _, file := range slices.Concat(files, logs, []string{p.path(".dagrun/history.db")}) {
		if name, _ := filepath.Rel(p.dir, file); strings.Contains(p.read(name), "hunter2") {
			t.Errorf("%s holds a secret", name)
		}
	}
}

func TestResumeNeverPassesOnASecretThatCannotBeFetchedAgain(t *testing.T) {
	p := newProject(t, `
tasks:
  - {id: mint, once: true, secret: true, run: echo mint >>ran; echo s3cr3t-value}
  - {id: use, env: {V: "${{ tasks.mint.output }}"}, run: test -e mended; echo $V >>ran}
`)
	p.fails(p.exec(serial), "use")
	p.write("mended", "")
	p.fails(p.resume(serial), `Options.Rerun ["mint"]`)
	p.succeeds(p.resume(dagrun.Options{Rerun: []string{"mint"}}))
	p.wantRan("mint mint s3cr3t-value")
}

func TestResumeNeverPutsANewSecretInThePlansOwnText(t *testing.T) {
	p := newProject(t, `tasks: [{id: a, secrets: [DB], run: test -e mended; echo host postgres >>ran}]`)
	old := dagrun.Options{Environ: []string{"DB=postgres"}}
	p.fails(p.exec(old), "exit status 1")
	p.write("mended", "")
	p.fails(p.resume(dagrun.Options{Environ: []string{"DB=rotated-value"}}), "the secret DB had")
	p.succeeds(p.resume(old))
	p.wantRan("host postgres")
}

func TestResumeSkipsATaskOfAFallback(t *testing.T) {
	p := newProject(t, `
tasks:
  - {id: a, run: echo a >>ran; false, fallback: [{id: f, run: "false"}, {id: g, dependencies: [f], run: echo g >>ran}]}
`)
	p.fails(p.exec(serial), "exit status 1")
	p.succeeds(p.resume(dagrun.Options{Skip: []string{"f"}}))
	p.wantRan("a g")
}

func TestReloadKeepsTheUndoOfADeletedTask(t *testing.T) {
	p := newProject(t, `tasks: [{id: old, once: true, run: echo old >>ran; false, undo: echo undo-old >>ran}]`)
	p.fails(p.exec(serial), "exit status 1")
	p.write("plan.yaml", `tasks: [{id: new, run: echo new >>ran; test -e mended}]`)
	p.fails(p.resume(dagrun.Options{Reload: true}), "new")
	p.write("mended", "")
	p.succeeds(p.resume(serial))
	p.succeeds(p.undo(dagrun.Options{Yes: true}))
	p.wantRan("old new new undo-old")
}
