package decompose

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"example.com/dagrun/plan"
)

// readTasks turns the entries of a reply into tasks, or says what is wrong with them.
func (p *Planner) readTasks(entries []jsontext.Value) (tasks []plan.Task, problems []string) {
	for i, entry := range entries {
		task, err := p.readTask(entry, plan.MaxNesting)
		if err != nil {
			problems = append(problems, fmt.Sprintf("task number %d: %v", i+1, err))
		}
		tasks = append(tasks, task)
	}
	return tasks, problems
}

// readTask takes any field that a plan file may hold, and the forms that strict mode forces on a model.
func (p *Planner) readTask(entry jsontext.Value, depth int) (task plan.Task, err error) {
	var fields map[string]jsontext.Value
	if json.Unmarshal(entry, &fields) != nil || fields == nil {
		return task, errors.New("a task must be a JSON object")
	}
	if depth == 0 {
		return task, errors.New("tasks are nested too deeply")
	}
	if err := liftOptions(fields); err != nil {
		return task, err
	}
	maps.DeleteFunc(fields, func(_ string, value jsontext.Value) bool { return value.Kind() == 'n' })
	if fields["origin"] != nil {
		return task, errors.New(`unknown field "origin"`)
	}
	take := func(name string) jsontext.Value {
		defer delete(fields, name)
		return fields[name]
	}
	args, inputs, subtasks, fallback := take("args"), take("inputs"), take("subtasks"), take("fallback")
	if err := json.Unmarshal([]byte(asJSON(fields)), &task); err != nil {
		return plan.Task{}, withoutPositions(err)
	}
	task.Origin = nil
	if task.ID == "" {
		return task, errors.New(`"id" is missing`)
	}
	if fields["dependencies"] != nil && task.Dependencies == nil {
		task.Dependencies = []string{} // in an update, this differs from leaving them alone
	}
	if task.Args, err = readArgs(args, p.Tools[task.Tool]); err != nil {
		return task, err
	}
	if task.Subtasks, err = p.readNested(subtasks, depth-1); err != nil {
		return task, err
	}
	if task.Fallback, err = p.readNested(fallback, depth-1); err != nil {
		return task, err
	}
	return task, readInputs(inputs, &task)
}

func (p *Planner) readNested(list jsontext.Value, depth int) ([]plan.Task, error) {
	entries := []jsontext.Value{list}
	if list.Kind() != '{' {
		entries = nil
		if list != nil && json.Unmarshal(list, &entries) != nil {
			return nil, errors.New(`"subtasks" and "fallback" must be lists of tasks`)
		}
	}
	var tasks []plan.Task
	for _, entry := range entries {
		task, err := p.readTask(entry, depth)
		if err != nil {
			return nil, err
		}
		tasks = append(tasks, task)
	}
	return tasks, nil
}

// readInputs reads a script's environment, which comes as a list because strict mode has no maps.
func readInputs(list jsontext.Value, task *plan.Task) error {
	var inputs []struct {
		Name  string `json:"name"`
		Value string `json:"value"`
	}
	if list != nil && json.Unmarshal(list, &inputs, json.RejectUnknownMembers(true)) != nil {
		return errors.New(`"inputs" must be a list of {"name": ..., "value": ...}`)
	}
	for _, input := range inputs {
		if task.Env == nil {
			task.Env = map[string]string{}
		}
		task.Env[input.Name] = input.Value
	}
	return nil
}

// withoutPositions keeps only the messages of diagnostics: the model never saw the text that they point into.
func withoutPositions(err error) error {
	diagnostics, ok := errors.AsType[plan.Diagnostics](err)
	if !ok {
		return err
	}
	var messages []error
	for _, d := range diagnostics {
		messages = append(messages, errors.New(d.Message))
	}
	return errors.Join(messages...)
}

func countTasks(tasks []plan.Task) int {
	count := 0
	for i := range tasks {
		count += max(1, countTasks(tasks[i].Subtasks))
	}
	return count
}

// resolveToolNames fixes a mistake of small models: a dependency that names a tool becomes the one task that calls it.
func resolveToolNames(tasks []plan.Task) {
	callers := map[string][]string{}
	for _, t := range tasks {
		callers[t.Tool] = append(callers[t.Tool], t.ID)
	}
	delete(callers, "")
	for _, t := range tasks {
		delete(callers, t.ID)
	}
	for i := range tasks {
		t := &tasks[i]
		t.Dependencies = slices.DeleteFunc(t.Dependencies, func(name string) bool { return slices.Equal(callers[name], []string{t.ID}) })
		for j, name := range t.Dependencies {
			if len(callers[name]) == 1 {
				t.Dependencies[j] = callers[name][0]
			}
		}
	}
}
