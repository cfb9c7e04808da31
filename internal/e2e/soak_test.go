//go:build unix

package e2e

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/dagrun"
	"example.com/dagrun/internal/cli"
	"example.com/dagrun/internal/journal"
	"example.com/dagrun/internal/must"
	"example.com/dagrun/plan"
)

var (
	soakKills = flag.Int("kills", 12, "how often the soak test kills the runner; its full form is 200")
	soakSeed  = flag.Uint64("kill-seed", 1, "the seed of the soak test's plans and moments")
	cutStep   = flag.Int("cut-step", 23, "a journal is cut at every so many bytes, and around each newline; its full form is 1")
)

// asCommandVar makes this test binary the dagrun command.
const asCommandVar = "DAGRUN_TEST_AS_COMMAND"

func init() {
	if os.Getenv(asCommandVar) != "" {
		os.Exit(cli.Execute(cli.Root(), os.Args[1:]))
	}
}

// latestRun reads the record of a project's last run. It is nil if no run has got as far as its plan.
func (p *project) latestRun() *journal.Run {
	store := journal.Store{Dir: p.path(".dagrun")}
	last, err := store.List(1) // not Last, which leaves out every run if dagrun has started these tests
	if must.Pass(p.t, err); len(last) == 0 {
		return nil
	}
	run, err := store.Read(last[0].ID)
	if must.Pass(p.t, err); run.Plan == nil {
		return nil
	}
	return run
}

const planToCut = `
tasks:
  - {id: list, description: "[1]"}
  - {id: each, matrix: {N: "${{ tasks.list.output }}"}, description: é}
  - {id: end, description: fail, fallback: [{id: good, description: ok, env: {V: "${{ tasks.each.output }}"}}]}
`

// echoSteps does each task by giving its description and its V, and adds its id to done.
func echoSteps(done *[]string) dagrun.Options {
	return dagrun.Options{Concurrency: 1, Do: func(_ context.Context, task *plan.Task) (string, error) {
		if task.Description == "fail" {
			return "", errors.New("as planned")
		}
		*done = append(*done, task.ID)
		return task.Description + task.Env["V"], nil
	}}
}

func TestResumeFromAJournalThatIsCutShort(t *testing.T) {
	slow(t)
	t.Parallel()
	original := newProject(t, planToCut)
	original.succeeds(original.exec(echoSteps(new([]string))))
	name := filepath.Join(".dagrun/runs", original.result.RunID, "journal.jsonl")
	whole := original.read(name)

	var cuts []int
	for cut := range len(whole) + 1 {
		if cut%*cutStep == 0 || strings.Contains(whole[max(0, cut-2):min(len(whole), cut+2)], "\n") {
			cuts = append(cuts, cut)
		}
	}

	// A resume mostly waits for the disk, so many copies of the folder share the cuts.
	const copies = 16
	var group sync.WaitGroup
	for first := range copies {
		group.Go(func() {
			t.Run(fmt.Sprint("from byte ", first), func(t *testing.T) {
				p := newProject(t, planToCut)
				for i := first; i < len(cuts); i += copies {
					must.Pass(t, os.RemoveAll(p.path(name)))
					p.write(name, whole[:cuts[i]])
					p.resumeFromCut(whole[:cuts[i]])
				}
			})
		})
	}
	group.Wait()
	t.Logf("resumed from %d cuts", len(cuts))
}

// resumeFromCut checks that a resume does exactly the tasks whose end is not on a whole line of the journal.
func (p *project) resumeFromCut(text string) {
	lines := strings.Split(text, "\n")
	lines = lines[:len(lines)-1]
	want := slices.DeleteFunc([]string{"list", "each[1]", "good"}, func(id string) bool {
		return slices.ContainsFunc(lines, func(line string) bool {
			return strings.Contains(line, `"type":"task.completed"`) && strings.Contains(line, `"task":"`+id+`"`)
		})
	})
	var done []string
	err := p.resume(echoSteps(&done))
	if len(lines) == 0 {
		p.fails(err, "nothing ran")
		return
	}
	if err != nil && !errors.Is(err, dagrun.ErrNothingToDo) {
		p.t.Fatalf("cut at %d: %v", len(text), err)
	}
	if run := p.latestRun(); !slices.Equal(done, want) || run.Status != plan.Completed || run.Task("end").Output != `ok{"1":"é"}` {
		p.t.Fatalf("cut at %d: did %q, want %q; the run is %s, with %q", len(text), done, want, run.Status, run.Task("end").Output)
	}
}

