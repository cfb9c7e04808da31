//go:build unix

package histories

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
)

const (
	firstItem      = "x" // in every matrix
	fallbackSuffix = "-spare"
)

var staticItems = []string{firstItem, "y"}

// An instance is a task, or one combination of its matrix.
type instance struct {
	*task
	item string
}

// String is the name under which the probes know it.
func (i instance) String() string {
	if i.item == "" {
		return i.id
	}
	return i.id + "." + i.item
}

// planID is the id under which dagrun knows it.
func (i instance) planID() string {
	id := strings.Join(ids(i.lineage()), "/")
	if i.item != "" {
		id += "[" + i.item + "]"
	}
	return id
}

func (i instance) product() string {
	if i.inside != nil {
		return instance{task: i.inside}.product() + "+" + i.String()
	}
	return i.folder + "/" + i.String()
}

// checked is the instance whose product the "check" of i looks for.
func (i instance) checked() instance {
	if i.children != nil {
		return instance{task: i.children[len(i.children)-1]}
	}
	return i
}

// gates lists the instances whose "when" can skip i.
func (i instance) gates() (gates []instance) {
	if i.when != "" {
		gates = append(gates, i)
	}
	if i.parent != nil && i.parent.when != "" {
		gates = append(gates, instance{task: i.parent})
	}
	return gates
}

// first is the instance of t that exists in every run.
func (t *task) first() instance {
	if t.hasMatrix() {
		return instance{t, firstItem}
	}
	return instance{task: t}
}

func (t *task) readInstances() (read []instance) {
	for _, other := range t.reads {
		read = append(read, other.first())
		if other.staticMatrix {
			read = append(read, instance{other, staticItems[1]})
		}
	}
	return read
}

// sourcePattern matches what t reads. Without "sources" that is only a file that git tracks.
func (t *task) sourcePattern() string {
	if t.sources {
		return t.source + "/*.txt"
	}
	return t.source + "/main.txt"
}

// inputs are what a person changes between commands, apart from the plan.
type inputs struct {
	sources    map[string]string
	variables  map[string]string
	stage      string
	generation int // of every secret
}

func (in inputs) variable(name string) string {
	if value, set := in.variables[name]; set {
		return value
	}
	return "unset"
}

func (in inputs) sourcesOf(t *task) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(in.sources)), func(file string) bool {
		matches, _ := path.Match(t.sourcePattern(), file)
		return !matches
	})
}

func (in inputs) instances(tasks ...*task) (all []instance) {
	for _, t := range tasks {
		items := []string{""}
		if t.staticMatrix {
			items = staticItems
		} else if t.list != nil {
			items = strings.Fields(in.variables[listVariable])
		}
		for _, item := range items {
			all = append(all, instance{t, item})
		}
	}
	return all
}

// An outcome is how an instance's latest execution in a run ended.
type outcome int

const (
	succeeded outcome = iota // or never started
	unfinished
	replaced
)

// A model predicts a clean run that meets the same failures, and the same answers from switches, as a real one did.
type model struct {
	inputs
	outcomes map[string]outcome
	answers  map[string]string
}

// selection lists the tasks that the targets need, dependencies first.
func (p *plan) selection(targets []*task) []*task {
	if targets == nil {
		targets = p.present()
	}
	needed := map[*task]bool{}
	for queue := slices.Clone(targets); len(queue) > 0; queue = queue[1:] {
		if !needed[queue[0]] {
			needed[queue[0]] = true
			queue = append(queue, queue[0].needs()...)
		}
	}
	return slices.DeleteFunc(withChildren(p.tasks), func(t *task) bool { return !needed[t] })
}

func (m model) skipped(i instance) bool {
	return slices.ContainsFunc(i.gates(), func(gate instance) bool {
		if gate.when == whenParameter {
			return m.stage != defaultStage
		}
		return m.answers[gate.String()] == "off"
	})
}

// files gives the products that the tasks leave, by path.
func (m model) files(tasks []*task) map[string]string {
	files := map[string]string{}
	for _, i := range m.instances(tasks...) {
		givenUp := i.optional && m.outcomes[i.String()] == unfinished
		if i.folder != "" && !i.temporary() && !m.skipped(i) && !givenUp {
			files[i.product()] = m.value(i)
		}
	}
	return files
}

// value is what i writes and prints.
func (m model) value(i instance) string {
	name, parts := i.String(), m.ownParts(i)
	if m.outcomes[name] == replaced {
		name, parts = name+fallbackSuffix, nil
	}
	for _, other := range i.readInstances() {
		if !m.skipped(other) {
			parts = append(parts, m.value(other))
		}
	}
	return fmt.Sprintf("%s@%d(%s)", name, i.revision, strings.Join(append(parts, ""), ","))
}

// ownParts lists what i reads, apart from other tasks' products.
func (m model) ownParts(i instance) (parts []string) {
	key := fmt.Sprint("key#", m.generation)
	for _, file := range m.sourcesOf(i.task) {
		parts = append(parts, strings.Fields(m.sources[file])[0])
	}
	if i.usesNamed {
		parts = append(parts, m.variable(namedVariable))
	}
	if i.usesStage {
		parts = append(parts, m.stage)
	}
	if i.unnamed != "" {
		parts = append(parts, m.variable(i.unnamed))
	}
	if i.secretName != "" {
		parts = append(parts, key)
	}
	for _, other := range i.references {
		if !other.secret {
			parts = append(parts, m.value(other.first()))
		} else if !other.stateless {
			parts = append(parts, key)
		}
	}
	return parts
}
