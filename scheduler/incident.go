package scheduler

import (
	"cmp"
	"strings"

	"example.com/dagrun/plan"
)

// Bounds on what an Incident holds, so that its size does not grow with the plan's.
const (
	maxRegionShown = 40
	maxInputsShown = 100
	maxTailBytes   = 4 << 10
	maxInputBytes  = 256 << 10
)

func tailOf(text string) string {
	return strings.ToValidUTF8(text[max(0, len(text)-maxTailBytes):], "")
}

// incident describes a task to a model. With no cause, it is for the model to do the task.
func (c *Core) incident(i int32, cause plan.Cause) *Incident {
	n := &c.nodes[i]
	in := &Incident{
		Goal: c.plan.Goal, Cause: cause, Task: n.task, Reserved: c.rules().Reserved(i), Attended: c.cfg.Attended,
		Scripts: c.cfg.AllowShell || c.cfg.Attended, Steps: c.cfg.Agent,
	}
	inputs := c.inputsOf(i)
	switch info := n.info(); cause {
	case plan.CauseRepair:
		in.Error, in.Tail = info.failure().Error(), info.tail
	case plan.CauseMonitor:
		if outcome := cmp.Or(info.unjudged, &Outcome{}); !n.task.Secret {
			in.Tail = tailOf(cmp.Or(n.output, outcome.Output, outcome.Tail))
		}
		if n.status.Done() {
			in.Error = info.reason
		}
	default:
		if owner := c.nearest(i, func(n *node) bool { return n.info().lastRound != nil }); owner != none {
			last := c.nodes[owner].info()
			in.Error, in.Tail = last.failure().Error(), last.tail
			for _, id := range last.lastRound {
				inputs = append(inputs, c.at(id))
			}
		}
	}
	in.Inputs = c.describe(inputs[:min(len(inputs), maxInputsShown)])
	if cause != "" {
		region := c.rules().Region(i)
		in.RegionSize = len(region)
		for _, behind := range region[:min(len(region), maxRegionShown)] {
			in.Region = append(in.Region, c.nodes[behind].task)
		}
	}
	return in
}

func (c *Core) describe(nodes []int32) (inputs []Input) {
	for _, i := range nodes {
		n := &c.nodes[i]
		output, err := c.output(i)
		switch limit := maxInputBytes / len(nodes); {
		case n.task.Secret:
			output = "(secret)"
		case n.info().err != nil:
			output = n.more.err.Error()
		case err != nil:
			output = "(" + err.Error() + ")"
		case len(output) > limit:
			// Whole lines only, so that no cut can leave half a secret for the masker to miss.
			output = output[:strings.LastIndexAny(output[:limit], "\n ")+1] + "(the rest is cut)"
		}
		inputs = append(inputs, Input{ID: n.task.ID, Description: cmp.Or(n.task.Description, n.task.Action()), Status: n.status, Output: output})
	}
	return inputs
}
