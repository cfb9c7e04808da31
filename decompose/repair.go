package decompose

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"example.com/dagrun/internal/policy"
	"example.com/dagrun/internal/workshop"
	"example.com/dagrun/llm"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// repairRequest opens the conversation about an incident.
func (p *Planner) repairRequest(incident *scheduler.Incident, advice []string, w *workshop.Workshop) llm.Request {
	m := menu{tools: p.usableTools(incident), scripts: incident.Scripts || len(w.Tools) > 0, steps: incident.Steps, described: true}
	decisions := offered(incident)
	if len(w.Tools) == 0 {
		decisions = slices.DeleteFunc(decisions, func(d plan.Decision) bool { return d == plan.DecideAmend })
	}
	fields := []field{reasoningField(), {"reason", text()}, {"decision", oneOf(decisions...)}, {tasksKey, atMost(p.withDefaults().MaxSubtasks, defined("task"))}}
	format := []string{prompt("repair-format"), m.text(repairExample(m, incident))}
	if len(w.Tools) > 0 {
		format = append([]string{prompt("repair-copy")}, append(format, prompt("repair-amend"))...)
		amendment := record(field{"task", text()}, field{"run", text()}, field{"env", listOf(record(field{"name", text()}, field{"value", text()}))})
		fields = append(fields, field{"amend", atMost(maxAmendments, amendment)}, field{"repeat", atMost(maxAmendments, text())})
	}
	if mayRewrite(incident) {
		format = append(format, prompt("repair-rewrite"))
		rewire := record(field{"id", text()}, field{"dependencies", listOf(text())})
		fields = append(fields, field{"update", listOf(either(rewire, defined("task")))}, field{"remove", listOf(text())})
	}
	return llm.Request{
		Role:     llm.Repair,
		Messages: p.messages(llm.Repair, format, choices(incident, decisions), p.describeIncident(incident, advice, w)),
		Schema:   m.schema("repair", fields...),
	}
}

// repairExample is a whole reply. Shown a template instead, a small model sends the template back.
func repairExample(m menu, incident *scheduler.Incident) string {
	switch {
	case incident.Cause == plan.CauseMonitor:
		return ""
	case m.scripts:
		return prompt("repair-script")
	case len(m.tools) > 0:
		return prompt("repair-tool")
	}
	return ""
}

// mayRewrite is false when the rules would refuse every update and removal, so that neither is offered.
func mayRewrite(incident *scheduler.Incident) bool {
	return slices.ContainsFunc(incident.Region, func(t *plan.Task) bool { return incident.Attended || policy.MayChange(t) })
}

// usableTools leaves out the tools that need approval, if nobody is there to give it.
func (p *Planner) usableTools(incident *scheduler.Incident) map[string]plan.Tool {
	tools := maps.Clone(p.Tools)
	if !incident.Attended {
		for _, name := range incident.Reserved {
			delete(tools, name)
		}
		// Only a replacement may call the tool of a person's task.
		if !incident.Task.From().Model && !slices.Contains(offered(incident), plan.DecideReplace) && incident.Cause != plan.CauseMonitor {
			delete(tools, incident.Task.Tool)
		}
	}
	return tools
}

func offered(incident *scheduler.Incident) []plan.Decision {
	switch {
	case len(incident.Decisions) > 0:
		// A second retry would end the run as a repeated repair.
		retried := slices.ContainsFunc(incident.Earlier, func(p *plan.Patch) bool { return p.Task == incident.Task.ID && p.Decision == plan.DecideRetry })
		return slices.DeleteFunc(slices.Clone(incident.Decisions), func(d plan.Decision) bool { return retried && d == plan.DecideRetry })
	case incident.Cause == plan.CauseMonitor:
		return []plan.Decision{plan.DecideRevise, plan.DecideAbort}
	}
	return []plan.Decision{plan.DecideRetry, plan.DecideFix, plan.DecideReplace, plan.DecideSkip, plan.DecideAbort}
}

func choices(incident *scheduler.Incident, decisions []plan.Decision) string {
	var lines []string
	for _, decision := range decisions {
		line := prompt("decision-" + string(decision))
		if decision == plan.DecideReplace && incident.Task.IsStep() {
			line += " " + prompt("decision-split")
		}
		lines = append(lines, line)
	}
	return section("Choose one decision", bullets(lines))
}

