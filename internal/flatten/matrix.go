package flatten

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"example.com/dagrun/internal/environ"
	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/maputil"
	"example.com/dagrun/internal/refs"
	"example.com/dagrun/internal/value"
	"example.com/dagrun/plan"
)

// dynamic reports whether the combinations are known only during the run.
func dynamic(m *plan.Matrix) bool {
	return slices.ContainsFunc(m.Axes, func(a plan.Axis) bool { return a.From != "" || slices.ContainsFunc(a.Values, refs.Has) })
}

// matrixSize counts combinations before exclusion. It is a float so that it cannot overflow.
func matrixSize(m *plan.Matrix) float64 {
	size := 1.0
	for _, axis := range m.Axes {
		if axis.From == "" {
			size *= float64(len(axis.Values))
		}
	}
	return size
}

func checkSize(m *plan.Matrix) error {
	if matrixSize(m) > plan.MaxCombinations {
		return fmt.Errorf("the matrix has %.9g combinations, and the limit is %d", matrixSize(m), plan.MaxCombinations)
	}
	return nil
}

func sample(m *plan.Matrix) *plan.Matrix {
	var sample plan.Matrix
	for _, axis := range m.Axes {
		sample.Axes = append(sample.Axes, plan.Axis{Name: axis.Name, Values: []string{"*"}})
	}
	return &sample
}

func resolve(t *plan.Task, values refs.Values) (*plan.Matrix, error) {
	m, split := t.Matrix, splitList
	if list := t.From().List; list != nil {
		split = func(text string) ([]string, error) { return value.Split(text, list.TextItems) }
	}
	filled, err := fields.FillMatrix(m, values)
	if err != nil {
		return nil, err
	}
	for i, axis := range m.Axes {
		if resolved := &filled.Axes[i]; axis.From != "" {
			if resolved.Values, err = split(resolved.From); err != nil {
				return nil, fmt.Errorf("matrix.%s: %w", axis.Name, err)
			}
			resolved.From = ""
		}
	}
	return filled, checkSize(filled)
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
		values = append(values, refs.ScalarText(item))
	}
	return values, nil
}

// combinations returns one copy of t for each combination of m. A repeated combination counts once, except in a Go slice.
// isSample says that m's values are made up, and so are not to be put in the ids that t names.
func combinations(t *plan.Task, m *plan.Matrix, isSample bool) []plan.Task {
	matches := !isSample && hasOpenIDs(t)
	template := *t
	template.Matrix = nil
	var tasks []plan.Task
	count := int(matrixSize(m))
	seen, keys := make(map[string]bool, count), make(map[string]int, count)
	for n := range count {
		chosen, parts := make(map[string]string, len(m.Axes)), make([]string, len(m.Axes))
		for i, axis := range slices.Backward(m.Axes) {
			parts[i], n = axis.Values[n%len(axis.Values)], n/len(axis.Values)
			chosen[axis.Name] = parts[i]
		}
		isList := t.From().List != nil
		if isList {
			parts[0] = labelOf(parts[0])
		}
		identity := strings.Join(parts, "\x00")
		if seen[identity] && !isList || excludes(m, chosen) {
			continue
		}
		seen[identity] = true
		for i, part := range parts {
			parts[i] = keyPart(part)
		}
		key := strings.Join(parts, ",")
		if keys[key]++; keys[key] > 1 {
			key += fmt.Sprintf("#%d", keys[key])
		}
		task := variant(&template, "["+key+"]")
		task.Walk(func(nested *plan.Task) {
			*nested = *nested.With(func(o *plan.Origin) { o.Matrix = maputil.Overlay(o.Matrix, chosen) })
		})
		if matches {
			fillIDs(&task, chosen)
		}
		task.Origin.Key, task.Origin.Idle = key, false
		tasks = append(tasks, task)
	}
	return tasks
}

func excludes(m *plan.Matrix, chosen map[string]string) bool {
	return slices.ContainsFunc(m.Exclude, func(entry map[string]string) bool {
		for name, value := range entry {
			if chosen[name] != value {
				return false
			}
		}
		return true
	})
}

// afterMatrixSources returns a copy of t in which it, and all that it defines, waits for the tasks that its matrix reads.
func afterMatrixSources(t *plan.Task) *plan.Task {
	reads := fields.Needs(&plan.Task{Matrix: t.Matrix})
	task := fields.Rename(t, func(id string) string { return id })
	task.Walk(func(part *plan.Task) {
		*part = *part.With(func(o *plan.Origin) { o.Reads = fields.Union(o.Reads, reads) })
	})
	return &task
}

// matrixParent returns the join that replaces t and waits for its combinations.
func matrixParent(t *plan.Task, members []string) *plan.Task {
	join, o := matrixFields.Copy(t), t.From()
	join.Dependencies, join.After = withoutOpenIDs(join.Dependencies), withoutOpenIDs(join.After)
	join.Origin = &plan.Origin{Join: plan.JoinMatrix, Members: members, Reads: o.Reads, Model: o.Model, Owner: o.Owner, Gate: o.Gate, Key: o.Key, Idle: o.Idle}
	join.Origin.List = o.List
	return join
}

// exportMatrix makes each axis a variable. A model's matrix needs no approval, so its axes become variables only for its own
// scripts, which do: a variable such as BASH_ENV would otherwise run code in a person's tool.
func exportMatrix(t *plan.Task) {
	if t.From().Model {
		hasCode := false
		t.Walk(func(part *plan.Task) { hasCode = hasCode || fields.Commands(part) != nil })
		if !hasCode {
			return
		}
		*t = *t.With(func(o *plan.Origin) { o.Confined = true })
	}
	for _, axis := range t.Matrix.Axes {
		if environ.IsName(axis.Name) {
			t.Env = maputil.Overlay(map[string]string{axis.Name: refs.Ref{Root: "matrix", Name: axis.Name}.String()}, t.Env)
		}
	}
}