// randomPlan has tasks that note their start, wait a little in a child process, and pass on a value.
// Each fails unless it was given the right value. Some fail anyway, and have a fallback.
func randomPlan(random *rand.Rand) (text string, needs map[string]string) {
	const script = `echo $ID >>starts; test "$GOT" = "$WANT"; sleep 0.0%d & echo $$ $! >>pids; wait; echo of-$ID`
	text, needs = "tasks:\n", map[string]string{}
	for i := range 24 {
		id, values := fmt.Sprint("t", i), ""
		if i > 2 {
			needs[id] = fmt.Sprint("t", random.IntN(i))
			values = fmt.Sprintf(`, GOT: "${{ tasks.%s.output }}", WANT: of-%[1]s`, needs[id])
		}
		action := fmt.Sprintf("env: {ID: %s%s}, run: '"+script+"'", id, values, random.IntN(4))
		if random.IntN(5) == 0 {
			action = fmt.Sprintf(`run: "false", fallback: [{id: for-%s, %s}]`, id, action)
		}
		text += fmt.Sprintf("  - {id: %s, %s}\n", id, action)
	}
	return text, needs
}

// soak is one plan on its way to the end, through kills.
type soak struct {
	*project
	needs map[string]string
	// settled is how often each task had started when its completion was first seen in the journal.
	settled map[string]int
}

// runFor starts or resumes the run in the real command, and reports whether it was killed after that long.
func (s *soak) runFor(limit time.Duration) (killed bool) {
	self, err := os.Executable()
	must.Pass(s.t, err)
	command := exec.Command(self, "resume")
	if s.latestRun() == nil {
		command.Args[1] = "exec"
	}
	var said bytes.Buffer
	command.Dir, command.Stderr = s.dir, &said
	command.Env = []string{"PATH=" + os.Getenv("PATH"), asCommandVar + "=1", "GORACE=atexit_sleep_ms=0"}
	s.write("pids", "")
	must.Pass(s.t, command.Start())
	defer time.AfterFunc(limit, func() { _ = command.Process.Kill() }).Stop()
	if err := command.Wait(); err != nil && command.ProcessState.Exited() {
		s.t.Fatalf("%v:\n%s", err, &said)
	}
	return !command.ProcessState.Exited()
}

func (s *soak) check() {
	must.Eventually(s.t, "the tasks' processes to end", func() bool {
		pids := strings.Join(strings.Fields(s.read("pids")), ",")
		states, _ := exec.Command("ps", "-o", "state=", "-p", pids).Output() // it fails when it finds none
		return strings.Trim(string(states), "Z \n") == ""
	})
	run, starts := s.latestRun(), map[string]int{}
	for _, id := range strings.Fields(s.read("starts")) {
		starts[id]++
	}
	recorded := func(id string) bool {
		return slices.ContainsFunc([]string{id, "for-" + id}, func(id string) bool {
			return run != nil && run.Task(id) != nil && run.Task(id).Status == plan.Completed
		})
	}
	for id, count := range starts {
		was, seen := s.settled[id]
		switch {
		case seen && !recorded(id):
			s.t.Fatalf("the completion of %s was lost", id)
		case seen && count != was:
			s.t.Fatalf("%s was repeated after its completion", id)
		case s.needs[id] != "" && !recorded(s.needs[id]):
			s.t.Fatalf("%s started before the end of %s was recorded", id, s.needs[id])
		case recorded(id):
			s.settled[id] = count
		}
	}
}

func TestSoakOfKillsLosesAndRepeatsNothing(t *testing.T) {
	slow(t)
	_, err := exec.LookPath("ps")
	must.Pass(t, err)
	random := rand.New(rand.NewPCG(*soakSeed, 0))
	kills, midway, plans := 0, 0, 0
	for ; kills < *soakKills; plans++ {
		text, needs := randomPlan(random)
		s := &soak{newProject(t, text), needs, map[string]int{}}
		s.write("starts", "")
		// The longest wait grows, so that a run ends on a slow machine too.
		for longest, killed := 100*time.Millisecond, true; killed; longest += longest / 8 {
			before := s.read("starts")
			if killed = s.runFor(time.Duration(random.Int64N(int64(longest)))); killed {
				kills++
			}
			if s.check(); killed && s.read("starts") != before {
				midway++
			}
		}
		if len(s.settled) != 24 || s.latestRun().Status != plan.Completed {
			t.Fatalf("the run ended %s, with %d tasks done", s.latestRun().Status, len(s.settled))
		}
	}
	t.Logf("%d kills over %d plans, %d of them after a task had started", kills, plans, midway)
}