func (p *Planner) describeIncident(incident *scheduler.Incident, advice []string, w *workshop.Workshop) string {
	task, trouble := "The task that failed", "Its error"
	if incident.Cause == plan.CauseMonitor {
		task, trouble = "The task that has just finished", "Why the rest of the plan is in doubt"
	}
	var earlier, rejected []string
	for _, patch := range slices.Backward(incident.Earlier) {
		earlier = append(earlier, showPatch(patch))
	}
	for _, rejection := range slices.Backward(incident.Rejected) {
		rejected = append(rejected, fmt.Sprintf("%s\n  Refused because: %s",
			p.clip(showPatch(rejection.Patch), errorBytes/2), strings.Join(p.trimProblems(rejection.Problems), "; ")))
	}
	var reserved string
	if incident.Attended {
		reserved = p.clip(strings.Join(incident.Reserved, ", "), errorBytes)
	}
	return paragraphs([]string{
		section("Goal", p.clip(incident.Goal, taskBytes)),
		section("Results that it could use", p.results(incident.Inputs, listBytes)),
		section("Tasks that wait for it", p.region(incident)),
		section(task, p.clip(showTask(incident.Task), taskBytes)),
		section(trouble, quoted(p.clip(incident.Error, errorBytes))),
		section("Its output", quoted(p.clip(cmp.Or(w.Log, incident.Tail), logBytes))),
		p.describeEvidence(w.Evidence),
		section("Tools that need a person's consent", reserved),
		section("Lessons from earlier runs", p.list(advice, 0, errorBytes)),
		section("Repairs already made in this run, latest first; do not repeat one. An edit that did not help has been taken back", p.list(earlier, 0, errorBytes)),
		section("Your refused answers to this, latest first", p.list(rejected, 0, listBytes)),
	})
}

func (p *Planner) region(incident *scheduler.Incident) string {
	var tasks []string
	whole := mayRewrite(incident) || incident.Cause == plan.CauseMonitor || slices.Contains(offered(incident), plan.DecideReplace)
	for _, t := range incident.Region[:min(len(incident.Region), listBytes/minItemBytes)] {
		if !whole {
			// The model cannot change these tasks, and a small one would copy their commands, even a deploy.
			tasks = append(tasks, strings.TrimSpace(t.ID+" "+t.Description))
			continue
		}
		brief := *t
		brief.Env = nil // mostly the plan's, and so the same on each
		tasks = append(tasks, showTask(&brief))
	}
	return p.list(tasks, max(incident.RegionSize, len(incident.Region)), listBytes)
}

func showPatch(patch *plan.Patch) string {
	if patch == nil {
		return ""
	}
	var diff string
	for i := range patch.Files {
		diff += patch.Files[i].Diff
	}
	updates := slices.DeleteFunc(slices.Clone(patch.Update), func(t plan.Task) bool { return policy.AmendmentOf(patch, &t) != nil })
	return fmt.Sprintf("For %q: %s", patch.Task, asJSON(struct {
		Decision plan.Decision    `json:"decision"`
		Tasks    []plan.Task      `json:"tasks,omitempty"`
		Update   []plan.Task      `json:"update,omitempty"`
		Remove   []string         `json:"remove,omitempty"`
		Amend    []plan.Amendment `json:"amend,omitempty"`
		Repeat   []string         `json:"repeat,omitempty"`
		Edits    string           `json:"edits,omitzero"`
		Trial    string           `json:"trial,omitzero"`
	}{patch.Decision, visible(patch.Tasks...), visible(updates...), patch.Remove, patch.Amend, patch.Causes, diff, patch.Caveat}))
}

// readPatch has its own struct so that a reply cannot set a patch's author or approval.
func (p *Planner) readPatch(value jsontext.Value) (*plan.Patch, []string) {
	var reply struct {
		Reasoning jsontext.Value   `json:"reasoning"`
		Reason    jsontext.Value   `json:"reason"`
		Decision  string           `json:"decision"`
		Tasks     []jsontext.Value `json:"tasks"`
		Update    []jsontext.Value `json:"update"`
		Remove    []jsontext.Value `json:"remove"`
		Amend     []amendmentReply `json:"amend"`
		Repeat    []string         `json:"repeat"`
	}
	if problems := decode(value, &reply); problems != nil {
		return nil, problems
	}
	patch := &plan.Patch{
		Decision:  plan.Decision(strings.ToLower(strings.TrimSpace(reply.Decision))),
		Reason:    asText(reply.Reason),
		Reasoning: readReasoning(reply.Reasoning),
	}
	if patch.Decision == "" {
		return nil, []string{`"decision" is missing`}
	}
	for _, id := range reply.Remove {
		patch.Remove = append(patch.Remove, asText(id))
	}
	for _, amendment := range reply.Amend {
		patch.Amend = append(patch.Amend, amendment.read())
	}
	patch.Causes = reply.Repeat
	var inTasks, inUpdate []string
	patch.Tasks, inTasks = p.readTasks(reply.Tasks)
	patch.Update, inUpdate = p.readTasks(reply.Update)
	for _, problem := range inUpdate {
		inTasks = append(inTasks, `in "update", `+problem)
	}
	return patch, inTasks
}
