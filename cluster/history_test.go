package cluster_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/api/proxy"
	"go.temporal.io/api/temporalproto"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"google.golang.org/protobuf/proto"

	"example.com/dagrun"
	"example.com/dagrun/cluster"
	"example.com/dagrun/internal/journal"
	"example.com/dagrun/internal/must"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

var record = flag.Bool("record", false, "record testdata/history.json afresh")

func (r *rig) workflowID(run *watched) string {
	return r.config.Name + "/" + journal.Short(run.of(scheduler.RunStarted)[0].Run)
}

// histories returns all of a run's histories, as the server stores them.
func (r *rig) histories(run *watched) (all []*historypb.History) {
	server, id := sharedServer(r.t).Client(), r.workflowID(run)
	state, err := server.DescribeWorkflow(r.t.Context(), id, "")
	must.Pass(r.t, err)
	for next := state.RawResponse.GetWorkflowExecutionInfo().GetFirstRunId(); next != ""; {
		history := &historypb.History{}
		for events := server.GetWorkflowHistory(r.t.Context(), id, next, false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); events.HasNext(); {
			event, err := events.Next()
			must.Pass(r.t, err)
			history.Events, next = append(history.Events, event), event.GetWorkflowExecutionContinuedAsNewEventAttributes().GetNewExecutionRunId()
		}
		all = append(all, history)
	}
	return all
}

// stored is all that someone without the key can read of a run.
func (r *rig) stored(run *watched) string {
	var text strings.Builder
	for _, history := range r.histories(run) {
		must.Pass(r.t, proxy.VisitPayloads(r.t.Context(), history, proxy.VisitPayloadsOptions{
			Visitor: func(_ *proxy.VisitPayloadsContext, payloads []*commonpb.Payload) ([]*commonpb.Payload, error) {
				return converter.NewZlibCodec(converter.ZlibCodecOptions{}).Decode(payloads)
			},
		}))
		data, err := proto.Marshal(history)
		must.Pass(r.t, err)
		text.Write(data)
	}
	return text.String()
}

const hush = "hush-7f3a9c1e"

func (r *rig) checkNoSecret(run *watched) {
	r.t.Helper()
	logs, err := filepath.Glob(filepath.Join(r.dir, ".dagrun/runs/*/logs/*"))
	must.Pass(r.t, err)
	places := map[string]string{"the history": r.stored(run)}
	for i := range run.events {
		line, err := journal.Encode(nil, &run.events[i])
		must.Pass(r.t, err)
		places["the events"] += string(line)
	}
	for _, log := range logs {
		places["the logs"] += readFile("", log)
	}
	for name, text := range places {
		if strings.Contains(text, hush) || strings.Contains(text, testKey) {
			r.t.Errorf("%s hold a secret", name)
		}
	}
	if !strings.Contains(places["the logs"], "***") {
		r.t.Errorf("nothing was masked in the logs: %q", places["the logs"])
	}
}

func TestWithNoKeyASecretNeverLeavesItsWorker(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	r.work(cluster.WorkerOptions{Environ: []string{"DEPLOY=" + hush}})
	run := r.exec(`tasks:
- {id: leak, secrets: [DEPLOY], run: 'echo "visible $DEPLOY"'}
- {id: crash, optional: true, run: 'echo $DEPLOY >&2; exit 1'}
- {id: read, after: [crash], env: {V: "${{ tasks.leak.output }}"}, run: echo "$V" >trace}`, cluster.Options{SegmentEvents: 1}).wait(plan.Failed)
	r.checkNoSecret(run)
	if run.last.Cause != "read" || r.read("trace") != "" || !strings.Contains(run.texts(scheduler.Notice), cluster.KeyVariable) {
		t.Errorf("error %v, trace %q, notices %q", run.err, r.read("trace"), run.texts(scheduler.Notice))
	}
	if !strings.Contains(r.stored(run), "visible ***") {
		t.Error("the search of the history does not even find what a task printed")
	}
}

