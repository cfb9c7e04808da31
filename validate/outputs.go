package validate

import (
	"path/filepath"

	"gonum.org/v1/gonum/graph/simple"
	"gonum.org/v1/gonum/graph/topo"

	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/refs"
)

// sharedOutputs warns of tasks that generate the same file and may run at the same time.
func (c *checker) sharedOutputs(r *Report) {
	searches := 100 // each one may read the whole graph
	lastWriter := map[string]int32{}
	for _, i := range r.Graph.Order() {
		t := &r.Plan.Tasks[i]
		if len(t.Generates) == 0 || t.Matrix != nil {
			continue
		}
		filled := t
		if t.Origin != nil { // it may be a combination, or in an included plan's folder
			filled, _ = fields.Fill(t, func(ref refs.Ref) (string, error) {
				if ref.Root == "matrix" {
					return t.From().Matrix[ref.Name], nil
				}
				return ref.String(), nil
			})
		}
		for n, glob := range filled.Generates {
			file := filepath.Join(filled.Dir, glob)
			earlier, shared := lastWriter[file]
			lastWriter[file] = i
			if !shared || earlier == i || searches == 0 || len(glob) == 0 || glob[0] == '!' {
				continue
			}
			other := &r.Plan.Tasks[earlier]
			searches--
			exclusive := t.Pool == other.Pool && c.plan.Pools[t.Pool] == 1
			if exclusive || topo.PathExistsIn(r.Graph, simple.Node(earlier), simple.Node(i)) {
				continue
			}
			problem := c.warn("shared_output", t.At("generates", t.Generates[n]),
				"tasks %q and %q both generate %s, and may run at the same time; make one wait for the other", other.ID, t.ID, file)
			problem.Notes = append(problem.Notes, other.At("generates").Note("also generated here"))
		}
	}
}
