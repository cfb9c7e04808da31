package cluster_test

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/dagrun"
	"example.com/dagrun/cluster"
	"example.com/dagrun/internal/modeltest"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

type scenario struct {
	name, plan string
	opts       dagrun.Options
	// replies are the model's, in order.
	replies []string
	key     string
	// status is the run's, tasks lists ID=STATUS, and trace is what the tasks write to the file of that name.
	status       plan.Status
	tasks, trace string
	// racy says that the two runs need not have the same events.
	racy bool
}

func answering(yes bool) func(context.Context, scheduler.Question) (bool, error) {
	return func(context.Context, scheduler.Question) (bool, error) { return yes, nil }
}

const failingBranch = `tasks:
- {id: bad, run: exit 1, complexity: 9}
- {id: behind, dependencies: [bad], run: echo behind >>trace}
- {id: other, run: echo other >>trace}
- {id: notify, dependencies: [bad], always: true, run: echo notify >>trace}`

var scenarios = []scenario{
	{name: "outputs and parameters", plan: `params: {WHO: {}}
env: {GREETING: hello}
tasks:
- {id: a, run: 'echo "{\"n\": 7}"'}
- {id: raw, run: 'printf "\xff\xfeok"'}
- id: b
  env: {N: "${{ tasks.a.output.n }}", RAW: "${{ tasks.raw.output }}"}
  run: echo "$GREETING $WHO $N $RAW $1" >trace`,
		opts:  dagrun.Options{Params: map[string]string{"WHO": "w\xe9"}, Targets: []string{"b"}, Args: []string{"a\xe9"}},
		tasks: "a=completed b=completed raw=completed", trace: "hello w\xe9 7 \xff\xfeok a\xe9"},
	{name: "ranking", plan: `tasks:
- {id: short, run: echo short >>trace}
- {id: long, estimate: 1m, run: echo long >>trace}
- {id: head, run: echo head >>trace}
- {id: tail, dependencies: [head], estimate: 2m, run: echo tail >>trace}`,
		opts:  dagrun.Options{Concurrency: 1},
		tasks: "head=completed long=completed short=completed tail=completed", trace: "head tail long short"},
	{name: "a failure stops the run", plan: failingBranch, opts: dagrun.Options{Concurrency: 1},
		status: plan.Failed, tasks: "bad=failed behind=blocked notify=completed other=cancelled", trace: "notify"},
	{name: "keep going", plan: failingBranch, opts: dagrun.Options{Concurrency: 1, OnFailure: scheduler.KeepGoing},
		status: plan.Failed, tasks: "bad=failed behind=blocked notify=completed other=completed", trace: "other notify"},
	{name: "fail fast", plan: `tasks:
- {id: slow, run: 'touch began; sleep 600'}
- {id: bad, run: 'until test -e began; do sleep 0.05; done; exit 1'}`,
		opts: dagrun.Options{OnFailure: scheduler.FailFast}, status: plan.Failed, tasks: "bad=failed slow=cancelled", racy: true},
	{name: "retry, check, when and optional", plan: `tasks:
- {id: flaky, retry: {attempts: 3, delay: 10ms}, run: 'echo try >>trace; test $(wc -l <trace) = 3'}
- {id: unneeded, when: exit 1, run: echo unneeded >>trace}
- {id: unproven, optional: true, run: 'true', check: {run: 'false'}}
- {id: late, optional: true, timeout: 50ms, run: sleep 600}
- {id: last, dependencies: [flaky, unneeded, unproven, late], run: echo last >>trace}`,
		tasks: "flaky=completed last=completed late=failed unneeded=skipped unproven=failed", trace: "try try try last"},
	{name: "fallback and fan-out", plan: `tasks:
- {id: list, run: exit 1, fallback: [{id: mirror, run: 'printf "x\ny\n"'}]}
- {id: each, matrix: {V: "${{ tasks.list.output }}"}, run: echo $V$V}
- {id: sum, env: {ALL: "${{ tasks.each.output }}"}, run: echo "$ALL" >trace}`,
		tasks: "each=completed each[x]=completed each[y]=completed list=replaced mirror=completed sum=completed", trace: `{"x":"xx","y":"yy"}`},
	{name: "pools", plan: `pools: {one: 1}
tasks:
- {id: p, pool: one, matrix: {N: [1, 2, 3]}, run: 'echo in >>trace; sleep 0.1; echo out >>trace'}`,
		tasks: "p=completed p[1]=completed p[2]=completed p[3]=completed", trace: "in out in out in out"},
	{name: "undo, then cleanup", plan: `tasks:
- {id: lock, run: echo id7, cleanup: echo unlock >>trace}
- {id: one, env: {L: "${{ tasks.lock.output }}"}, run: 'true', undo: echo undo-$L >>trace}
- {id: two, dependencies: [one], run: 'true', check: {run: 'false'}, undo: echo undo-two >>trace}
- {id: three, dependencies: [two], run: 'true', undo: echo undo-three >>trace}`,
		opts:   dagrun.Options{UndoOnFailure: true},
		status: plan.Failed, tasks: "lock=completed one=completed three=blocked two=failed", trace: "undo-two undo-id7 unlock"},
	{name: "the run times out", plan: `tasks: [{id: slow, confirm: Start?, run: 'true'}]`,
		opts: dagrun.Options{Timeout: 300 * time.Millisecond, Confirm: func(ctx context.Context, _ scheduler.Question) (bool, error) {
			<-ctx.Done()
			return false, ctx.Err()
		}},
		status: plan.Failed, tasks: "slow=cancelled"},
	{name: "nobody confirms", plan: `tasks:
- {id: given, confirm: Go?, run: echo given >>trace}
- {id: asked, dependencies: [given], confirm: Go?, run: echo asked >>trace}
- {id: behind, dependencies: [asked], run: 'true'}`,
		opts:   dagrun.Options{YesTo: []string{"given"}},
		status: plan.Failed, tasks: "asked=cancelled behind=blocked given=completed", trace: "given"},
	{name: "a person confirms", plan: `tasks: [{id: asked, confirm: Go?, run: echo asked >>trace}]`,
		opts: dagrun.Options{Confirm: answering(true)}, tasks: "asked=completed", trace: "asked"},
	{name: "tools and a secret output", key: testKey, plan: `builtins: [calculate]
tools: {note: {parameters: {type: object, properties: {text: {type: string}}}, env: {T: "${{ args.text }}"}, run: 'echo $T | tee -a trace'}}
tasks:
- {id: token, secret: true, run: echo open-sesame}
- {id: use, tool: note, args: {text: "${{ tasks.token.output }}"}}`,
		tasks: "token=completed use=completed", trace: "open-sesame"},
	{name: "a model repairs", plan: `tasks:
- {id: first, run: echo first >>trace}
- {id: build, dependencies: [first], run: test -d dist}
- {id: ship, dependencies: [build], run: echo ship >>trace}`,
		opts:    dagrun.Options{Replan: true, AllowShell: true},
		replies: []string{`{"decision": "fix", "tasks": [{"id": "mkdir", "run": "mkdir dist"}]}`},
		tasks:   "build=completed first=completed mkdir=completed ship=completed", trace: "first ship"},
	{name: "the rules refuse a repair", plan: `tasks: [{id: test, run: exit 1}]`,
		opts: dagrun.Options{Replan: true}, replies: []string{`{"decision": "skip"}`, `{"decision": "skip"}`},
		status: plan.Failed, tasks: "test=failed"},
	{name: "a person approves a repair", plan: `tasks:
- {id: test, run: exit 1}
- {id: next, dependencies: [test], run: echo next >>trace}`,
		opts:    dagrun.Options{Replan: true, Approve: answering(true)},
		replies: []string{`{"decision": "replace", "tasks": [{"id": "other", "run": "echo other >>trace"}]}`},
		tasks:   "next=completed other=completed test=replaced", trace: "other next"},
	{name: "a repair frees a task", plan: `tasks:
- {id: test, replaceable: true, run: exit 1}
- {id: next, replaceable: true, dependencies: [test], run: echo next >>trace}`,
		opts:    dagrun.Options{Replan: true, AllowShell: true, OnFailure: scheduler.KeepGoing, MaxReplans: 1},
		replies: []string{`{"decision": "retry", "update": [{"id": "next", "dependencies": []}]}`},
		status:  plan.Failed, tasks: "next=completed test=failed", trace: "next"},
	{name: "a model does a step and judges it", plan: `tasks: [{id: write, prompt: Say hello, expect: a greeting}]`,
		opts:    dagrun.Options{Agent: true, Monitor: true},
		replies: []string{`{"status": "completed", "output": "goodbye"}`, `{"met": false, "confidence": 1, "reason": "it is a farewell"}`},
		status:  plan.Failed, tasks: "write=failed"},
}

