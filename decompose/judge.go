package decompose

import (
	"context"

	"github.com/go-json-experiment/json/jsontext"

	"example.com/dagrun/llm"
	"example.com/dagrun/scheduler"
)

// Judge has the model say whether a task gave what was expected, and whether the rest of the plan still fits.
func (p *Planner) Judge(ctx context.Context, incident *scheduler.Incident) (*scheduler.Verdict, error) {
	request := llm.Request{
		Role: llm.Judge,
		Messages: p.messages(llm.Judge, []string{prompt("judge-format")},
			section("Goal", p.clip(incident.Goal, taskBytes)),
			section("Results that it could use", p.results(incident.Inputs, listBytes)),
			section("The task that has just finished", p.clip(showTask(incident.Task), taskBytes)),
			section("What was expected", p.clip(incident.Task.Expect, errorBytes)),
			section("The end of its output", quoted(p.clip(incident.Tail, tailBytes))),
			section("Tasks that wait for it", p.region(incident))),
		Schema: &llm.Schema{Name: "verdict", Root: record(field{"reason", text()}, field{"met", typed("boolean")}, field{"confidence", typed("number")})},
	}
	var verdict *scheduler.Verdict
	err := p.ask(ctx, request, func(value jsontext.Value) []string {
		var reply struct {
			Reason     jsontext.Value `json:"reason"`
			Met        *bool          `json:"met"`
			Confidence *float64       `json:"confidence"`
		}
		switch problems := decode(value, &reply); {
		case problems != nil:
			return problems
		case reply.Confidence == nil || *reply.Confidence < 0 || *reply.Confidence > 1:
			return []string{`"confidence" must be a number from 0 to 1`}
		case reply.Met == nil && incident.Task.Expect != "":
			return []string{`"met" must be true or false`}
		}
		verdict = &scheduler.Verdict{Met: reply.Met == nil || *reply.Met, Confidence: *reply.Confidence, Reason: asText(reply.Reason)}
		return nil
	})
	return verdict, err
}
