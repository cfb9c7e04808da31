package decompose

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"example.com/dagrun/internal/workshop"
	"example.com/dagrun/llm"
	"example.com/dagrun/plan"
)

// Request is a goal to plan for, and what the model may know and do.
type Request struct {
	Goal string
	// Folder is the result of Describe.
	Folder string
	// Project, if set, has the tools with which the model may read the project first, and the files that it is shown outright.
	Project *workshop.Workshop
	// Scripts and Steps say whether the model is offered "run" and "prompt" tasks.
	Scripts, Steps bool
	// AcceptSteps accepts "prompt" tasks even without Steps, for a plan that a person will read before it runs.
	AcceptSteps bool
	// Example is the plan that worked for the most similar goal, and Advice is lessons from earlier runs.
	Example *Example
	Advice  []string
	// Check returns the problems of a whole plan's tasks, which go back to the model.
	// It must not change them, and is never called twice at once.
	Check func(tasks []plan.Task) []string
	// OnTask receives each entry of the plan as the model finishes writing it. Nothing has been
	// checked by then, and a correction may change or drop it. The same entry is never sent twice.
	OnTask func(plan.Task)
}

// Example is a plan that worked.
type Example struct {
	Goal  string
	Tasks []plan.Task
}

// text is empty for an example that is too long. It is shown whole or not at all, since a model copies what it sees.
func (e *Example) text() string {
	if e == nil {
		return ""
	}
	text := fmt.Sprintf("%s\nFor the goal %q: %s", prompt("precedent"), e.Goal, asJSON(visible(e.Tasks...)))
	if len(text) > 2*listBytes {
		return ""
	}
	return text
}

// Draft is a plan that has passed its checks.
type Draft struct {
	Tasks     []plan.Task
	Reasoning *plan.Reasoning
	// Targets are those of a Starter.
	Targets []string
}

// Impossible is a model's answer that the work cannot be done with what it was offered.
type Impossible struct{ Reason string }

func (e *Impossible) Error() string {
	return fmt.Sprintf("the model says that this cannot be done with the tools given: %.1000q", e.Reason)
}

// CheckGoal refuses a goal that is empty or too long.
func CheckGoal(goal string) error {
	if strings.TrimSpace(goal) == "" {
		return errors.New("the goal is empty; say what you want done")
	}
	if len(goal) > goalBytes {
		return fmt.Errorf("the goal has %d bytes, and the limit is %d: put the details in a file, and name it in the goal", len(goal), goalBytes)
	}
	return nil
}

// Plan has the model write the tasks for a goal.
func (p *Planner) Plan(ctx context.Context, request Request) (*Draft, error) {
	if err := p.Validate(); err != nil {
		return nil, err
	}
	if err := CheckGoal(request.Goal); err != nil {
		return nil, err
	}
	s := p.withDefaults()
	request.Check = serialized(request.Check)
	b := p.brief(&request, s.Strategy, s.Depth, s.MaxTasks)
	b.place = func(tasks []plan.Task) []plan.Task {
		if s.Strategy != Iterative || hasRounds(tasks) {
			return tasks
		}
		return []plan.Task{{ID: "iterate", Description: "Repeat until the last task passes", Subtasks: tasks, Rounds: s.Rounds}}
	}
	b.onTask, b.sent = request.OnTask, map[string]bool{}
	draft, err := p.write(ctx, b)
	if err != nil {
		return nil, err
	}
	draft.Tasks = b.place(draft.Tasks)
	if err := p.deepen(ctx, &request, draft, nil); err != nil {
		return nil, err
	}
	return draft, nil
}

// brief is one request for tasks: those of a plan, or the subtasks of parent.
type brief struct {
	*Request
	menu               menu
	strategy           Strategy
	limit, maxSubtasks int
	parent             *plan.Task
	// around describes parent and its neighbours.
	around string
	// place returns the whole plan with the new tasks in it.
	place  func([]plan.Task) []plan.Task
	onTask func(plan.Task)
	sent   map[string]bool
	// wantsTargets asks which tasks a bare run does.
	wantsTargets bool
}

// brief prepares a request. depth is how many levels of splitting remain, this one included.
func (p *Planner) brief(request *Request, strategy Strategy, depth, limit int) *brief {
	return &brief{
		Request: request, strategy: strategy, limit: limit, maxSubtasks: p.withDefaults().MaxSubtasks,
		place: func(tasks []plan.Task) []plan.Task { return tasks },
		menu: menu{
			tools: p.Tools, scripts: request.Scripts, steps: request.Steps, outlines: depth > 1, phases: strategy == Hierarchical,
			described: p.Reasoning, options: true,
		},
	}
}

