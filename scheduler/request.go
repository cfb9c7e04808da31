package scheduler

import (
	"errors"

	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/record"
	"example.com/dagrun/internal/refs"
	"example.com/dagrun/internal/value"
	"example.com/dagrun/plan"
)

// ErrPermanent in the error of an attempt says that another would fail too. The task's "retry" is not used; its fallback is.
var ErrPermanent = errors.New("permanent failure")

// callsProgram reports whether a task has functions of the program that built its plan.
func callsProgram(t *plan.Task) bool { return t.From().Code != "" }

// request identifies the work that a node does now. Only a function is told it.
func (c *Core) request(i int32) (r record.Request) {
	t := c.nodes[i].task
	if !callsProgram(t) {
		return r
	}
	values := c.values(t)
	fields.EachRef(t, func(_ fields.Piece, ref refs.Ref) {
		if ref.Root == "matrix" || ref.IsOutput() && !c.isSecret(ref) {
			text, _ := values(ref) // the attempt reports one that has no value
			r.Inputs = r.Inputs.And(record.Of(text))
		}
	})
	r.Repeat = c.cfg.Successes[t.ID] + c.successes[t.ID]
	return r
}

func (c *Core) countSuccess(t *plan.Task) {
	if !callsProgram(t) {
		return
	}
	if c.successes == nil {
		c.successes = map[string]int{}
	}
	c.successes[t.ID]++
}

// gather is the output of a fan-out over a list: the outputs of its members, in order. It has none unless each has one.
func (c *Core) gather(origin *plan.Origin) (string, Withheld) {
	items := make([]string, len(origin.Members))
	for n, id := range origin.Members {
		member := c.at(id)
		if withheld := c.nodes[member].info().withheld; withheld != "" {
			return "", withheld
		}
		var err error
		if items[n], err = c.output(member); err != nil {
			return "", WithheldNone
		}
	}
	list := value.Join(items, origin.List.TextOutputs)
	if len(list) > plan.MaxOutputBytes {
		return "", WithheldSize
	}
	return list, ""
}
