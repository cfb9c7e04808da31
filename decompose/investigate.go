package decompose

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"example.com/dagrun/internal/maputil"
	"example.com/dagrun/internal/workshop"
	"example.com/dagrun/llm"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

const (
	// maxTrials is how many proposals for one incident may fail verification.
	maxTrials     = 3
	maxAmendments = 5
	logBytes      = 12 << 10
	evidenceBytes = 6 << 10
)

// Investigate returns the model's proposal for an incident, unchecked: the scheduler enforces the policy.
// advice is lessons from earlier runs. The model may use the workshop first.
func (p *Planner) Investigate(ctx context.Context, incident *scheduler.Incident, advice []string, w *workshop.Workshop) (*plan.Patch, error) {
	request := p.repairRequest(incident, advice, w)
	var patch *plan.Patch
	var reply string
	read := func(value jsontext.Value) (problems []string) {
		reply = string(value)
		patch, problems = p.readPatch(value)
		return problems
	}
	var earlier string
	for trial := 1; ; trial++ {
		if err := p.converse(ctx, &request, w.Tools, w.Call, read); err != nil {
			return nil, err
		}
		patch.Author, patch.Cause, patch.Task = plan.Model, cmp.Or(incident.Cause, plan.CauseRepair), incident.Task.ID
		if w.Try == nil {
			return patch, nil
		}
		problems := w.Try(ctx, patch)
		switch attempt := showPatch(patch); {
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case problems == nil:
			return patch, nil
		case trial == maxTrials || attempt == earlier:
			first, _, _ := strings.Cut(problems[0], "\n")
			return nil, fmt.Errorf("no proposal passed verification: %s", first)
		default:
			earlier = attempt
		}
		request.Messages = slices.Concat(request.Messages, []llm.Message{
			llm.Assistant(p.clip(reply, echoBytes)),
			llm.User(prompt("repair-failed") + "\n" + quoted(p.clip(strings.Join(problems, "\n"), logBytes))),
		})
	}
}

func (p *Planner) describeEvidence(evidence []workshop.Evidence) string {
	var sections []string
	for _, e := range evidence {
		sections = append(sections, section(e.Title, quoted(p.clip(strings.TrimRight(e.Text, "\n"), evidenceBytes))))
	}
	return paragraphs(sections)
}

// amendmentReply takes "env" as the schema has it, a list of names and values, or as an object.
type amendmentReply struct {
	Task string         `json:"task"`
	Run  jsontext.Value `json:"run"`
	Env  jsontext.Value `json:"env"`
}

func (r *amendmentReply) read() plan.Amendment {
	a := plan.Amendment{Task: r.Task}
	if json.Unmarshal(r.Run, &a.Run.Argv) != nil {
		a.Run = plan.Command{Script: asText(r.Run)}
	}
	var pairs []struct {
		Name  string         `json:"name"`
		Value jsontext.Value `json:"value"`
	}
	values := map[string]jsontext.Value{}
	if json.Unmarshal(r.Env, &pairs) != nil {
		_ = json.Unmarshal(r.Env, &values) // anything else sets nothing
	}
	for _, pair := range pairs {
		values[pair.Name] = pair.Value
	}
	for name, value := range values {
		a.Env = maputil.Overlay(a.Env, map[string]string{name: asText(value)})
	}
	return a
}
