//go:build unix

// Package histories tests the dagrun command against a model, with seeded random plans and random histories of edits,
// failures, crashes, repairs, resumes and undos. It sees only exit statuses, messages and files.
//
//	go test ./internal/e2e/histories -histories 5000 -timeout 1h
//	go test ./internal/e2e/histories -run Histories -first-seed 42 -histories 1 -transcript
//
// To add to it:
//   - an operation goes in the table changes or commands (operations_test.go);
//   - a plan feature is a field of task or a row of kinds (plan_test.go), with its text (render_test.go), its effect on
//     the files (model_test.go) and its effect on skipping (fingerprint_test.go);
//   - an invariant goes in checkEvent or checkAttempt (invariants_test.go).
package histories

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"

	"example.com/dagrun/internal/cli"
	"example.com/dagrun/internal/must"
)

const defaultCount = 70

var (
	count        = flag.Int("histories", defaultCount, "how many histories to run; the full form is 5000")
	firstSeed    = flag.Uint64("first-seed", 1, "the seed of the first history; the others count up from it")
	otherProgram = flag.String("dagrun", "", "the absolute path of a dagrun to test in place of this source tree's")
	version1     = flag.Bool("version1", false, "leave out the plan keys that the first release lacks")
	reported     = flag.Int("reports", 1, "how many failing histories of each kind to shrink and print")
	verbose      = flag.Bool("transcript", false, "print the messages of commands that succeed too")
)

// asCommandVar makes this test binary the dagrun command.
const asCommandVar = "DAGRUN_TEST_AS_COMMAND"

func init() {
	if os.Getenv(asCommandVar) != "" {
		os.Exit(cli.Execute(cli.Root(), os.Args[1:]))
	}
}

func program() string {
	if *otherProgram != "" {
		return *otherProgram
	}
	return must.Get(os.Executable())
}

// A scenario is a seed's plan, less some tasks, and the steps to take on it.
type scenario struct {
	seed    uint64
	without []string
	steps   []step
}

// A trial is a scenario that has been played.
type trial struct {
	scenario
	history   *history
	files     rendering // at the start
	violation *violation
}

// play takes the steps in a new project, and then the ending.
func (s scenario) play(folder string, ending func(*history)) (played trial) {
	h := newHistory(must.Get(os.MkdirTemp(folder, "")), s.seed, s.without)
	played = trial{scenario: s, history: h, files: h.plan.render()}
	defer h.remove()
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case *violation:
			played.violation = cause
		default:
			panic(fmt.Sprintf("seed %d: %v", s.seed, cause))
		}
	}()
	for _, t := range withChildren(h.plan.tasks) {
		h.cover("plan: " + t.name)
		for feature, has := range t.features() {
			if has {
				h.cover("plan: " + feature)
			}
		}
	}
	for _, next := range s.steps {
		h.take(next)
	}
	ending(h)
	return played
}

// shrink drops each step and task that the violation does not need.
func (t trial) shrink(folder string) trial {
	try := func(smaller scenario) {
		if again := smaller.play(folder, (*history).settle); again.violation != nil && again.violation.kind == t.violation.kind {
			t = again
		}
	}
	for range 2 {
		for i := len(t.steps) - 1; i >= 0; i-- {
			try(scenario{t.seed, t.without, slices.Delete(slices.Clone(t.steps), i, i+1)})
		}
		for i := len(t.history.plan.tasks) - 1; i >= 0; i-- {
			p := t.history.plan
			for _, each := range p.tasks {
				each.absent = false
			}
			if p.removable(p.tasks[i]) {
				try(scenario{t.seed, append(slices.Clone(t.without), p.tasks[i].id), t.steps})
			}
		}
	}
	return t
}

func (t trial) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "seed %d: %s: %s\n", t.seed, t.violation.kind, t.violation.detail)
	for _, file := range slices.Sorted(maps.Keys(t.files)) {
		fmt.Fprintf(&text, "-- %s --\n%s", file, t.files[file])
	}
	return text.String() + "-- steps --\n" + strings.Join(t.history.log, "\n")
}

