package plan

import "cmp"

// Caches reports whether a stored result may stand in for a task of a flat plan.
func (p *Plan) Caches(t *Task) bool {
	wanted := cmp.Or(t.Cache, t.From().Cache, p.Cache)
	switch {
	case wanted == nil || !*wanted || len(t.Sources) == 0 || !t.HasAction() || t.Uncacheable() != "" || len(p.Secrets) > 0:
		return false
	case t.From().Model || t.From().Watched: // nobody has vouched for what it does
		return false
	}
	return t.Cache != nil || len(t.Generates) > 0 || t.Stateless
}

// Uncacheable returns the key of a field that rules out "cache" for a task, or "".
func (t *Task) Uncacheable() string {
	switch {
	case t.Once:
		return "once"
	case t.Undo != "":
		return "undo"
	case t.Cleanup != "":
		return "cleanup"
	case t.Secret:
		return "secret"
	case len(t.Secrets) > 0:
		return "secrets"
	case t.Service:
		return "service"
	case t.Interactive:
		return "interactive"
	case t.Confirm != "":
		return "confirm"
	}
	return ""
}
