//go:build unix

package histories

import (
	"fmt"
	"math/rand/v2"
	"slices"
)

// Where a task leaves its product: a file that holds everything that the task read.
const (
	generatedFolder = "out"    // declared in "generates"
	effectFolder    = "live"   // undeclared, like an image in a registry
	temporaryFolder = "tmp"    // removed by a cleanup
	verdictFolder   = "tested" // what a stateless task ran on; no task reads it
	receiptFolder   = "made"   // named after an execution's values, so only those values can take it back
)

// A kind is what a task declares, and where it leaves its product.
type kind struct {
	name   string
	weight int
	folder string // empty if it only prints

	sources, generates, stateless, cutoff, secret, cleanup, service bool
}

// kinds covers every way in which a dependency can contribute to a fingerprint.
var kinds = []kind{
	{name: "build", weight: 6, folder: generatedFolder, sources: true, generates: true},
	{name: "install", weight: 5, folder: effectFolder, sources: true},
	{name: "generate", weight: 2, folder: generatedFolder, generates: true},
	{name: "step", weight: 3, folder: effectFolder},
	{name: "value", weight: 2},
	{name: "resource", weight: 3, folder: temporaryFolder, cleanup: true},
	{name: "key", weight: 1, secret: true},
	{name: "login", weight: 1, secret: true, stateless: true},
	{name: "test", weight: 2, folder: verdictFolder, sources: true, stateless: true},
	{name: "lint", weight: 1, folder: verdictFolder, stateless: true},
	{name: "cutoff", weight: 3, folder: generatedFolder, sources: true, generates: true, cutoff: true},
}

// Kinds that the generator places itself.
var (
	listKind     = kind{name: "list"} // prints the items of a run-time matrix
	groupKind    = kind{name: "group"}
	subtasksKind = kind{name: "subtasks"}
	includeKind  = kind{name: "include"}
)

// What a "when" asks.
const (
	whenSwitch    = "switch"
	whenParameter = "parameter"
)

// How an undo or a cleanup finds its receipt.
const (
	byVariables = "variables"
	byScript    = "script"
	byOutput    = "output"
)

var (
	sourceFolders   = []string{"src/a", "src/b", "src/c"}
	secretVariables = []string{declaredSecret, "STRIPE_KEY", "DATABASE_URL"}
)

const (
	parameter        = "STAGE"
	defaultStage     = "dev"
	namedVariable    = "REGION"
	listVariable     = "TARGETS"
	declaredVariable = "TOOLCHAIN" // in env_inputs
	builtinVariable  = "GOOS"
	declaredSecret   = "DEPLOY_PHRASE"
)

// A task is the description from which both the plan file and the expected files follow.
type task struct {
	kind
	id       string
	parent   *task
	children []*task

	dependencies, after, references []*task

	reads        []*task // whose products it reads
	source       string  // the folder that it reads, declared or not
	usesNamed    bool
	usesStage    bool
	unnamed      string // a variable that it reads without naming it
	secretName   string
	staticMatrix bool
	list         *task  // gives its run-time matrix
	counterpart  *task  // the matrix of which each combination needs only its own
	twin         string // how a second task includes its plan
	inside       *task  // the resource that holds its product
	script       string // the words before the path of its script file, if it has one
	when         string
	undo         string
	cleanupStyle string

	check, optional, once, pooled, fallback, referenced bool

	// Edits change these.
	revision int
	absent   bool
}

// A plan lists its top-level tasks, dependencies first.
type plan struct {
	tasks []*task
	cache bool
}

func (p *plan) present() []*task {
	return slices.DeleteFunc(slices.Clone(p.tasks), func(t *task) bool { return t.absent })
}

// withChildren puts each task after its children.
func withChildren(tasks []*task) (all []*task) {
	for _, t := range tasks {
		all = append(append(all, t.children...), t)
	}
	return all
}

// removable reports whether no other task names t.
func (p *plan) removable(t *task) bool {
	return len(p.present()) > 1 && !slices.ContainsFunc(withChildren(p.present()), func(other *task) bool {
		return slices.Contains(other.needs(), t) || slices.Contains(other.after, t)
	})
}

