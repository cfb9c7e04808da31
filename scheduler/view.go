package scheduler

import (
	"example.com/dagrun/internal/policy"
	"example.com/dagrun/plan"
	"example.com/dagrun/validate"
)

// view shows a core to the rules for a model.
type view struct{ *Core }

func (v view) Len() int { return len(v.nodes) }

func (v view) Lookup(id string) (int32, bool) { return v.lookup(id) }

func (v view) Attach(i int32, patch *plan.Patch) { v.attach(i, patch) }

func (v view) Node(i int32) policy.Node {
	n := &v.nodes[i]
	return policy.Node{
		Task: n.task, Deps: n.deps, Dependents: n.dependents, Status: n.status, InRun: n.inRun(), Restored: n.restored,
		Started: n.progress == started, Failed: n.info().err != nil, Confirmed: n.step == stepAttempt, WentOn: n.state != waiting,
	}
}

func (c *Core) rules() policy.Run {
	return policy.Run{
		Graph: view{c}, Plan: c.plan, Tools: validate.Options{Tools: c.cfg.Tools, AnyTool: c.cfg.AnyTool},
		AllowShell: c.cfg.AllowShell, Agent: c.cfg.Agent, Attended: c.cfg.Attended,
	}
}