func TestWithAKeySecretsCrossMachinesEncrypted(t *testing.T) {
	t.Parallel()
	r := newRig(t, testKey)
	r.work(cluster.WorkerOptions{Environ: []string{"DEPLOY=" + hush + "-env", "SEED=" + hush, cluster.KeyVariable + "=" + testKey}})
	r.work(cluster.WorkerOptions{Queues: []string{"other"}})
	run := r.exec(`params: {API_TOKEN: {}}
tasks:
- {id: leak, secrets: [DEPLOY], run: 'echo $DEPLOY$DAGRUN_CLUSTER_KEY'}
- {id: mint, secret: true, run: echo $SEED-minted}
- {id: read, queue: other, env: {A: "${{ tasks.leak.output }}", B: "${{ tasks.mint.output }}"}, run: echo $A $B $API_TOKEN | tee trace}`,
		cluster.Options{Options: dagrun.Options{Params: map[string]string{"API_TOKEN": hush + "-given"}}, SegmentEvents: 1}).wait(plan.Completed)
	r.checkNoSecret(run)
	if got, want := r.read("trace"), fmt.Sprintf("%s-env %[1]s-minted %[1]s-given\n", hush); got != want {
		t.Errorf("the dependent got %q, want %q", got, want)
	}
	stranger := r.config
	stranger.Key = ""
	if _, err := r.dial(stranger).Follow(t.Context(), run.last.Run, dagrun.Options{}); err == nil || !strings.Contains(err.Error(), cluster.KeyVariable) {
		t.Errorf("following without the key gives %v", err)
	}
	_, err := r.dial(stranger).Exec(t.Context(), load(t, r.dir, "tasks: [{id: a, run: echo ran >stranger}]"), cluster.Options{})
	if err == nil || !strings.Contains(err.Error(), cluster.KeyVariable) || r.read("stranger") != "" {
		t.Errorf("submitting without the key gives %v, and the task wrote %q", err, r.read("stranger"))
	}
}

func TestAWorkerThatLacksASecretHaltsTheRun(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	r.work(cluster.WorkerOptions{})
	run := r.exec(`tasks: [{id: a, secrets: [DEPLOY], run: echo a >trace, fallback: [{id: b, run: echo b >trace}]}]`, cluster.Options{}).wait(plan.Failed)
	if !strings.Contains(run.err.Error(), "on worker worker1: the secret DEPLOY is not set") || r.read("trace") != "" {
		t.Errorf("error %v, trace %q", run.err, r.read("trace"))
	}
}

func TestWhatCannotRunRemotelyIsRefused(t *testing.T) {
	t.Parallel()
	const plain = "params: {P: {default: x}}\ntasks: [{id: a, run: 'true'}]"
	withToken := []string{"API_TOKEN=" + hush}
	for _, c := range []struct {
		plan, want string
		opts       dagrun.Options
	}{
		{plan: "tasks: [{id: a, run: exit 1, fallback: [{id: b, run: vi, interactive: true}]}]", want: `"b" is "interactive"`},
		{plan: "tasks: [{id: a, run: date, secret: true}]", want: `output of task "a" is secret`},
		{plan: "tasks: [{id: a, run: date, env: {DB_PASSWORD: " + hush + "}}]", want: "hold the secret DB_PASSWORD"},
		{plan: plain, opts: dagrun.Options{Environ: withToken, Params: map[string]string{"P": "x" + hush}}, want: "hold the secret API_TOKEN"},
		{plan: plain, opts: dagrun.Options{Environ: withToken, Args: []string{"--token=" + hush}}, want: "hold the secret API_TOKEN"},
		{plan: plain, opts: dagrun.Options{YesTo: []string{"z"}}, want: `["z"] names no task`},
		{plan: "tasks: [{id: a, description: think}]", want: "Options.Agent"},
	} {
		err := cluster.Check(load(t, t.TempDir(), c.plan), cluster.Options{Options: c.opts}, "")
		if _, ok := errors.AsType[plan.Diagnostics](err); !ok || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), hush) {
			t.Errorf("%s: got %v, want %q", c.plan, err, c.want)
		}
	}
	if err := cluster.Check(load(t, t.TempDir(), plain), cluster.Options{Options: dagrun.Options{Redo: true}}, ""); err == nil {
		t.Error("an option of a resume is ignored")
	}
	unselected := load(t, t.TempDir(), "tasks: [{id: a, run: date}, {id: b, run: vi, interactive: true}]")
	must.Pass(t, cluster.Check(unselected, cluster.Options{Options: dagrun.Options{Targets: []string{"a"}, Environ: withToken}}, ""))
}

