package report

import (
	"math"
	"strconv"

	"github.com/clipperhouse/displaywidth"
	"github.com/d2lang/dagro"
)

// Sizes are in pixels.
const (
	characterWidth = 7.3
	nodeHeight     = 40
	nodeGap        = 14
	levelGap       = 44
	margin         = 12
)

// maxRouted limits the size of a layered layout, counted as its nodes plus the levels that its edges cross.
// A larger graph is laid out on a grid.
const maxRouted = 3000

func (n *node) width() float64 {
	return 20 + characterWidth*float64(max(displaywidth.String(n.short), len(n.caption())*7/8, 3))
}

// layout places nodes by their centres, and routes edges in the order given.
func (f *figure) layout(edges []edge) dagro.LayoutOutput {
	work := len(f.nodes)
	for _, e := range edges {
		work += int(f.graph.Level(e.to) - f.graph.Level(e.from))
	}
	if work > maxRouted {
		return f.grid(edges)
	}
	in := dagro.DefaultLayoutInput()
	in.RankDir, in.RankSep, in.NodeSep, in.EdgeSep, in.MarginX, in.MarginY = "LR", levelGap, nodeGap, nodeGap/2, margin, margin
	for i := range f.nodes {
		in.Nodes = append(in.Nodes, dagro.LayoutNode{ID: strconv.Itoa(i), Parent: -1, Width: f.nodes[i].width(), Height: nodeHeight})
	}
	for _, e := range edges {
		in.Edges = append(in.Edges, dagro.NewLayoutEdge(int(e.from), int(e.to)))
	}
	var out dagro.LayoutOutput
	if err := dagro.LayoutTyped(&in, &out); err != nil {
		return f.grid(edges)
	}
	enclose(&out)
	return out
}

// enclose makes room for edges that are routed above or below every node, which the layout's size leaves out.
func enclose(out *dagro.LayoutOutput) {
	shift := 0.0
	for _, e := range out.Edges {
		for _, p := range e.Points {
			shift, out.Height = max(shift, margin-p.Y), max(out.Height, p.Y+margin)
		}
	}
	out.Height += shift
	for i := range out.Nodes {
		out.Nodes[i].Y += shift
	}
	for _, e := range out.Edges {
		for i := range e.Points {
			e.Points[i].Y += shift
		}
	}
}

// grid gives each level a column, or several when it is very tall. It takes linear time.
func (f *figure) grid(edges []edge) dagro.LayoutOutput {
	out := dagro.LayoutOutput{Nodes: make([]dagro.NodeLayout, len(f.nodes)), Edges: make([]dagro.EdgeLayout, len(edges))}
	rows := max(100, int(2*math.Sqrt(float64(len(f.nodes)))))
	left := float64(margin)
	for _, level := range f.graph.Levels() {
		width := 0.0
		for _, i := range level {
			width = max(width, f.nodes[i].width())
		}
		for place, i := range level {
			box := dagro.NodeLayout{Width: width, Height: nodeHeight}
			box.X = left + float64(place/rows)*(width+nodeGap) + width/2
			box.Y = float64(margin + place%rows*(nodeHeight+nodeGap) + nodeHeight/2)
			out.Nodes[i] = box
			out.Width, out.Height = max(out.Width, box.X+width/2+margin), max(out.Height, box.Y+nodeHeight/2+margin)
		}
		left = out.Width + 2*levelGap
	}
	return out
}
