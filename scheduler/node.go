package scheduler

import (
	"cmp"
	"errors"
	"fmt"

	"example.com/dagrun/internal/flatten"
	"example.com/dagrun/internal/record"
	"example.com/dagrun/plan"
)

// node is the run state of one task.
type node struct {
	task             *plan.Task
	deps, dependents []int32
	// status is what events and results report. It does not decide what happens next: state does.
	status plan.Status
	output string
	// more is nil until the task does something unusual.
	more        *detail
	rank        float32
	wave, level int32
	// waiting counts the dependencies that have not settled.
	waiting  int32
	attempts int32
	// hold is what a settled node passes on to its dependents.
	hold     hold
	kind     kind
	state    state
	step     step
	progress progress
	trust    Trust

	restored  bool // it ended in an earlier part of the run
	disturbed bool // it, or a task before it, is done again in this part
	locked    bool // a driver holds its locks
	target    bool // it was asked for
	plain     bool // see fields.IsPlain
	pooled    bool // it has a pool, which the large task would cost a cache miss to ask
	hasRefs   bool // it must be filled in
	isRead    bool // another task needs its output
	cached    bool // it was up to date
}

// kind is what a node stands for.
type kind uint8

const (
	action kind = iota // it runs a command, a tool or a model step
	group              // it only names its dependencies
	gate               // it asks a parent's "when" and "confirm", once for all the subtasks
	join               // it waits for its members: subtasks, combinations or stand-ins
)

func (n *node) define(t *plan.Task) {
	n.task, n.plain, n.pooled = t, false, t.Pool != ""
	switch {
	case t.HasAction():
		n.kind = action
	case t.From().Join != "":
		n.kind = join
	case flatten.IsGate(t):
		n.kind = gate
	default:
		n.kind = group
	}
}

// state is where a node stands. Every node of a run goes from waiting to settled.
//
//	From       To         When
//	outside    waiting    a target needs it, or a patch adds it
//	waiting    ready      its dependencies have settled, and it needs a job
//	ready      busy       a driver takes that job
//	busy       ready      it needs another: its next step, or a retry
//	any        busy       it succeeded, and a model judges the result
//	any        repairing  it failed or was doubted, and a model is asked
//	any        waiting    a patch puts tasks before it: a fallback, a round, combinations or a fix
//	any        settled    it succeeded, was skipped, failed for good, or will not get its turn
//	waiting    settled    it is a service, and no task needs it yet
//	settled    waiting    a task needs that service (wake), or a repair has changed the project (rewind)
//
// "any" is a state between outside and settled.
type state uint8

const (
	outside   state = iota // not in the run
	waiting                // for its dependencies
	ready                  // for a slot, its pool or its services
	busy                   // a driver has its job
	repairing              // for a model's patch, or for a yes to one
	settled                // its dependents no longer wait for it
)

// move makes every change of state, except those out of settled.
func (n *node) move(to state) {
	if n.state == settled || n.state == outside && to != waiting {
		panic(fmt.Sprintf("task %q cannot go from state %d to %d", n.task.ID, n.state, to))
	}
	n.state = to
}

func (n *node) inRun() bool { return n.state != outside }

func (n *node) hidden() bool { return !n.plain && n.task.From().Hidden }

// step is the job that a ready node needs next. A node passes over the steps that it has no use for.
type step uint8

const (
	stepProbe step = iota
	stepConfirm
	stepAttempt
	// stepRecheck comes first for a node that ended in an earlier part of the run.
	stepRecheck
	// stepReview comes first for a model's task that may run code which nobody has seen.
	stepReview
)

// progress is how far a node got. A join or a group gets as far as its members.
type progress uint8

const (
	untouched progress = iota
	reached            // it was up to date, or stands for tasks that started
	started            // its action began, so there may be something to undo
)

// hold is why the dependents of a settled node cannot go on. The zero value lets them.
type hold struct {
	// culprit is the node that failed, plus one. It is zero if the run stopped before any did.
	culprit int32
	held    bool
}

var stopHold = hold{held: true}

func failureOf(i int32) hold { return hold{i + 1, true} }

// failure returns the node at the root of the hold, if it is a failure.
func (h hold) failure() (i int32, ok bool) { return h.culprit - 1, h.culprit > 0 }

// none is the index of no node.
const none int32 = -1

// detail is the state that most nodes never need.
type detail struct {
	err      error
	tail     string
	withheld Withheld
	// reason says why it is not up to date.
	reason string
	// afterReview is the step that follows a yes to stepReview.
	afterReview step
	// unjudged is the outcome that waits for a verdict.
	unjudged *Outcome
	// catcher is the owner that deals with its failure.
	catcher string
	// lineage is the task whose repair added it.
	lineage string
	// lastRound are the members that the current round took over from.
	lastRound []string
	// reported says that its failure is among the run's.
	reported bool
	// urgent says that it is a service which an "always" task has woken.
	urgent bool
	// early says that it failed in an attempt which began before a repair took effect.
	early bool
	// trial is the repair to take back if it fails.
	trial *plan.Patch
	// invalid is why its earlier end is known not to hold, and suspect why it does not if the task has no sources.
	// mayRepeat says that a person has agreed to its being done again.
	invalid, suspect string
	mayRepeat        bool
	// fannedOut is the output of it from which a matrix has been made.
	fannedOut *string
	// fromCache is the cache that its result came from, if any.
	fromCache CacheOrigin
	// success is what its end rests on, and execution its latest start if it has an undo or a cleanup.
	success   *record.Success
	execution *execution
}

var noDetail detail

// info is for reading, and edit for writing.
func (n *node) info() *detail { return cmp.Or(n.more, &noDetail) }

func (n *node) edit() *detail {
	if n.more == nil {
		n.more = &detail{}
	}
	return n.more
}

func (d *detail) failure() error {
	return cmp.Or(d.err, errEarlierFailure)
}

var errEarlierFailure = errors.New("it failed in an earlier part of the run")
