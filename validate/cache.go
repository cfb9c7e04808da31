package validate

import "example.com/dagrun/plan"

// cache checks a task that says "cache: true" itself. One that only inherits that is simply not cached if it cannot be.
func (c *checker) cache(t *plan.Task) {
	if t.Cache == nil || !*t.Cache || t.From().Join != "" || len(t.Subtasks) > 0 {
		return
	}
	switch field := t.Uncacheable(); {
	case field != "":
		c.invalid(t, "cache", `has "cache", but a stored result cannot stand in for a task with %q; remove one, here or on its parent`, field)
	case len(t.Sources) == 0:
		c.invalid(t, "cache", `has "cache", so it needs "sources", by which its result is found`)
	case len(c.plan.Secrets) > 0:
		c.warn("invalid_task", t.At("cache").Key(), `task %q is never cached, since it gets the plan's "secrets"; `+moveSecrets, t.ID)
	}
}

const moveSecrets = "move those to the tasks that need them"

func (c *checker) cacheDefault() {
	if p := c.plan; p.Cache != nil && *p.Cache && len(p.Secrets) > 0 {
		c.warn("invalid_plan", p.At("cache").Key(), `no task is cached, since each gets the plan's "secrets"; `+moveSecrets)
	}
}
