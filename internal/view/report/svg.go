package report

import (
	_ "embed"
	"encoding/xml"
	"fmt"
	"io"
	"strings"

	"github.com/d2lang/dagro"
)

//go:embed graph.css
var graphStyle string

// Past maxSolidEdges edges are drawn faintly, and past maxDrawnEdges only those of the critical path are drawn.
const (
	maxSolidEdges = 300
	maxDrawnEdges = 10_000
)

func (f *figure) svgFile(w io.Writer) error {
	f.svg(w, "graph", "<style>"+graphStyle+`</style><rect class="paper" width="100%" height="100%"/>`, nil)
	return nil
}

// svg draws the figure after head. name keeps its ids apart from those of another on the page.
// link, if set, gives the attributes of a link around a node.
func (f *figure) svg(w io.Writer, name, head string, link func(*node) string) {
	edges := f.edges()
	out := f.layout(edges)
	class := "dag"
	if len(edges) > maxSolidEdges {
		class += " dense"
	}
	fmt.Fprintf(w, `<svg xmlns="http://www.w3.org/2000/svg" width="%.0f" height="%.0f" viewBox="0 0 %.0[1]f %.0[2]f"`, out.Width, out.Height)
	fmt.Fprintf(w, ` class="%s">%s`+"\n", class, head)
	for _, marker := range []string{"arrow", "critical-arrow"} {
		fmt.Fprintf(w, `<marker id="%s-%s" class="%[2]s" markerUnits="userSpaceOnUse" markerWidth="8" markerHeight="8"`, name, marker)
		fmt.Fprintln(w, ` refX="7" refY="4" orient="auto"><path d="M0 0L8 4L0 8z"/></marker>`)
	}
	// The critical path is drawn last, to lie on top.
	for _, critical := range []bool{false, true} {
		marker := "arrow"
		if critical {
			marker = "critical-arrow"
		}
		for i, e := range edges {
			if e.critical == critical && (critical || len(edges) <= maxDrawnEdges) {
				fmt.Fprintf(w, `<path class="edge%s" marker-end="url(#%s-%s)" d="%s"/>`+"\n",
					criticalClass(critical), name, marker, curve(out.Nodes[e.from], out.Nodes[e.to], out.Edges[i].Points))
			}
		}
	}
	for i := range f.nodes {
		if link != nil {
			fmt.Fprintf(w, "<a %s>", link(&f.nodes[i]))
		}
		f.nodes[i].draw(w, out.Nodes[i])
		if link != nil {
			fmt.Fprint(w, "</a>")
		}
		fmt.Fprintln(w)
	}
	fmt.Fprintln(w, "</svg>")
}

func (n *node) draw(w io.Writer, box dagro.NodeLayout) {
	fmt.Fprintf(w, `<g class="node %s%s" transform="translate(%.0f %.0f)"><title>%s</title><rect width="%.0f" height="%d" rx="7"/>`,
		n.tone(), criticalClass(n.step > 0), box.X-box.Width/2, box.Y-nodeHeight/2, escapeXML(n.label), box.Width, nodeHeight)
	baseline := 24
	if n.state != "" {
		baseline = 17
		fmt.Fprintf(w, `<text class="caption" x="10" y="32">%s</text>`, escapeXML(n.caption()))
	}
	fmt.Fprintf(w, `<text x="10" y="%d">%s</text></g>`, baseline, escapeXML(n.short))
}

// curve leaves one box on the right and enters the other on the left, through the bends of a route.
func curve(from, to dagro.NodeLayout, route []dagro.Point) string {
	var stops []dagro.Point
	// A route of three points only crosses one gap, and needs no bend.
	if len(route) > 3 {
		stops = route[1 : len(route)-1 : len(route)-1]
	}
	at := dagro.Point{X: from.X + from.Width/2, Y: from.Y}
	path := fmt.Appendf(nil, "M%.0f %.0f", at.X, at.Y)
	for _, next := range append(stops, dagro.Point{X: to.X - to.Width/2, Y: to.Y}) {
		middle := (at.X + next.X) / 2
		path = fmt.Appendf(path, "C%.0f %.0f %.0f %.0f %.0f %.0f", middle, at.Y, middle, next.Y, next.X, next.Y)
		at = next
	}
	return string(path)
}

func criticalClass(critical bool) string {
	if critical {
		return " critical"
	}
	return ""
}

func escapeXML(text string) string {
	var escaped strings.Builder
	_ = xml.EscapeText(&escaped, []byte(text))
	return escaped.String()
}
