package scheduler

import (
	"example.com/dagrun/plan"
)

// proceedIfSeen is proceed, except that a model's task whose code was not all there when it was approved is put to a person first.
// That comes before its "when", so nothing of a task that gets no yes ever runs.
func (c *Core) proceedIfSeen(i int32) {
	n := &c.nodes[i]
	if n.plain || c.cfg.DryRun || !n.task.From().Model || c.rules().Unseen(i) == "" {
		c.proceed(i)
		return
	}
	n.edit().afterReview, n.step = n.step, stepReview
	c.enqueue(i)
}

func (c *Core) reviewQuestion(i int32, filled *plan.Task) *Question {
	return &Question{Task: filled.ID, Reasons: []string{c.rules().Unseen(i)}, Plan: &plan.Plan{Tasks: []plan.Task{*filled}}}
}