// It runs alone: under the race detector, compressing its plan takes much of the 10 s that the SDK allows a query.
func TestLargePlansAndOutputsStayOutOfTheHistory(t *testing.T) {
	r := newRig(t, testKey)
	r.work(cluster.WorkerOptions{})
	p := load(t, r.dir, `tasks:
- {id: big, run: 'head -c 100000 /dev/urandom | base64 | tee made'}
- {id: copy, tool: write_file, args: {path: copied, content: "${{ tasks.big.output }}"}}
builtins: [write_file]`)
	var noise strings.Builder
	for noise.Len() < 900_000 { // more than one page, even when compressed
		noise.WriteString(rand.Text())
	}
	p.Tasks = append(p.Tasks, plan.Task{ID: "wide", Group: true, Description: noise.String()})
	run := r.start(p, cluster.Options{}).wait(plan.Completed)
	made := r.read("made")
	if r.read("copied")+"\n" != made || run.of(scheduler.RunStarted)[0].Plan.Tasks[2].Description != noise.String() {
		t.Error("the output or the plan did not arrive whole")
	}
	if size := proto.Size(r.histories(run)[0]); size > 100<<10 {
		t.Errorf("the history has %d bytes", size)
	}
	log := regexp.MustCompile(`all of it is in (\S+) on worker worker1`).FindStringSubmatch(run.texts(scheduler.Notice))
	if log == nil || readFile("", log[1]) != made {
		t.Errorf("no notice names the full log: %q", run.texts(scheduler.Notice))
	}

	// A page ends once its run has. This wakes one before its time.
	page := r.workflowID(run) + regexp.MustCompile(`/page/[0-9a-f-]{36}`).FindString(r.stored(run)) + ".0"
	server := sharedServer(t).Client()
	_, err := server.DescribeWorkflow(t.Context(), page, "")
	must.Pass(t, err)
	woken, err := server.SignalWithStartWorkflow(t.Context(), page, "wake", nil, client.StartWorkflowOptions{TaskQueue: r.config.Name}, "dagrun.page")
	must.Pass(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	must.Pass(t, woken.Get(ctx, nil))
}

func TestALongTaskDelaysANewHistoryButNotOtherTasks(t *testing.T) {
	t.Parallel()
	r := newRig(t, "")
	r.work(cluster.WorkerOptions{})
	run := r.exec(`tasks:
- {id: long, run: 'until test -e done; do sleep 0.05; done'}
- {id: first, run: 'true'}
- {id: second, dependencies: [first], run: touch done}
- {id: last, dependencies: [long, second], run: 'true'}`, cluster.Options{SegmentEvents: 1}).wait(plan.Completed)
	if count := len(r.histories(run)); count < 2 || len(run.of(scheduler.TaskStarted)) != 4 {
		t.Errorf("%d histories, and %d starts", count, len(run.of(scheduler.TaskStarted)))
	}
}

// TestRecordedHistoryReplays fails when a change would break the runs that are under way as workers are upgraded.
// If that is meant, run the tests with -record.
func TestRecordedHistoryReplays(t *testing.T) {
	const file = "testdata/history.json"
	if *record {
		recordHistory(t, file)
	}
	checkReplay(t, file)
}

func TestAHistoryOfVersion1Replays(t *testing.T) { checkReplay(t, "testdata/history-v1.json") }

func checkReplay(t *testing.T, file string) {
	data, err := os.ReadFile(file)
	must.Pass(t, err)
	var history historypb.History
	must.Pass(t, temporalproto.CustomJSONUnmarshalOptions{}.Unmarshal(data, &history))
	must.Pass(t, cluster.Replay(&history, quiet))

	for _, event := range history.GetEvents() {
		if scheduled := event.GetActivityTaskScheduledEventAttributes(); scheduled != nil {
			scheduled.ActivityId += "-other"
		}
	}
	if cluster.Replay(&history, quiet) == nil {
		t.Error("a history of other jobs replays too")
	}
}

func recordHistory(t *testing.T, file string) {
	r := newRig(t, "")
	r.work(cluster.WorkerOptions{})
	run := r.exec(`pools: {one: 1}
tasks:
- {id: list, pool: one, run: exit 1, retry: {attempts: 2, delay: 1ms}, fallback: [{id: mirror, run: 'printf "x\ny\n"'}]}
- {id: each, matrix: {V: "${{ tasks.list.output }}"}, run: echo $V}
- {id: ship, dependencies: [each], confirm: Ship?, subtasks: [{id: part, run: 'true'}], cleanup: 'true'}`,
		cluster.Options{Options: dagrun.Options{Confirm: answering(true)}})
	data, err := temporalproto.CustomJSONMarshalOptions{}.Marshal(r.histories(run.wait(plan.Completed))[0])
	must.Pass(t, err)
	// A worker's own queue is named after its host.
	data = regexp.MustCompile(`"name": ?"[^":]+:[0-9a-f-]{36}"`).ReplaceAll(data, []byte(`"name":"sticky"`))
	host, err := os.Hostname()
	must.Pass(t, err)
	data = bytes.ReplaceAll(data, []byte(host+"-"), []byte("host-"))
	must.Pass(t, os.WriteFile(file, append(data, '\n'), 0o600))
}
