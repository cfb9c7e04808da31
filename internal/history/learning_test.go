package history

import (
	"reflect"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"example.com/dagrun/plan"
)

func TestPlanCache(t *testing.T) {
	db := open(t, t.TempDir())
	db.CachePlan("k", []plan.Task{{ID: "a", Tool: "t", Args: plan.Args{"n": int64(1) << 60}}}, []byte("read"))
	if tasks, basis, ok := db.CachedPlan("k"); !ok || string(basis) != "read" || tasks[0].Args["n"] != int64(1)<<60 {
		t.Errorf("cached = %v, %v", tasks, ok)
	}
	db.DropPlan("k")
	if _, _, ok := db.CachedPlan("k"); ok {
		t.Error("the dropped plan is still there")
	}
}

func TestSimilar(t *testing.T) {
	db := open(t, t.TempDir())
	for _, g := range []Goal{
		{Text: "Deploy the billing service", Succeeded: true, Detail: "clean"},
		{Text: "Deploy the billing service", Succeeded: true, Detail: "repaired", Replans: 2},
		{Text: "Deploy the billing service to staging", Detail: "failed"},
		{Text: "deploy all search services", Succeeded: true, Detail: "near"},
		{Text: "Write a report on the history of the postal service", Succeeded: true, Detail: "far"},
	} {
		g.Tasks, g.Tools, g.Basis = []plan.Task{{ID: g.Detail}}, []string{g.Detail}, []byte(g.Detail)
		db.RecordGoal(g)
	}
	for goal, want := range map[string][]string{
		"Deploy the billing service to staging": {"clean", "near"},
		`billing* AND "deploy (service:`:        {"clean", "near"},
		"NOT NEAR(a b) ^ - '; DROP TABLE goals": nil,
		"the of \x00\xff":                       nil,
		"\u0301":                                nil,
	} {
		var got []string
		for _, g := range db.Similar(goal, 5) {
			if got = append(got, g.Tasks[0].ID); g.Tools[0] != g.Detail || string(g.Basis) != g.Detail {
				t.Errorf("goal = %+v", g)
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("Similar(%q) = %v", goal, got)
		}
	}
	if got := len(db.Similar("deploy billing service", 1)); got != 1 {
		t.Errorf("%d goals past the limit", got)
	}
	db.DropExample("Deploy the billing service", []plan.Task{{ID: "clean"}})
	db.RecordGoal(Goal{Text: "Deploy the billing service", Succeeded: true, Detail: "without a basis"})
	if got := db.Similar("deploy billing service", 1); got[0].Detail != "repaired" {
		t.Errorf("the example is %+v", got)
	}
}

func TestSignature(t *testing.T) {
	for _, c := range []struct {
		a, b string
		same bool
	}{
		{"2026-01-02T03:04:05Z pid 12 took 950ms", "2026-11-12T13:14:15Z pid 7781 took 1m2.5s", true},
		{"open /tmp/go-buildAbc/x: denied", "open /var/folders/zz/T/q: denied", true},
		{"Mon Jan 2 request 0198a2b4-aaaa-7bbb-8ccc-0123456789ab at 0xc000ff", "Tue Feb 13 request 0198a2b4-ffff-7bbb-8ccc-ba9876543210 at 0x1f", true},
		{"exit status 1", "exit status 127", false},
		{"HTTP 404", "HTTP 503", false},
		{"no such file: dist", "no such file: build", false},
	} {
		if same := Signature(Failure{Tail: c.a}) == Signature(Failure{Tail: c.b}); same != c.same {
			t.Errorf("%q and %q: same = %v", c.a, c.b, same)
		}
	}
	if Signature(Failure{Action: "s3"}) == Signature(Failure{Action: "s4"}) {
		t.Error("the action does not count")
	}
}

func TestRepairsAreRememberedAndGivenUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db, fix := open(t, t.TempDir()), &plan.Patch{Decision: plan.DecideFix, Reason: "make the folder"}
		want := func(signature string, patch *plan.Patch, hopeless bool) {
			t.Helper()
			if gotPatch, got := db.KnownRepair(signature); !reflect.DeepEqual(gotPatch, patch) || got != hopeless {
				t.Errorf("%s: patch = %v, hopeless = %v", signature, gotPatch, got)
			}
		}
		db.RecordRepair("fixed", fix, true)
		for range maxMisses {
			want("fixed", fix, false)
			want("never", nil, false)
			db.RecordRepair("fixed", &plan.Patch{}, false)
			db.RecordRepair("never", nil, false)
		}
		want("fixed", nil, false)
		want("never", nil, true)
		time.Sleep(repairBackoff)
		want("never", nil, false)
	})
}

func TestStatsAndKnownFailures(t *testing.T) {
	db := open(t, t.TempDir())
	db.RecordGoal(Goal{Succeeded: true, Tasks: make([]plan.Task, 3), Detail: "high", Strategy: "auto", Tokens: 5})
	db.RecordGoal(Goal{Tasks: make([]plan.Task, 9), Detail: "low", Replans: 2, Tokens: 7})
	db.CachePlan("k", nil, nil)
	failure := Failure{Action: "fetch", Error: "timeout", Tail: "one\nafter 3s\n"}
	db.RecordFailure(Failure{Action: "fetch", Error: "timeout", Tail: "one\nafter 40s\n"})
	db.RecordFailure(failure)
	db.RecordFailure(Failure{Action: "other", Error: "no"})
	db.RecordRepair(Signature(failure), nil, true)
	db.RecordRepair(Signature(failure), nil, false)
	db.SaveDurations("p", times{"quick": 1, "slow": 2})
	want := Stats{
		Goals: 2, Succeeded: 1, SuccessRate: 0.5, TaskCount: 3, Detail: "high", Strategy: "auto", Replans: 2, Tokens: 12,
		CachedPlans: 1, RepairsTried: 2, RepairsHelped: 1,
		Failures: []FailurePattern{{"fetch", "timeout: after 3s", 2, 2, 1}, {"other", "no", 1, 0, 0}},
		Slowest:  []SlowTask{{"p", "slow", 2}, {"p", "quick", 1}},
	}
	if got := db.Stats(); !reflect.DeepEqual(got, want) {
		t.Errorf("stats = %+v", got)
	}
	if got := db.KnownFailures([]string{"fetch"}, 5); !slices.Equal(got, []string{`"fetch" failed 2 times with "timeout: after 3s".`}) {
		t.Errorf("known failures = %q", got)
	}
}
