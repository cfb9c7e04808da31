package decompose

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"example.com/dagrun/internal/maputil"
	"example.com/dagrun/internal/workshop"
	"example.com/dagrun/llm"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// stepBytes is generous, since a step's prompt holds the values that it refers to.
const stepBytes = 256 << 10

// Step has the model do a task that has a prompt, or only a description.
// It may use Tools and those of w, all through w.Call, concurrently within a round.
func (p *Planner) Step(ctx context.Context, incident *scheduler.Incident, w *workshop.Workshop) (string, error) {
	task := incident.Task
	work := cmp.Or(task.Prompt, task.Description, task.ID)
	if len(work) > stepBytes {
		return "", fmt.Errorf("the step's prompt has %d bytes, and the limit is %d: pass a file's name, not its content", len(work), stepBytes)
	}
	format := []string{prompt("step-format")}
	if len(w.Tools) > 0 {
		format = append(format, prompt("step-project"))
	}
	request := llm.Request{
		Role: llm.Step,
		Messages: p.messages(llm.Step, format,
			section("The goal of the whole plan", p.clip(incident.Goal, goalBytes)),
			section("Results of earlier steps", p.results(incident.Inputs, resultBytes)),
			section("Why the last round of this work failed", quoted(p.clip(strings.TrimSpace(incident.Error+"\n"+incident.Tail), tailBytes))),
			section("What is expected", p.clip(task.Expect, errorBytes)),
			section("Your step", work)),
		Schema: &llm.Schema{Name: "step", Root: record(field{"output", text()}, field{"status", oneOf(plan.Completed, plan.Failed)})},
	}
	var end struct {
		status plan.Status
		output string
	}
	read := func(value jsontext.Value) []string {
		var reply struct {
			Status string         `json:"status"`
			Output jsontext.Value `json:"output"`
		}
		if problems := decode(value, &reply); problems != nil {
			return problems
		}
		end.status, end.output = plan.Status(strings.ToLower(reply.Status)), asText(reply.Output)
		if end.status != plan.Completed && end.status != plan.Failed {
			return []string{`"status" must be "completed" or "failed"`}
		}
		return nil
	}

	err := p.converse(ctx, &request, maputil.Overlay(w.Tools, p.usableTools(incident)), w.Call, read)
	if errors.Is(err, llm.ErrRounds) {
		return "", fmt.Errorf("%w: split the step, or raise %s", err, maxStepsOption)
	} else if err != nil {
		return "", err
	}
	if end.status == plan.Failed {
		return "", fmt.Errorf("the model could not do the step: %s", p.clip(cmp.Or(end.output, "it gave no reason"), errorBytes))
	}
	return end.output, nil
}
