package console

import (
	"sync"
	"sync/atomic"

	"example.com/dagrun/dag"
	"example.com/dagrun/plan"
)

// places finds where the tasks of the current run were written.
type places struct {
	plan  atomic.Pointer[plan.Plan]
	once  sync.Once
	index dag.Index
	tasks []plan.Task
}

func (p *places) locate(id string) (file string, line int) {
	current := p.plan.Load()
	if current == nil {
		return "", 0
	}
	p.once.Do(func() { p.tasks, p.index = current.Tasks, dag.IndexOf(current.Tasks) })
	if i, ok := p.index[id]; ok {
		file, line, _ = p.tasks[i].Position()
	}
	return file, line
}