func (t *task) hasAction() bool { return t.kind != groupKind && t.children == nil }
func (t *task) hasMatrix() bool { return t.staticMatrix || t.list != nil }
func (t *task) included() bool  { return t.parent != nil && t.parent.kind == includeKind }

// lineage is t and its parent.
func (t *task) lineage() []*task {
	if t.parent == nil {
		return []*task{t}
	}
	return []*task{t.parent, t}
}

func (t *task) allDependencies() (all []*task) {
	for _, owner := range t.lineage() {
		all = append(all, owner.dependencies...)
	}
	return all
}

// needs lists what t pulls into a run.
func (t *task) needs() []*task {
	needs := slices.Concat(t.allDependencies(), t.references, t.children)
	if t.list != nil {
		needs = append(needs, t.list)
	}
	return needs
}

// temporary reports whether a cleanup removes t's product.
func (t *task) temporary() bool {
	return t.cleanup || t.service && !t.stateless || t.inside != nil || t.parent != nil && t.parent.cleanupStyle != ""
}

// offers lists the tasks whose products a dependent of t may read without making the plan untruthful.
func (t *task) offers() (offered []*task) {
	if t.optional || t.secret {
		return nil
	}
	if t.cutoff {
		return []*task{t}
	}
	if t.folder != "" && !t.stateless {
		offered = append(offered, t)
	}
	behind := t.children
	if behind == nil {
		behind = t.allDependencies()
	}
	for _, other := range behind {
		offered = append(offered, other.offers()...)
	}
	return offered
}

// features says which optional parts t has, for the coverage counts.
func (t *task) features() map[string]bool {
	return map[string]bool{
		"after": t.after != nil, "reference": t.references != nil, "static matrix": t.staticMatrix, "run-time matrix": t.list != nil,
		"script file": t.script != "", "when": t.when != "", "undo": t.undo != "", "check": t.check, "optional": t.optional,
		"once": t.once, "pool": t.pooled, "fallback": t.fallback, "inherited secret": t.secretName != "",
		"unnamed variable": t.unnamed != "", "inside a resource": t.inside != nil,
		"service": t.service, "inside a service": t.inside != nil && t.inside.service,
		"included twice": t.twin != "", "matching combination": t.counterpart != nil,
	}
}

type generator struct {
	*rand.Rand
	git   bool
	count int
}

// randomPlan makes a plan whose declarations are truthful. Only in a git work tree does a task read a file that it does not declare.
func randomPlan(random *rand.Rand, git bool) *plan {
	g := &generator{Rand: random, git: git}
	p := &plan{}
	for size := 4 + g.IntN(4); g.count < size; {
		switch {
		case g.chance(15):
			p.tasks = append(p.tasks, g.family(p.tasks))
		case g.chance(8) && p.tasks != nil:
			p.tasks = append(p.tasks, g.place(groupKind, nil, p.tasks))
		default:
			p.tasks = g.appendAction(p.tasks, nil)
		}
	}
	if !*version1 {
		g.addTwins(p)
		g.addServices(p)
	}
	return p
}

func (g *generator) chance(percent int) bool { return g.IntN(100) < percent }

// sometimes gives one of the choices, or else "".
func (g *generator) sometimes(percent int, choices ...string) string {
	if !g.chance(percent) {
		return ""
	}
	return choices[g.IntN(len(choices))]
}

func (g *generator) randomKind() kind {
	for {
		k := kinds[g.IntN(len(kinds))]
		if g.IntN(6) < k.weight && (!*version1 || !k.stateless && !k.cutoff) {
			return k
		}
	}
}

