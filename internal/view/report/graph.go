// Package report draws plans and runs as graphs, and writes runs as HTML, JUnit XML and traces.
package report

import (
	"bufio"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"

	"gonum.org/v1/gonum/graph"
	"gonum.org/v1/gonum/graph/encoding"
	"gonum.org/v1/gonum/graph/encoding/dot"
	"gonum.org/v1/gonum/graph/simple"

	"example.com/dagrun/internal/view/digest"
	"example.com/dagrun/internal/view/term"
	"example.com/dagrun/plan"
)

// Subject is what to draw: a run, or if that is nil a flat plan.
type Subject struct {
	Plan *plan.Plan
	Run  *digest.Run
	// Warn, if set, is told when the graph is more than its format's viewers accept.
	Warn func(text string)
}

// Graph draws a subject as "text", "dot", "mermaid" or "svg".
func Graph(w io.Writer, s Subject, format string) error {
	draw, ok := map[string]func(*figure, io.Writer) error{
		"text": (*figure).text, "dot": (*figure).dot, "svg": (*figure).svgFile,
		"mermaid": func(f *figure, w io.Writer) error { return f.mermaidFile(w, s.Warn) },
	}[format]
	if !ok {
		return fmt.Errorf("%q is not a graph format; use text, dot, mermaid or svg", format)
	}
	return buffered(w, func(w io.Writer) error { return draw(newFigure(s), w) })
}

// buffered runs write on a buffer. write may ignore write errors, since the flush returns the first.
func buffered(w io.Writer, write func(io.Writer) error) error {
	buffer := bufio.NewWriter(w)
	if err := write(buffer); err != nil {
		return err
	}
	return buffer.Flush()
}

func (f *figure) text(w io.Writer) error {
	const maxNamed = 8
	for level, members := range f.graph.Levels() {
		fmt.Fprintf(w, "Level %d\n", level+1)
		for _, i := range members {
			n, mark := &f.nodes[i], ' '
			if n.step > 0 {
				mark = '*'
			}
			fmt.Fprintf(w, "  %c %s", mark, n.label)
			if n.state != "" {
				fmt.Fprintf(w, "  [%s]", n.caption())
			}
			deps, separator := f.graph.Deps(i), "  ←"
			for _, dep := range deps[:min(len(deps), maxNamed)] {
				fmt.Fprint(w, separator, " ", f.nodes[dep].label)
				separator = ","
			}
			if len(deps) > maxNamed {
				fmt.Fprintf(w, " and %d more", len(deps)-maxNamed)
			}
			fmt.Fprintln(w)
		}
	}
	if len(f.path) > 0 {
		fmt.Fprintln(w, "\n* Critical path:", term.Path(f.path))
	}
	return nil
}

type dotNode struct {
	simple.Node
	attributes
	id string
}

type dotEdge struct {
	simple.Edge
	attributes
}

type attributes []encoding.Attribute

func (a attributes) Attributes() []encoding.Attribute { return a }

// DOTID is quoted here, since gonum would leave an id such as <b> to be read as HTML.
func (n dotNode) DOTID() string { return strconv.Quote(n.id) }

type dotGraph struct{ graph.Directed }

func (dotGraph) DOTAttributers() (ofGraph, ofNodes, ofEdges encoding.Attributer) {
	return attributes{{Key: "rankdir", Value: "LR"}},
		attributes{{Key: "shape", Value: "box"}, {Key: "style", Value: "rounded,filled"}, {Key: "fontname", Value: "Helvetica"}},
		attributes{}
}

func (f *figure) dot(w io.Writer) error {
	critical := attributes{{Key: "color", Value: criticalColour}, {Key: "penwidth", Value: "2.5"}}
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "&", "&amp;", "\n", `\n`)
	g := simple.NewDirectedGraph()
	for i := range f.nodes {
		n := &f.nodes[i]
		label := strings.TrimSuffix(n.label+"\n"+n.caption(), "\n")
		style := attributes{{Key: "label", Value: `"` + escape.Replace(label) + `"`}}
		for _, fill := range fills {
			if fill.tone == n.tone() {
				style = append(style, encoding.Attribute{Key: "fillcolor", Value: fill.colour})
			}
		}
		if n.step > 0 {
			style = append(style, critical...)
		}
		g.AddNode(dotNode{simple.Node(i), style, n.def.ID})
	}
	for _, e := range f.edges() {
		line := dotEdge{Edge: simple.Edge{F: g.Node(int64(e.from)), T: g.Node(int64(e.to))}}
		if e.critical {
			line.attributes = critical
		}
		if e.from != e.to {
			g.SetEdge(line)
		}
	}
	text, err := dot.Marshal(dotGraph{g}, "dagrun", "", "  ")
	if err == nil {
		_, err = w.Write(append(text, '\n'))
	}
	return err
}

// Mermaid's default limits. A diagram cannot raise them itself.
const (
	mermaidMaxEdges = 500
	mermaidMaxText  = 50_000
)

func (f *figure) mermaidFile(w io.Writer, warn func(string)) error {
	var text strings.Builder
	f.mermaid(&text)
	if edges := len(f.edges()); warn != nil && (edges > mermaidMaxEdges || text.Len() > mermaidMaxText) {
		warn(fmt.Sprintf("this graph has %d edges and %d characters, and Mermaid draws at most %d and %d by default; "+
			"use --format svg, or raise maxEdges and maxTextSize in Mermaid's configuration", edges, text.Len(), mermaidMaxEdges, mermaidMaxText))
	}
	_, err := io.WriteString(w, text.String())
	return err
}

func (f *figure) mermaid(w io.Writer) {
	fmt.Fprintln(w, "flowchart LR")
	for i := range f.nodes {
		n := &f.nodes[i]
		label := mermaidText(n.label)
		if n.state != "" {
			label += "<br>" + mermaidText(n.caption())
		}
		fmt.Fprintf(w, "  t%d[\"%s\"]:::%s\n", i, label, n.tone())
		if n.step > 0 {
			fmt.Fprintf(w, "  style t%d stroke:%s,stroke-width:3px\n", i, criticalColour)
		}
	}
	for _, e := range f.edges() {
		arrow := "-->"
		if e.critical {
			arrow = "==>"
		}
		fmt.Fprintf(w, "  t%d %s t%d\n", e.from, arrow, e.to)
	}
	for _, fill := range fills {
		fmt.Fprintf(w, "  classDef %s fill:%s,color:#1c2330\n", fill.tone, fill.colour)
	}
}

// mermaidText writes as an entity whatever could be Mermaid, Markdown or HTML.
func mermaidText(text string) string {
	var safe strings.Builder
	for _, r := range text {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune(" -./,", r) {
			safe.WriteRune(r)
		} else {
			fmt.Fprintf(&safe, "#%d;", r)
		}
	}
	return safe.String()
}
