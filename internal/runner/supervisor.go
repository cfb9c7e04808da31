package runner

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"example.com/dagrun/internal/proc"
	"example.com/dagrun/internal/record"
	"example.com/dagrun/scheduler"
)

// Services supervises running services, one for each task id. It is safe for concurrent use.
//
// A run normally has its own, and stops each service when nothing needs it. A caller can instead make one with NewServices,
// and hand it to successive runs of a plan, one at a time, as engine.Options.Services. Such a run:
//   - starts every service that is in it when its turn comes, and leaves them up however it ends;
//   - does not wait on a service that is a target;
//   - reuses a running service whose inputs are unchanged, with its execution id, so that its dependents stay up to date.
//     Its task completes as Cached. Inputs include dependencies, so one with neither sources nor generates is always a change;
//   - replaces one whose inputs differ, but only when its turn comes: after a failed rebuild the old one stays up.
//     The services that are built on it are stopped first, and start again in their own turns;
//   - stops one that is built on a task with a cleanup, before that cleanup, and says so in a notice.
//     A service's own cleanup runs here, right after it has stopped.
//
// While no run has a service, its events go to the owner, and its output is also added to its log in the last run that had it.
// The owner ends with Close. If this process dies, a watchdog kills the services.
type Services struct {
	// owner is nil for a run's own. telling keeps its calls apart.
	owner   func(scheduler.Event)
	telling sync.Mutex

	mu sync.Mutex
	// list has each service after those that it is built on. One that has ended stays until another takes its place.
	list []*service
}

// NewServices returns a supervisor that outlives runs. owner gets these events, masked and one at a time, and must not call the supervisor:
// TaskOutput; TaskFailed, with Error and Tail, when a service ends by itself; ServiceStopped; and CleanupFinished.
func NewServices(owner func(scheduler.Event)) *Services { return &Services{owner: owner} }

// service is one start of a service.
type service struct {
	id      string
	builtOn []string
	// inputs and record are what it was started on.
	inputs record.Hash
	record *record.Success
	// processes is set if it has its own, to outlive the run. cleanUp, if set, is called once it has been ready and has ended.
	processes *proc.Processes
	cleanUp   func() error
	uncleaned error

	// started yields true once there is a process, and is closed when there is none.
	started chan bool
	cancel  context.CancelFunc
	// exited says that its own process has gone.
	exited atomic.Bool
	// ended is done once its children have too. died is done before that if it ended by itself, and lost then says how.
	ended, died context.Context
	lost        *scheduler.TaskError
	// tail is an excerpt of its output, once it has ended. finished is closed when nothing is left to do for it.
	tail     string
	finished chan struct{}

	// mu guards the rest. run is nil while no run has it. released is closed when a run lets go of it.
	mu       sync.Mutex
	ready    bool
	run      func(scheduler.Event)
	released chan struct{}
	log      string
}

func (s *Services) find(id string) *service {
	s.mu.Lock()
	defer s.mu.Unlock()
	if at := slices.IndexFunc(s.list, func(v *service) bool { return v.id == id }); at >= 0 {
		return s.list[at]
	}
	return nil
}

func (s *Services) add(v *service) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.list = append(slices.DeleteFunc(s.list, func(old *service) bool { return old.id == v.id }), v)
}

func (s *Services) all() []*service {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.list)
}

// Running returns the ids of the services that are up, each after those that it is built on.
func (s *Services) Running() (ids []string) {
	for _, v := range s.all() {
		if v.ended.Err() == nil {
			ids = append(ids, v.id)
		}
	}
	return ids
}

// Stop stops these services, as for a task that has left the plan, and first those that are built on them. It waits until they have gone.
func (s *Services) Stop(ids ...string) {
	for _, v := range slices.Backward(s.all()) {
		if slices.Contains(ids, v.id) || slices.ContainsFunc(v.builtOn, func(id string) bool { return slices.Contains(ids, id) }) {
			s.stop(v)
		}
	}
}

// Close stops every service, dependents first, with the usual grace and kill.
func (s *Services) Close() {
	for _, v := range slices.Backward(s.all()) {
		s.stop(v)
	}
}

// Kill ends every service with no grace, as for a second Ctrl-C. It does not wait, and may be called during Close.
func (s *Services) Kill() {
	for _, v := range s.all() {
		if v.processes != nil {
			v.processes.Kill()
		}
	}
}

func (s *Services) stop(v *service) {
	v.cancel()
	<-v.finished
}

// attach gives a service's events to a run.
func (v *service) attach(emit func(scheduler.Event), log string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.run, v.released, v.log = emit, make(chan struct{}), log
}

// release takes a service from the run that has it.
func (v *service) release() {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.run != nil {
		v.run = nil
		close(v.released)
	}
}

// emit sends an event about a service to the run that has it, or else to the owner.
func (s *Services) emit(v *service, e scheduler.Event) {
	v.mu.Lock()
	defer v.mu.Unlock()
	e.Service = true
	if v.run != nil {
		v.run(e)
		return
	}
	if e.Type == scheduler.TaskOutput {
		appendTo(v.log, e.Text)
	}
	s.tell(e)
}

func (s *Services) tell(e scheduler.Event) {
	s.telling.Lock()
	defer s.telling.Unlock()
	if s.owner != nil {
		e.Service, e.Time = true, time.Now()
		s.owner(e)
	}
}

// maxIdleLog keeps a service that runs for days from filling the state folder.
const maxIdleLog = 16 << 20

// appendTo adds to a log, if its run has not been pruned. The owner has the text in any case.
func appendTo(log, text string) {
	_ = os.Mkdir(filepath.Dir(log), 0o700)
	if file, err := os.OpenFile(log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600); err == nil {
		if info, err := file.Stat(); err == nil && info.Size() > maxIdleLog && file.Truncate(0) == nil {
			text = "[earlier output was dropped]\n" + text
		}
		_, _ = file.WriteString(text)
		_ = file.Close()
	}
}
