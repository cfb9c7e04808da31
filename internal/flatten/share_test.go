package flatten_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"example.com/dagrun/dag"
	"example.com/dagrun/internal/must"
	"example.com/dagrun/plan"
)

func actions(p *plan.Plan) (ids []string) {
	for i := range p.Tasks {
		if p.Tasks[i].HasAction() {
			ids = append(ids, p.Tasks[i].ID)
		}
	}
	return ids
}

func TestWhichIncludesAreShared(t *testing.T) {
	const lib = `{params: {P: one}, tasks: [{id: make, run: x}]}`
	for second, shared := range map[string]bool{
		"": true, "description: other": true, "dependencies: x": true, "when: x": true, "confirm: Sure": true,
		"params: {P: two}": false, "env: {A: b}": false, "dir: other": false, "timeout: 1s": false, "once: true": false,
		"optional: true": false, "undo: x": false, "cleanup: x": false, "check: x": false, "dependencies: a": false,
		"cache: true": true, "cache: false": false,
	} {
		p, _ := flattened(t, `tasks: [{id: x, group: true}, {id: a, plan: lib.yaml}, {id: b, plan: ./lib.yaml, `+second+`}]`, "lib.yaml", lib)
		if got := !slices.Contains(actions(p), "b/make"); got != shared {
			t.Errorf("with %q, shared is %t", second, got)
		}
	}
}

func TestAnIncludeThatNamesItsIncludersTasksIsNotShared(t *testing.T) {
	p, _ := flattened(t, `tasks: [{id: a, plan: pkg.yaml, params: {N: a}}, {id: b, plan: other.yaml}, {id: c, plan: third.yaml}]`,
		"pkg.yaml", `{params: {N: {}}, tasks: [{id: prepare, run: x}]}`,
		"other.yaml", `tasks: [{id: prepare, run: x}, {id: lib, plan: lib.yaml}]`,
		"third.yaml", `tasks: [{id: prepare, run: x}, {id: lib, plan: lib.yaml}]`,
		"lib.yaml", `tasks: [{id: inner, plan: inner.yaml}]`,
		"inner.yaml", `tasks: [{id: make, dependencies: prepare, run: x}]`)
	must.Contain(t, outline(p.Tasks), "b/lib/inner/make <- b/prepare\n")
	must.Contain(t, outline(p.Tasks), "c/lib/inner/make <- c/prepare\n")
}

// Each package includes some earlier ones, and the root may order them too. However many paths lead to a package, it is built once.
func TestEachPackageOfAMonorepoIsBuiltOnce(t *testing.T) {
	const packages = 40
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		root, files, needs := []string{"{id: install, run: x}"}, []string{}, map[int][]int{}
		for n := range packages {
			var tasks, names []string
			for _, other := range random.Perm(n)[:min(n, 3)] {
				needs[n] = append(needs[n], other)
				names = append(names, fmt.Sprintf("p%d/build", other))
				tasks = append(tasks, fmt.Sprintf("{id: p%d, plan: ../p%[1]d/plan.yaml}", other))
			}
			tasks = append(tasks, fmt.Sprintf("{id: build, dependencies: [%s], run: x}", strings.Join(names, ", ")))
			files = append(files, fmt.Sprintf("p%d/plan.yaml", n), "tasks: ["+strings.Join(tasks, ", ")+"]")
			waits := []string{"", "install", fmt.Sprint("p", random.IntN(max(n, 1)))}[random.IntN(min(n+2, 3))]
			root = append(root, fmt.Sprintf("{id: p%d, plan: p%[1]d/plan.yaml, dependencies: [%s]}", n, waits))
		}
		random.Shuffle(len(root), func(i, j int) { root[i], root[j] = root[j], root[i] })
		p, problems := flattened(t, "tasks: ["+strings.Join(root, ", ")+"]", files...)
		must.Equal(t, len(problems), 0)
		must.Equal(t, len(actions(p)), packages+1)

		index := dag.IndexOf(p.Tasks)
		g := index.Graph(p.Tasks, func(_ int32, id string) { t.Errorf("seed %d: there is no task %q", seed, id) })
		must.Equal(t, len(g.Order()), len(p.Tasks))
		for n, others := range needs {
			for _, other := range others {
				build := func(n int) int32 { return index[fmt.Sprintf("p%d/build", n)] }
				if !slices.Contains(g.Deps(build(n)), build(other)) {
					t.Fatalf("seed %d: p%d does not wait for p%d, in\n%s", seed, n, other, outline(p.Tasks))
				}
			}
		}
	}
}

// A stored run is resumed only if the digest of its files, which depends on their order, is the same.
func TestIncludesAreReadDepthFirst(t *testing.T) {
	p, _ := flattened(t, `tasks: [{id: a, plan: a.yaml}, {id: b, plan: b.yaml}, {id: c, plan: c.yaml}]`,
		"a.yaml", `tasks: [{id: c, plan: c.yaml}]`, "b.yaml", `tasks: [{id: x, run: x}]`, "c.yaml", `tasks: [{id: x, run: x}]`)
	must.Equal(t, strings.Join(p.Files(), " "), "plan.yaml a.yaml c.yaml b.yaml")
}