// place makes a task and ties it to earlier siblings.
func (g *generator) place(k kind, parent *task, siblings []*task) *task {
	g.count++
	t := &task{kind: k, id: fmt.Sprint(k.name, g.count), parent: parent}
	for i, other := range siblings {
		percent := 22
		if i == len(siblings)-1 {
			percent = 65
		}
		if other.folder == "" && other.hasAction() {
			percent = 10
		}
		switch {
		case g.chance(percent) || k == groupKind && i == len(siblings)-1:
			t.dependencies = append(t.dependencies, other)
		case g.chance(10):
			t.after = append(t.after, other)
		}
	}
	return t
}

// family makes a task with subtasks or an included plan.
func (g *generator) family(siblings []*task) *task {
	t := g.place([]kind{subtasksKind, includeKind}[g.IntN(2)], nil, siblings)
	t.when = g.sometimes(15, whenSwitch, whenParameter)
	t.cleanupStyle = g.sometimes(20, byVariables)
	t.undo = g.sometimes(25, byVariables)
	for range 1 + g.IntN(2) {
		t.children = g.appendAction(t.children, t)
	}
	last := t.children[len(t.children)-1]
	t.check = g.chance(50) && last.folder != "" && last.when == "" && !last.optional && !last.hasMatrix()
	return t
}

// appendAction adds a task with a script, after the one that lists its matrix if it needs one.
func (g *generator) appendAction(siblings []*task, parent *task) []*task {
	k := g.randomKind()
	if siblings != nil && siblings[len(siblings)-1].cleanup && g.chance(50) {
		for k.folder != effectFolder { // a kind that can build inside the resource
			k = g.randomKind()
		}
	}
	t := g.place(k, parent, siblings)
	if t.secret {
		return append(siblings, t)
	}
	g.chooseInputs(t, siblings)
	if t.folder == "" {
		return append(siblings, t)
	}
	g.chooseBehaviour(t)
	switch roll := g.IntN(100); {
	case t.cleanup:
	case roll < 10:
		t.staticMatrix = true
	case roll < 20:
		t.list = g.place(listKind, parent, nil)
		siblings = append(siblings, t.list)
	}
	return append(siblings, t)
}

func (g *generator) chooseInputs(t *task, siblings []*task) {
	if t.sources || g.git && g.chance(50) {
		t.source = g.sometimes(100, sourceFolders...)
	}
	t.usesNamed, t.usesStage = g.chance(30), g.chance(30)
	t.secretName = g.sometimes(15, secretVariables...)
	t.script = g.sometimes(20, "./", "bash ")
	t.unnamed = g.sometimes(15, declaredVariable, builtinVariable)
	if *version1 && t.unnamed == declaredVariable {
		t.unnamed = ""
	}
	for _, dependency := range t.allDependencies() {
		for _, other := range dependency.offers() {
			if len(t.reads) < 3 && !slices.Contains(t.reads, other) && g.chance(80) {
				t.reads = append(t.reads, other)
			}
		}
	}
	for _, other := range siblings {
		printsValue := other.hasAction() && other.kind != listKind && other.undo != byOutput && other.cleanupStyle != byOutput
		percent := 12
		if other.folder == "" {
			percent = 60
		}
		if printsValue && other.when == "" && !other.optional && len(t.references) < 2 && g.chance(percent) {
			t.references, other.referenced = append(t.references, other), true
		}
	}
}

// chooseBehaviour sets the fields of a task that has a product.
func (g *generator) chooseBehaviour(t *task) {
	styles := []string{byVariables, byScript, byOutput}
	if *version1 {
		styles = styles[:2]
	}
	t.pooled = g.chance(20)
	if t.cleanup {
		t.cleanupStyle = g.sometimes(100, styles...)
		return
	}
	for _, dependency := range t.dependencies {
		if dependency.cleanup && t.folder == effectFolder && g.chance(80) {
			t.inside = dependency
		}
	}
	t.when = g.sometimes(12, whenSwitch, whenSwitch, whenParameter)
	t.check, t.optional = g.chance(30), g.chance(8)
	if t.stateless {
		return
	}
	t.once = g.chance(15)
	if !t.temporary() && !t.cutoff {
		t.undo = g.sometimes(40, styles...)
	}
	t.fallback = !t.once && t.undo == "" && g.chance(25)
}
