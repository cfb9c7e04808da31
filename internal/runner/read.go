package runner

import (
	"time"

	"example.com/dagrun/internal/reading"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// NewReader lets a model read the project. It may see the ignored files that producers generate.
func (r *Runner) NewReader(producers []*plan.Task) *reading.Reader {
	return reading.New(r.Project.Visible(r.Dir, producers))
}

// Announce makes a tool call as a pair of events. task is empty for the planner's calls.
func (r *Runner) Announce(task, tool string, args plan.Args, call func() error) error {
	r.Emit(scheduler.Event{Type: scheduler.ToolStarted, Task: task, Tool: tool, Args: args})
	began := time.Now()
	err := call()
	finished := scheduler.Event{Type: scheduler.ToolFinished, Task: task, Tool: tool, Duration: plan.Duration(time.Since(began))}
	if err != nil {
		finished.Error = err.Error()
	}
	r.Emit(finished)
	return err
}
