package report

import (
	"cmp"
	"strconv"
	"time"

	"example.com/dagrun/internal/invocation"
	"example.com/dagrun/internal/journal"
	"example.com/dagrun/internal/view/digest"
	"example.com/dagrun/internal/view/term"
	"example.com/dagrun/plan"
)

// maxLinks is the longest list of tasks in a panel.
const maxLinks = 100

// taskView is a row of a table, and the panel that it opens.
type taskView struct {
	// Anchor is the id of the panel.
	Anchor                       string
	ID, Label, Note              string
	State                        digest.State
	Tone                         tone
	Description, Action          string
	Error                        string
	Took                         time.Duration
	Wait                         digest.Wait
	Pool                         string
	Critical, Undo               bool
	Attempts                     []digest.Attempt
	Uptimes                      []digest.Uptime
	Needs, Parts, StandIns       links
	StandsInFor, Behind, Blocked links
	Log                          []block
}

// Waited is the whole wait for a slot and a pool.
func (t *taskView) Waited() time.Duration { return t.Wait.Slot + t.Wait.Pool }

// links is a list of tasks that counts those which it cannot show.
type links struct {
	Tasks []*taskView
	More  int
}

// Len counts them all.
func (l links) Len() int { return len(l.Tasks) + l.More }

// add takes nil for a task that the page leaves out.
func (l *links) add(view *taskView, limit int) {
	if view == nil || len(l.Tasks) >= limit {
		l.More++
	} else {
		l.Tasks = append(l.Tasks, view)
	}
}

// table is the tasks of a run, or of its undo.
type table struct {
	Rows    []*taskView
	Omitted int
	figure  *figure
	tasks   []*journal.Task
	views   map[*journal.Task]*taskView
}

func newTable(run *digest.Run, undo bool) *table {
	f := newFigure(Subject{Run: run})
	t := &table{figure: f, tasks: run.Notable(maxPageTasks, f.path), views: map[*journal.Task]*taskView{}}
	t.Omitted = len(f.nodes) - len(t.tasks)
	for _, task := range t.tasks {
		t.views[task] = &taskView{}
		t.Rows = append(t.Rows, t.views[task])
	}
	prefix := "t"
	if undo {
		prefix = "u"
	}
	for i := range f.nodes {
		n := &f.nodes[i]
		if view := t.views[n.record]; view != nil {
			*view = taskView{
				Anchor: prefix + strconv.Itoa(i), ID: n.label, Label: n.short, State: n.state, Note: term.Clean(run.Note(n.record)),
				Description: n.def.Description, Pool: n.def.Pool,
				Action: cmp.Or(invocation.DescribeScript(n.def.Run.Script), invocation.DescribeAction(n.def)),
				Error:  n.record.Error, Took: n.took, Attempts: run.Attempts(n.record), Uptimes: run.UptimesOf(n.record),
				Critical: n.step > 0 && !undo, Tone: n.tone(), Undo: undo,
			}
		}
	}
	for i := range f.nodes {
		t.link(run, int32(i))
	}
	return t
}

// link connects a task to its dependencies, its owner and the failure that blocked it.
func (t *table) link(run *digest.Run, i int32) {
	n := &t.figure.nodes[i]
	view, owner, cause := t.views[n.record], run.Task(n.def.From().Owner), run.Task(n.record.Cause)
	standsIn := owner != nil && owner.Def.From().Join == plan.JoinReplaced
	blocked := (n.state == digest.Blocked || n.state == digest.Cancelled) && cause != nil
	if ownerView := t.views[owner]; ownerView != nil && standsIn {
		ownerView.StandIns.add(view, maxLinks)
	} else if ownerView != nil {
		ownerView.Parts.add(view, maxLinks)
	}
	if blocked && t.views[cause] != nil {
		t.views[cause].Blocked.add(view, maxLinks)
	}
	if view == nil {
		return
	}
	if standsIn {
		view.StandsInFor.add(t.views[owner], 1)
	}
	if blocked {
		view.Behind.add(t.views[cause], 1)
	}
	for _, dep := range t.figure.graph.Deps(i) {
		if d := &t.figure.nodes[dep]; d.def.From().Owner != n.def.ID && (d.record != owner || !standsIn) {
			view.Needs.add(t.views[d.record], maxLinks)
		}
	}
}
