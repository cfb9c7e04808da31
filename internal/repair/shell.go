package repair

import (
	"context"
	"slices"

	"example.com/dagrun/internal/phrase"
	"example.com/dagrun/internal/policy"
	"example.com/dagrun/internal/sandbox"
	"example.com/dagrun/internal/toolbox"
	"example.com/dagrun/internal/worktree"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
	"example.com/dagrun/tool"
)

const maxLostShown = 10

// Shell lends a repair's sandbox to a model step. Its copy is made at the first call, and nothing that changes there is kept.
type Shell struct{ in *Investigation }

// Shell returns one for a step, whose values are filled in. producers are its dependencies that generate files. It must be closed.
func (p *Project) Shell(step *plan.Task, producers []*plan.Task, emit func(scheduler.Event)) Shell {
	var incident scheduler.Incident
	for _, t := range append(slices.Clip(producers), step) {
		incident.Ended = append(incident.Ended, policy.Ended{Task: t})
	}
	in := p.Investigate(&incident, "", emit)
	in.scriptDir = p.dirOf(step)
	return Shell{in}
}

// Tools is empty where there is no sandbox.
func (s Shell) Tools() map[string]plan.Tool {
	const description = "Run a script in a disposable copy of the project, to find something out. Nothing that it changes is kept."
	if _, err := sandbox.Available(); err != nil {
		return nil
	}
	return toolbox.Describe(&plan.Plan{}, []tool.Func{s.in.runTool(description)})
}

// Call runs a script in the step's folder. The result names what the copy has lost, so that the model does not report it as done.
func (s Shell) Call(ctx context.Context, args plan.Args) (string, error) {
	in := s.in
	in.mu.Lock()
	defer in.mu.Unlock()
	result, err := in.callIn(ctx, ".", "run", args)
	if lost := s.Lost(ctx); lost != "" && err == nil {
		result += "\n[changed only in the copy, and not in the project: " + lost + "]"
	}
	return result, err
}

// Lost lists the files that have changed in the copy, less those that git ignores. No call may be under way.
func (s Shell) Lost(ctx context.Context) string {
	if s.in.copy == nil {
		return ""
	}
	changes, _ := s.in.copy.Changes(ctx) // with too many, those so far will do
	var paths []string
	for _, c := range changes {
		if !inFolder(c.Path, cacheFolders) && !inFolder(c.Path, dependencyFolders) {
			paths = append(paths, c.Path)
		}
	}
	if l := s.in.layout(); l.gitDir != "" {
		ignored := worktree.Ignored(l.root, paths)
		paths = slices.DeleteFunc(paths, func(path string) bool { return ignored[path] })
	}
	return phrase.List(paths, maxLostShown)
}

// Close removes the copy.
func (s Shell) Close() { s.in.Close() }
