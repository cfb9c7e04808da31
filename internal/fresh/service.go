package fresh

import (
	"example.com/dagrun/internal/record"
	"example.com/dagrun/scheduler"
)

// Service returns the record of a service that may be about to start, which history never holds.
// inputs is its fingerprint and its secrets, since a process that is kept running cannot see one rotated.
func (c *Checker) Service(job *scheduler.Job) (success *record.Success, inputs record.Hash, err error) {
	c.Disturb()
	g, err := c.globsOf(job.Task)
	if err != nil {
		return nil, 0, err
	}
	now := c.observe(job, g, &state{})
	inputs = now.fingerprint()
	for _, p := range now.parts {
		if p.kind == secretPart {
			inputs += record.Of(p.name).And(p.hash)
		}
	}
	if now.doubt {
		inputs += job.Execution
	}
	success = &record.Success{Execution: job.Execution, Fingerprint: now.fingerprint(), Detail: string(now.encode(nil))}
	if job.Task.Stateless && !now.doubt {
		success.Portable = record.Of(string(c.appendOwnInputs(nil, job.Task, g, &now))) | 1
	}
	return success, inputs, nil
}
