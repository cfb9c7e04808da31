package dag_test

import (
	"math/rand/v2"
	"reflect"
	"runtime/debug"
	"slices"
	"testing"
	"testing/quick"

	"gonum.org/v1/gonum/graph/topo"

	"example.com/dagrun/dag"
	"example.com/dagrun/plan"
)

func of(deps ...[]int32) *dag.Graph {
	return dag.New(len(deps), func(i int32, list []int32) []int32 { return append(list, deps[i]...) })
}

func equal(t *testing.T, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestADiamond(t *testing.T) {
	g := dag.Of([]plan.Task{
		{ID: "end", Dependencies: []string{"slow", "fast", "slow"}},
		{ID: "fast", After: []string{"start"}},
		{ID: "slow", Dir: "${{ tasks.start.output }}"},
		{ID: "start"},
	})
	equal(t, g.Levels(), [][]int32{{3}, {1, 2}, {0}})
	equal(t, g.Deps(0), []int32{2, 1})
	equal(t, g.Descendants(3), []int32{1, 2, 0})
	equal(t, dag.Reach(g.Len(), g.Dependents, 1, 3), []int32{0, 1, 2})
	path, weight := g.CriticalPath(func(i int32) float64 { return []float64{1, 1, 5, 1}[i] })
	equal(t, path, []int32{3, 2, 0})
	equal(t, weight, 7.0)
	equal(t, len(g.Knots()), 0)
}

func TestKnotsLeaveOutWhatIsOnlyBetweenOrBehindThem(t *testing.T) {
	g := of([]int32{1}, []int32{2, 0}, []int32{0}, []int32{2}, []int32{3, 4}, []int32{4}, nil)
	equal(t, g.Knots(), []dag.Knot{{Nodes: []int32{0, 1, 2}, Cycle: []int32{0, 1}}, {Nodes: []int32{4}, Cycle: []int32{4}}})
	equal(t, g.Order(), []int32{6})
}

func TestLongChainsAndRingsNeedNoStack(t *testing.T) {
	defer debug.SetMaxStack(debug.SetMaxStack(1 << 20))
	n := 1_000_000
	if testing.Short() {
		n = 50_000
	}
	chain := dag.New(n, func(i int32, list []int32) []int32 { return append(list, i-1)[:min(i, 1)] })
	path, _ := chain.CriticalPath(func(int32) float64 { return 1 })
	equal(t, []int{len(chain.Levels()), len(path), len(chain.Descendants(0))}, []int{n, n, n - 1})

	ring := dag.New(n, func(i int32, list []int32) []int32 { return append(list, (i+1)%int32(n)) })
	equal(t, len(ring.Knots()[0].Cycle), n)
}

func TestAgreesWithGonumOnRandomGraphs(t *testing.T) {
	agrees := func(seed uint64) bool {
		random := rand.New(rand.NewPCG(seed, 0))
		n := 1 + random.IntN(12)
		g := dag.New(n, func(i int32, list []int32) []int32 {
			for range random.IntN(3) {
				if dep := random.Int32N(int32(n)); dep != i {
					list = append(list, dep)
				}
			}
			return list
		})
		knots := 0
		for _, component := range topo.TarjanSCC(g) {
			knots += min(len(component)-1, 1)
		}
		ok := len(g.Knots()) == knots && (len(g.Order()) == n) == (knots == 0)
		for _, knot := range g.Knots() {
			for i, node := range knot.Cycle {
				ok = ok && slices.Contains(g.Deps(node), knot.Cycle[(i+1)%len(knot.Cycle)])
			}
		}
		for level, nodes := range g.Levels() {
			for _, node := range nodes {
				ok = ok && int(g.Level(node)) == level && !slices.ContainsFunc(g.Deps(node), func(dep int32) bool { return int(g.Level(dep)) >= level })
			}
		}
		ok = ok && slices.Equal(dag.Reach(n, g.Dependents, 0, int32(n-1)), g.Descendants(0, int32(n-1)))
		for other := range int32(n) {
			ok = ok && (other == 0 || slices.Contains(g.Descendants(0), other) == topo.PathExistsIn(g, g.Node(0), g.Node(int64(other))))
		}
		return ok
	}
	if err := quick.Check(agrees, &quick.Config{MaxCount: 2000}); err != nil {
		t.Error(err)
	}
}
