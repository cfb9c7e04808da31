package main

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"example.com/dagrun/plan"
)

const (
	distractors = 5
	splitSeed   = 1
)

// goal is one sample: what is asked, the tools on offer, and the reference plan.
type goal struct {
	name, text string
	tools      map[string]plan.Tool
	want       graph
}

type sample struct {
	Input  string `json:"input"`
	Output []call `json:"output"`
}

type call struct {
	Name      string                    `json:"name"`
	Label     string                    `json:"label"`
	Arguments map[string]jsontext.Value `json:"arguments"`
}

// spec is a tool. The data sets keep its inputs under three different keys.
type spec struct {
	Name        string               `json:"name"`
	Description string               `json:"description"`
	Query       map[string]parameter `json:"query_parameters"`
	Parameters  map[string]parameter `json:"parameters"`
	Arguments   map[string]parameter `json:"arguments"`
	Output      map[string]parameter `json:"output_parameters"`
}

type parameter = map[string]any

// loadGoals returns the tuning half and the held-out half, each in a fixed random order.
func loadGoals(dir string) (tune, heldOut []goal, err error) {
	var goals []goal
	for _, set := range []struct {
		name string
		// broken are the samples whose reference plans are faulty.
		broken []int
	}{
		{"glaive", []int{4, 8, 24, 28, 31, 39, 44, 45, 46, 48, 81, 94, 103, 104}},
		{"sgd", []int{18, 34}},
	} {
		var samples []sample
		var specs []spec
		for kind, into := range map[string]any{"data": &samples, "spec": &specs} {
			file := filepath.Join(dir, fmt.Sprintf("non-executable-%s-%s.json", set.name, kind))
			data, err := os.ReadFile(file)
			if err != nil {
				return nil, nil, err
			}
			if err := json.Unmarshal(data, into); err != nil {
				return nil, nil, fmt.Errorf("%s: %w", file, err)
			}
		}
		for i, s := range samples {
			if slices.Contains(set.broken, i) {
				continue
			}
			g, err := s.goal(specs, rand.New(rand.NewPCG(splitSeed, uint64(i))))
			if g.name = fmt.Sprint(set.name, "-", i); err != nil {
				return nil, nil, fmt.Errorf("%s: %w", g.name, err)
			}
			goals = append(goals, g)
		}
	}
	rand.New(rand.NewPCG(splitSeed, splitSeed)).Shuffle(len(goals), func(i, j int) { goals[i], goals[j] = goals[j], goals[i] })
	return goals[:len(goals)/2], goals[len(goals)/2:], nil
}

func (s sample) goal(specs []spec, random *rand.Rand) (goal, error) {
	g := goal{text: s.Input, tools: map[string]plan.Tool{}}
	label := regexp.MustCompile(`\$(var\d+)`)
	var tasks []plan.Task
	for _, c := range s.Output {
		if c.Name == "var_result" {
			continue
		}
		tool, found := c.spec(specs)
		if !found {
			return g, fmt.Errorf("no specification of %q", c.Name)
		}
		g.tools[c.Name] = tool.tool()
		task := plan.Task{ID: c.Label, Tool: c.Name}
		for _, value := range c.Arguments {
			for _, match := range label.FindAllSubmatch(value, -1) {
				task.Dependencies = append(task.Dependencies, string(match[1]))
			}
		}
		tasks = append(tasks, task)
	}
	g.want = graphOf(tasks)
	size := len(g.tools) + distractors
	for _, i := range random.Perm(len(specs)) {
		if _, offered := g.tools[specs[i].Name]; !offered && len(g.tools) < size {
			g.tools[specs[i].Name] = specs[i].tool()
		}
	}
	return g, nil
}

// spec finds the call's tool. Of two with one name, it picks the one that takes more of the arguments.
func (c call) spec(specs []spec) (best spec, found bool) {
	most := -1
	for _, s := range specs {
		if s.Name != c.Name {
			continue
		}
		taken := 0
		for name := range s.inputs() {
			if c.Arguments[name] != nil {
				taken++
			}
		}
		if taken > most {
			best, most = s, taken
		}
	}
	return best, most >= 0
}

func (s spec) inputs() map[string]parameter {
	inputs := map[string]parameter{}
	for _, group := range []map[string]parameter{s.Query, s.Parameters, s.Arguments} {
		maps.Copy(inputs, group)
	}
	return inputs
}

func (s spec) tool() plan.Tool {
	inputs, outputs, required := map[string]any{}, map[string]any{}, []string{}
	for name, p := range s.inputs() {
		property := maps.Clone(p)
		maps.DeleteFunc(property, func(keyword string, _ any) bool {
			return !slices.Contains([]string{"description", "enum", "format", "items", "properties"}, keyword)
		})
		property["type"] = cmp.Or[any](p["type"], "string")
		if values, _ := p["allowed_values"].([]any); len(values) > 0 {
			property["enum"] = values
		}
		if inputs[name] = property; p["required"] == true {
			required = append(required, name)
		}
	}
	for name := range s.Output {
		outputs[name] = map[string]any{}
	}
	slices.Sort(required)
	return plan.Tool{
		Description: s.Description,
		Parameters:  encode(map[string]any{"type": "object", "properties": inputs, "required": required, "additionalProperties": false}),
		Returns:     encode(map[string]any{"type": "object", "properties": outputs}),
	}
}

// encode ignores errors, since its values were decoded from JSON.
func encode(value any) jsontext.Value {
	data, _ := json.Marshal(value, json.Deterministic(true))
	return data
}
