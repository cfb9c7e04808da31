package report

import (
	"cmp"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"io"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"example.com/dagrun/internal/journal"
	"example.com/dagrun/internal/view/digest"
	"example.com/dagrun/internal/view/term"
	"example.com/dagrun/plan"
)

var (
	//go:embed page.html
	pageTemplate string
	//go:embed page.css
	pageStyle string
	//go:embed page.js
	pageScript string
)

const (
	// maxPageTasks keeps the page of a huge run quick. Failed, critical and slow tasks come first.
	maxPageTasks = 5000
	// maxTabStops is the most tasks that Tab visits in the pictures. The table always has them all.
	maxTabStops = 60
	maxNeeds    = 20
)

type page struct {
	Run         *journal.Run
	Title, ID   string
	Tally       string
	Timing      digest.Timing
	Parallelism float64
	Tasks       []taskView
	Omitted     int
	Failures    []*taskView
	Graph       template.HTML
	Lanes       []lane
	Ticks       []tick
	Repairs     []repairView
	TabIndex    int
	Style       template.CSS
	Script      template.JS
	ScriptHash  string
}

type taskView struct {
	Node                     int
	ID, State, Note          string
	Status                   plan.Status
	Description, Action, Log string
	Error                    string
	Took                     time.Duration
	Critical                 bool
	Needs                    []*taskView
}

type lane struct {
	Worker int
	Bars   []bar
}

// bar and tick are placed in per cent of the wall time.
type bar struct {
	Task        *taskView
	Left, Width float64
	Status      plan.Status
	Took        time.Duration
}

type tick struct {
	Left float64
	At   time.Duration
}

type repairView struct {
	Patch *plan.Patch
	What  string
	Lines []digest.Line
}

func writeHTML(w io.Writer, run *journal.Run, open OpenLog) error {
	layout, err := template.New("page").Funcs(template.FuncMap{
		"tone": toneOf, "clean": cleanText, "note": digest.Note, "shown": digest.Tasks, "tally": digest.Tally,
		"time": func(d time.Duration) string { return plan.Duration(d).String() },
	}).Parse(pageTemplate)
	if err != nil {
		return err
	}
	hash := sha256.Sum256([]byte(pageScript))
	p := page{
		Run: run, Title: title(run), ID: journal.Short(run.ID), Tally: digest.Tally(run, true), Timing: digest.Time(run),
		Style: template.CSS(graphStyle + pageStyle), Script: template.JS(pageScript), ScriptHash: base64.StdEncoding.EncodeToString(hash[:]),
	}
	p.Parallelism = float64(p.Timing.Work) / float64(max(p.Timing.Wall, 1))
	f := newFigure(Subject{Run: run})
	if len(f.nodes) > maxTabStops {
		p.TabIndex = -1
	}
	views := p.addTasks(f, open)
	p.addTimeline(f, views)
	if p.Omitted == 0 && len(f.nodes) > 0 {
		var svg strings.Builder
		f.svg(&svg, "", func(node int) string { return fmt.Sprintf(`href="#t%d" tabindex="%d"`, node, p.TabIndex) })
		p.Graph = template.HTML(svg.String())
	}
	for _, r := range digest.Repairs(run) {
		lines, err := digest.Diff(r.Patch, r.Before)
		if err != nil {
			return err
		}
		p.Repairs = append(p.Repairs, repairView{r.Patch, digest.Describe(r.Patch), lines})
	}
	return layout.Execute(w, &p)
}

// addTasks returns the view of each node, or nil for one that is left out.
func (p *page) addTasks(f *figure, open OpenLog) []*taskView {
	chosen := f.notable(maxPageTasks)
	p.Tasks, p.Omitted = make([]taskView, len(chosen)), len(f.nodes)-len(chosen)
	views, byID := make([]*taskView, len(f.nodes)), map[string]*taskView{}
	for place, i := range chosen {
		n := &f.nodes[i]
		p.Tasks[place] = taskView{
			Node: i, ID: n.label, State: n.state(), Status: n.status, Note: term.Clean(digest.Note(n.record)), Took: n.took,
			Description: n.def.Description, Action: cmp.Or(n.def.Run.Script, n.def.Action()), Error: n.record.Error,
			Log: logOf(p.Run, n.record, open), Critical: n.step > 0,
		}
		views[i], byID[n.def.ID] = &p.Tasks[place], &p.Tasks[place]
	}
	for _, i := range chosen {
		for _, dep := range f.graph.Deps(int32(i)) {
			if views[dep] != nil && len(views[i].Needs) < maxNeeds {
				views[i].Needs = append(views[i].Needs, views[dep])
			}
		}
	}
	for _, t := range slices.Backward(digest.Failures(p.Run)) {
		if view := byID[t.Def.ID]; view != nil && len(p.Failures) < 5 {
			p.Failures = append(p.Failures, view)
		}
	}
	return views
}

// notable picks up to limit nodes, and keeps them in plan order.
func (f *figure) notable(limit int) []int {
	nodes := make([]int, len(f.nodes))
	for i := range nodes {
		nodes[i] = i
	}
	interest := func(i int) time.Duration {
		switch n := &f.nodes[i]; {
		case n.status == plan.Failed:
			return math.MaxInt64
		case n.step > 0:
			return math.MaxInt64 - 1
		default:
			return n.took
		}
	}
	slices.SortStableFunc(nodes, func(a, b int) int { return cmp.Compare(interest(b), interest(a)) })
	return slices.Sorted(slices.Values(nodes[:min(len(nodes), limit)]))
}

func (p *page) addTimeline(f *figure, views []*taskView) {
	wall := max(p.Timing.Wall, time.Microsecond)
	percent := func(d time.Duration) float64 { return math.Round(1e5*float64(d)/float64(wall)) / 1e3 }
	workers := f.spans(p.Run)
	for _, slot := range slices.Sorted(maps.Keys(workers)) {
		row := lane{Worker: slot}
		slices.SortFunc(workers[slot], func(a, b span) int { return cmp.Compare(a.start, b.start) })
		for _, s := range workers[slot] {
			if view := views[s.node]; view != nil {
				row.Bars = append(row.Bars, bar{view, percent(s.start), percent(s.took), s.status, s.took})
			}
		}
		p.Lanes = append(p.Lanes, row)
	}
	step := tickStep(wall)
	for at := time.Duration(0); at < wall-wall/20; at += step {
		p.Ticks = append(p.Ticks, tick{percent(at), at})
	}
}

// tickStep is a round time that divides wall into at most ten parts.
func tickStep(wall time.Duration) time.Duration {
	unit := time.Microsecond
	if wall > 5*time.Minute {
		unit = time.Minute
	}
	for ; ; unit *= 10 {
		for _, step := range []time.Duration{unit, 2 * unit, 5 * unit} {
			if wall/10 <= step {
				return step
			}
		}
	}
}
