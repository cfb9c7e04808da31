package report

import (
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"io"
	"slices"
	"strings"
	"time"

	"example.com/dagrun/internal/journal"
	"example.com/dagrun/internal/view/digest"
	"example.com/dagrun/plan"
)

//go:embed page third_party/panzoom
var assets embed.FS

const (
	// maxPageTasks keeps the page of a huge run quick.
	maxPageTasks = 5000
	// maxTabStops is the most tasks that Tab visits in the pictures. The table always has them all.
	maxTabStops = 60
	// maxUnfolded is the most tasks for which the graph opens unfolded.
	maxUnfolded = 40
	maxFailures = 20
)

type page struct {
	Run         *digest.Run
	Title, ID   string
	Timing      digest.Timing
	Parallelism float64
	Waits       digest.Waits
	Gain        string
	// Path is the critical path. Failures failed the run or its undo, and Tolerated are optional.
	Path, Failures, Tolerated, LeftToUndo links
	// Errors are those of the run and its undo that no failed task explains.
	Errors      []string
	Tasks, Undo *table
	// Graph and FoldedGraph are empty if they would be too large, or the second if there is nothing to fold.
	Graph, FoldedGraph template.HTML
	Folded             bool
	Timeline           timeline
	Repairs            []repairView
	TabIndex           int
	Style              template.CSS
	Script             template.JS
	ScriptHash         string
}

type repairView struct {
	digest.Repair
	What  string
	Lines []digest.Line
	// Calls are the model's tool calls in the copy.
	Facts, Calls []string
}

func writeHTML(w io.Writer, run *digest.Run, logs Logs) error {
	layout, err := template.New("page.html").Funcs(template.FuncMap{
		"tone": toneOf, "runTone": toneOfRun, "words": digest.Words, "clean": cleanText, "count": digest.Count,
		"time":    func(d time.Duration) string { return plan.Duration(d).String() },
		"percent": func(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) },
	}).ParseFS(assets, "page/*.html")
	if err != nil {
		return err
	}
	p := &page{Run: run, Title: title(run), ID: journal.Short(run.ID), Tasks: newTable(run, false)}
	if run.Undo != nil {
		p.Undo = newTable(run.Undo, true)
	}
	p.addAssets()
	p.addLogs(logs)
	p.addFailures()
	p.addTiming()
	p.addGraphs()
	for _, r := range append(run.Repairs(), run.Saved()...) {
		lines, err := digest.Diff(r.Patch, r.Before)
		if err != nil {
			return err
		}
		p.Repairs = append(p.Repairs, repairView{r, digest.Describe(r.Patch), lines, run.Facts(r.Patch), run.Investigation(r.Patch.Task)})
	}
	return layout.Execute(w, p)
}

func (p *page) addAssets() {
	read := func(names ...string) string {
		var all strings.Builder
		for _, name := range names {
			text, _ := assets.ReadFile(name) // they are embedded
			all.Write(text)
			all.WriteByte('\n')
		}
		return all.String()
	}
	script := "/*\n" + read("third_party/panzoom/LICENSE") + "*/\n" +
		read("third_party/panzoom/panzoom.min.js", "page/table.js", "page/panel.js", "page/pictures.js")
	hash := sha256.Sum256([]byte(script))
	p.Style, p.Script = template.CSS(graphStyle+read("page/page.css")), template.JS(script)
	p.ScriptHash = base64.StdEncoding.EncodeToString(hash[:])
}

// Tables are that of the run, and that of its undo if it has one.
func (p *page) Tables() []*table {
	if p.Undo == nil {
		return []*table{p.Tasks}
	}
	return []*table{p.Tasks, p.Undo}
}

func (p *page) addLogs(logs Logs) {
	var tasks []*journal.Task
	for _, table := range p.Tables() {
		tasks = append(tasks, table.tasks...)
	}
	planned := logs.plan(p.Run, tasks)
	for _, table := range p.Tables() {
		for task, view := range table.views {
			view.Log = planned[task].blocks()
		}
	}
}

func (p *page) addFailures() {
	tables := p.Tables()
	for i, part := range p.Run.Parts() {
		explained := false
		for _, t := range slices.Backward(part.Failures()) {
			explained = explained || t.Def.ID == part.Cause
			if t.Def.Optional {
				p.Tolerated.add(tables[i].views[t], maxFailures)
			} else {
				p.Failures.add(tables[i].views[t], maxFailures)
			}
		}
		if !explained && part.Error != "" {
			p.Errors = append(p.Errors, part.Error)
		}
	}
	for _, id := range p.Run.LeftToUndo() {
		p.LeftToUndo.add(p.Undo.views[p.Run.Undo.Task(id)], maxLinks)
	}
}

func (p *page) addTiming() {
	p.Timing, p.Waits, p.Gain = p.Run.Timing(), p.Run.Waits(), digest.Gain(p.Run.Forecasts())
	p.Parallelism = float64(p.Timing.Work) / float64(max(p.Timing.Wall, 1))
	p.Timeline = newTimeline(p.Run, p.Tasks.views)
	for task, view := range p.Tasks.views {
		view.Wait = p.Waits.Tasks[task.Def.ID]
	}
	for _, id := range p.Timing.Path {
		if t := p.Run.Task(id); t != nil && len(t.Attempts) > 0 {
			p.Path.add(p.Tasks.views[t], maxLinks)
		}
	}
}

func (p *page) addGraphs() {
	whole := p.Tasks.figure
	if len(whole.nodes) > maxTabStops {
		p.TabIndex = -1
	}
	draw := func(f *figure, name string) template.HTML {
		if f == nil || len(f.nodes) == 0 || len(f.nodes) > maxPageTasks {
			return ""
		}
		var svg strings.Builder
		f.svg(&svg, name, "", func(n *node) string {
			if view := p.Tasks.views[n.record]; view != nil {
				return fmt.Sprintf(`href="#%s" tabindex="%d"`, view.Anchor, p.TabIndex)
			}
			return ""
		})
		return template.HTML(svg.String())
	}
	p.Graph, p.FoldedGraph = draw(whole, "whole"), draw(whole.folded(), "folded")
	p.Folded = p.FoldedGraph != "" && len(whole.nodes) > maxUnfolded
}