func (s *scenario) environ(t *testing.T) []string {
	var replies []modeltest.Reply
	for _, text := range s.replies {
		replies = append(replies, modeltest.Text(text))
	}
	return environ("OPENAI_BASE_URL="+modeltest.Sequence(t, replies...).URL, "DAGRUN_MODEL=scripted")
}

// check returns the run's events, in a form that does not depend on timing.
func (s *scenario) check(t *testing.T, dir string, events []scheduler.Event) (digest []string) {
	t.Helper()
	last := events[len(events)-1]
	var tasks []string
	for _, id := range slices.Sorted(maps.Keys(last.Summary.Tasks)) {
		tasks = append(tasks, fmt.Sprintf("%s=%s", id, last.Summary.Tasks[id]))
	}
	got := fmt.Sprintf("%s; %s; %q", last.Status, strings.Join(tasks, " "), strings.Join(strings.Fields(readFile(dir, "trace")), " "))
	if want := fmt.Sprintf("%s; %s; %q", cmp.Or(s.status, plan.Completed), s.tasks, s.trace); got != want {
		t.Errorf("got  %s (%s)\nwant %s", got, last.Error, want)
	}
	for _, e := range events {
		switch e.Type {
		case scheduler.Notice:
		case scheduler.TaskOutput:
			for line := range strings.Lines(e.Text) {
				digest = append(digest, fmt.Sprintf("%s %s undo=%t %q\n", e.Task, e.Stream, e.Undo, []rune(line)))
			}
		default:
			digest = append(digest, fmt.Sprintf("%s %s %s undo=%t %q %q %s\n", e.Task, e.Type, e.Status, e.Undo, e.Output, e.Error, e.Withheld))
		}
	}
	slices.Sort(digest)
	return append(digest, fmt.Sprint(last.Summary.Usage, last.Summary.Replans))
}

// TestScenarios runs one table on the local driver, on Temporal, and on Temporal with a new history at every chance.
func TestScenarios(t *testing.T) {
	t.Parallel()
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			dir, opts, local := t.TempDir(), s.opts, &watched{}
			opts.OnEvent, opts.Environ = local.add, s.environ(t)
			if result, err := dagrun.Exec(t.Context(), load(t, dir, s.plan), opts); result == nil {
				t.Fatal(err)
			}
			want := s.check(t, dir, local.events)
			for name, segment := range map[string]int{"temporal": 0, "continued": 1} {
				t.Run(name, func(t *testing.T) {
					t.Parallel()
					r := newRig(t, s.key)
					r.work(cluster.WorkerOptions{Environ: s.environ(t)})
					run := r.exec(s.plan, cluster.Options{Options: s.opts, Unattended: s.opts.Confirm == nil && s.opts.Approve == nil, SegmentEvents: segment})
					run.wait(cmp.Or(s.status, plan.Completed))
					if got := s.check(t, r.dir, run.events); !s.racy && !slices.Equal(got, want) {
						t.Errorf("events on Temporal:\n%s\nlocal events:\n%s", got, want)
					}
				})
			}
		})
	}
}