// eachSeed calls do on every core.
func eachSeed(t *testing.T, seeds int, do func(seed uint64)) {
	if testing.Short() {
		t.Skip("starts hundreds of processes")
	}
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0) + 1)
	for n := range uint64(seeds) {
		group.Go(func() error {
			do(*firstSeed + n)
			return nil
		})
	}
	must.Pass(t, group.Wait())
}

func TestRandomHistoriesKeepTheInvariants(t *testing.T) {
	folder := t.TempDir()
	var mutex sync.Mutex
	coverage, failures := map[string]int{}, map[string][]uint64{}
	eachSeed(t, *count, func(seed uint64) {
		played := scenario{seed: seed, steps: randomSteps(seed)}.play(folder, (*history).settle)
		mutex.Lock()
		for what, times := range played.history.coverage {
			coverage[what] += times
		}
		report := false
		if v := played.violation; v != nil {
			failures[v.kind] = append(failures[v.kind], seed)
			report = len(failures[v.kind]) <= *reported
		}
		mutex.Unlock()
		if report {
			t.Error(played.shrink(folder))
		}
	})
	for _, kind := range slices.Sorted(maps.Keys(failures)) {
		seeds := slices.Sorted(slices.Values(failures[kind]))
		t.Errorf("%s: %d of %d histories, such as seeds %v", kind, len(seeds), *count, seeds[:min(len(seeds), 20)])
	}
	for _, what := range slices.Sorted(maps.Keys(coverage)) {
		t.Logf("%6d %s", coverage[what], what)
	}
	if !t.Failed() && !*version1 && *count >= defaultCount {
		demandCoverage(t, coverage)
	}
}

// demandCoverage keeps the test from passing on histories in which nothing happens.
func demandCoverage(t *testing.T, coverage map[string]int) {
	// The least number in a hundred histories.
	minimums := map[string]int{
		"files checked after exec": 150, "files checked after resume": 50, "skip checked": 80, "secret masked": 80,
		"undo checked": 10, "cleanup checked": 80, "cleanup checked after resume": 15, "fallback taken": 3,
		"kill": 30, "kill in a once task": 3, "runs overlapped": 10,
		"service used in exec": 50, "service used in resume": 10,
		"resume --redo": 8, "resume --reload": 8, "resume --rerun": 8, "resume --despite-newer": 5,
		"restored in exec": 40, "no rebuild checked": 30,
		"files checked after a repair": 4, "saved proposal applied": 4, "repair undone": 2, "unaffected task left out": 2,
	}
	for _, o := range slices.Concat(cacheOperations, changes, commands) {
		minimums[o.name] = 1
	}
	for _, k := range slices.Concat(kinds, []kind{listKind, groupKind, subtasksKind, includeKind}) {
		minimums["plan: "+k.name] = 1
	}
	for feature := range new(task).features() {
		minimums["plan: "+feature] = 1
	}
	for what, minimum := range minimums {
		if coverage[what]*100 < minimum**count {
			t.Errorf("%q came up %d times in %d histories; want %d in a hundred", what, coverage[what], *count, minimum)
		}
	}
}

// The model is worth comparing with only if it predicts, file for file, a run in a project where none has run before.
func TestModelPredictsCleanRuns(t *testing.T) {
	folder := t.TempDir()
	eachSeed(t, (*count+1)/2, func(seed uint64) {
		edits := filter(randomSteps(seed), func(s step) bool { return len(s.operations) == len(changes) })
		played := scenario{seed: seed, steps: edits}.play(folder, func(h *history) {
			targets := h.randomTargets(dice(seed))
			r := h.exec(targets, command{})
			got, want := h.products(), model{inputs: h.inputs, answers: r.run.answers}.files(h.plan.selection(targets))
			maps.DeleteFunc(got, func(file, _ string) bool { return r.run.undoable[file] && strings.HasPrefix(file, receiptFolder) })
			if r.status != 0 || !maps.Equal(got, want) {
				violate("wrong model", "a clean run left\n\t%v\nand the model predicts\n\t%v", got, want)
			}
		})
		if played.violation != nil {
			t.Error(played)
		}
	})
}