// write asks the model, and returns only the new tasks.
func (p *Planner) write(ctx context.Context, b *brief) (*Draft, error) {
	name := "plan"
	if b.parent != nil {
		name = "split"
	}
	fields := []field{{tasksKey, listOf(defined("task"))}, {"impossible", either(typed("null"), text())}}
	if b.wantsTargets {
		fields = append(fields, field{"targets", listOf(text())})
	} else if p.Reasoning {
		fields = append(fields, reasoningField())
	}
	request := llm.Request{
		Role:     llm.Plan,
		Messages: p.planMessages(b),
		Schema:   b.menu.schema(name, fields...),
	}
	if b.parent == nil {
		request.OnText, request.OnRestart = p.preview(b)
	}
	var draft Draft
	var impossible string
	project := cmp.Or(b.Project, &workshop.Workshop{})
	err := p.converse(ctx, &request, project.Tools, project.Call, func(value jsontext.Value) []string {
		var reply struct {
			Reasoning  jsontext.Value   `json:"reasoning"`
			Tasks      []jsontext.Value `json:"tasks"`
			Impossible jsontext.Value   `json:"impossible"`
			Reason     jsontext.Value   `json:"reason"`
			Targets    []string         `json:"targets"`
		}
		if problems := decode(value, &reply); problems != nil {
			return problems
		}
		draft.Reasoning = readReasoning(reply.Reasoning)
		if len(reply.Tasks) == 0 {
			impossible = cmp.Or(asText(reply.Reason), asText(reply.Impossible))
			if reply.Tasks != nil && draft.Reasoning != nil {
				impossible = cmp.Or(impossible, draft.Reasoning.Understanding)
			}
			if impossible == "" {
				return []string{`"tasks" is missing or empty, and no reason is given`}
			}
			return nil
		}
		var problems []string
		if draft.Tasks, problems = p.readTasks(reply.Tasks); problems != nil {
			return problems
		}
		if b.parent == nil {
			resolveToolNames(draft.Tasks)
		}
		if b.wantsTargets {
			draft.Targets, problems = reply.Targets, targetProblems(reply.Targets, draft.Tasks)
		}
		return slices.Concat(problems, b.problems(draft.Tasks), b.Check(b.place(draft.Tasks)))
	})
	if err != nil {
		return nil, err
	}
	if impossible != "" {
		return nil, &Impossible{Reason: impossible}
	}
	return &draft, nil
}

// preview reports the tasks of a plan as they stream in, and aborts a reply that repeats itself.
func (p *Planner) preview(b *brief) (onText func(string) error, onRestart func()) {
	var scanner entryScanner
	count, uses := 0, map[string]int{}
	onText = func(delta string) error {
		for _, entry := range scanner.scan(delta) {
			count++
			if count > b.limit {
				return fmt.Errorf("%w: it has more tasks than the limit of %d", errRunaway, b.limit)
			}
			task, err := p.readTask(entry, plan.MaxNesting)
			if err != nil {
				continue
			}
			uses[task.ID]++
			if uses[task.ID] > maxRepeats {
				return fmt.Errorf("%w: it uses the id %q again and again", errRunaway, task.ID)
			}
			// An iterative plan's tasks will be nested, and so are not the tasks of the run.
			if b.onTask != nil && b.strategy != Iterative && !b.sent[asJSON(task)] {
				b.sent[asJSON(task)] = true
				b.onTask(task)
			}
		}
		return nil
	}
	return onText, func() { scanner, count, uses = entryScanner{}, 0, map[string]int{} }
}

func (p *Planner) planMessages(b *brief) []llm.Message {
	rules := []string{prompt("detail-" + p.withDefaults().Detail), fmt.Sprintf("Write at most %d tasks.", b.limit)}
	if b.strategy != Auto {
		rules = slices.Insert(rules, 0, prompt("strategy-"+string(b.strategy)))
	}
	if b.menu.phases {
		rules = append(rules, fmt.Sprintf("A phase has at most %d subtasks.", b.maxSubtasks))
	}
	format := []string{prompt("plan-format"), b.menu.text(b.menu.example())}
	if b.wantsTargets {
		format[0] += " " + prompt("plan-targets")
	} else if p.Reasoning {
		format[0] += " " + prompt("plan-reasoning")
	}
	var files, example string
	if b.Project != nil {
		format, files = append(format, prompt("plan-project")), p.describeEvidence(b.Project.Evidence)
	}
	if b.parent == nil {
		example = b.Example.text()
	}
	return p.messages(llm.Plan, format,
		strings.Join(rules, " "),
		section("Where the tasks run", p.clip(b.Folder, 2*listBytes)),
		files, example,
		section("Lessons from earlier runs", p.list(b.Advice, 0, listBytes)),
		section("Goal", p.clip(b.Goal, goalBytes)),
		b.around)
}

// readReasoning is lenient, since nothing depends on it.
func readReasoning(value jsontext.Value) *plan.Reasoning {
	var reasoning plan.Reasoning
	if json.Unmarshal(value, &reasoning) != nil {
		reasoning = plan.Reasoning{Understanding: asText(value)}
	}
	if reasoning.Understanding == "" && len(reasoning.Steps) == 0 && reasoning.Verification == "" {
		return nil
	}
	return &reasoning
}
