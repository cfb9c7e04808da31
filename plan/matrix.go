package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Matrix makes one task for each combination of its axes' values.
type Matrix struct {
	Axes []Axis
	// Exclude drops each combination that has all the values of one entry.
	Exclude []map[string]string
}

// Axis is one dimension of a Matrix. From, if set, is a reference to a JSON list or to lines, and stands in for Values.
type Axis struct {
	Name   string
	Values []string
	From   string
}

// dynamic reports whether the combinations are known only during the run.
func (m *Matrix) dynamic() bool {
	return slices.ContainsFunc(m.Axes, func(a Axis) bool { return a.From != "" || slices.ContainsFunc(a.Values, hasRef) })
}

// size counts combinations before exclusion. It is a float so that it cannot overflow.
func (m *Matrix) size() float64 {
	size := 1.0
	for _, axis := range m.Axes {
		if axis.From == "" {
			size *= float64(len(axis.Values))
		}
	}
	return size
}

func (m *Matrix) checkSize() error {
	if m.size() > MaxCombinations {
		return fmt.Errorf("the matrix has %.9g combinations, and the limit is %d", m.size(), MaxCombinations)
	}
	return nil
}

func (m *Matrix) sample() *Matrix {
	var sample Matrix
	for _, axis := range m.Axes {
		sample.Axes = append(sample.Axes, Axis{Name: axis.Name, Values: []string{"*"}})
	}
	return &sample
}

func (m *Matrix) resolve(values Values) (*Matrix, error) {
	var err error
	holder := Task{Matrix: m}
	filler(values, &err).task(&holder)
	if err != nil {
		return nil, err
	}
	for i, axis := range m.Axes {
		if resolved := &holder.Matrix.Axes[i]; axis.From != "" {
			if resolved.Values, err = splitList(resolved.From); err != nil {
				return nil, fmt.Errorf("matrix.%s: %w", axis.Name, err)
			}
			resolved.From = ""
		}
	}
	return holder.Matrix, holder.Matrix.checkSize()
}

// splitList reads a JSON list, or else one value a line.
func splitList(text string) ([]string, error) {
	var values []string
	trimmed := strings.TrimSpace(text)
	if !strings.HasPrefix(trimmed, "[") {
		for line := range strings.Lines(text) {
			if strings.TrimSpace(line) != "" {
				values = append(values, strings.TrimRight(line, "\r\n"))
			}
		}
		return values, nil
	}
	var items []jsontext.Value
	if err := json.Unmarshal([]byte(trimmed), &items); err != nil {
		return nil, fmt.Errorf(`the value starts with "[" but is not a JSON list: %w`, err)
	}
	for _, item := range items {
		_ = item.Compact() // it has just been parsed
		values = append(values, scalarText(item))
	}
	return values, nil
}

// combinations returns one copy of t for each combination of m. A repeated combination counts once.
func (t *Task) combinations(m *Matrix) []Task {
	template := *t
	template.Matrix = nil
	var tasks []Task
	count := int(m.size())
	seen, keys := make(map[string]bool, count), make(map[string]int, count)
	for n := range count {
		chosen, parts := make(map[string]string, len(m.Axes)), make([]string, len(m.Axes))
		for i, axis := range slices.Backward(m.Axes) {
			parts[i], n = axis.Values[n%len(axis.Values)], n/len(axis.Values)
			chosen[axis.Name] = parts[i]
		}
		identity := strings.Join(parts, "\x00")
		if seen[identity] || m.excludes(chosen) {
			continue
		}
		seen[identity] = true
		key := strings.Map(printable, strings.Join(parts, ","))
		if keys[key]++; keys[key] > 1 {
			key += fmt.Sprintf("#%d", keys[key])
		}
		task := template.variant("[" + key + "]")
		task.Walk(func(nested *Task) {
			*nested = *nested.With(func(o *Origin) { o.Matrix = Overlay(o.Matrix, chosen) })
		})
		task.Origin.Key, task.Origin.Idle = key, false
		tasks = append(tasks, task)
	}
	return tasks
}

func printable(r rune) rune {
	if r < ' ' || r == 0x7f {
		return ' '
	}
	return r
}

func (m *Matrix) excludes(chosen map[string]string) bool {
	return slices.ContainsFunc(m.Exclude, func(entry map[string]string) bool {
		for name, value := range entry {
			if chosen[name] != value {
				return false
			}
		}
		return true
	})
}

// afterMatrixSources names as dependencies the tasks that t's matrix reads. The references
// go with the matrix, and undo and cleanups need the order that they gave.
func (t *Task) afterMatrixSources() *Task {
	task := *t
	for _, id := range (&Task{Matrix: t.Matrix}).Needs() {
		if !slices.Contains(task.Dependencies, id) {
			task.Dependencies = append(slices.Clip(task.Dependencies), id)
		}
	}
	return &task
}

// matrixParent is what stays of t once its combinations exist: all else belongs to them.
func (t *Task) matrixParent(members []string) *Task {
	o := t.From()
	return &Task{
		ID: t.ID, Description: t.Description, Dependencies: t.Dependencies, After: t.After, Secret: t.Secret, Replaceable: t.Replaceable, at: t.at,
		Origin: &Origin{Join: JoinMatrix, Members: members, Model: o.Model, Owner: o.Owner, Gate: o.Gate, Key: o.Key, Idle: o.Idle},
	}
}
