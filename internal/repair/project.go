// Package repair lets a model look into a failure in a copy of the project, turns what it does there into a diff, and
// verifies the proposal in a fresh copy. It also watches what a repair's real tasks change. internal/policy says what may be applied.
package repair

import (
	"context"
	"path/filepath"
	"slices"
	"sync"

	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/filediff"
	"example.com/dagrun/internal/flatten"
	"example.com/dagrun/internal/fresh"
	"example.com/dagrun/internal/maputil"
	"example.com/dagrun/internal/proc"
	"example.com/dagrun/internal/secret"
	"example.com/dagrun/internal/worktree"
	"example.com/dagrun/plan"
)

// Config is the project of one run.
type Config struct {
	// Plan is flat. Dir is its folder, and Env its environment, filled in.
	Plan                     *plan.Plan
	Dir, ToolsFile, StateDir string
	Env                      map[string]string
	// Environ is the caller's environment.
	Environ []string
	// Private returns the absolute paths of files that a model must not see, beside those that are known by name.
	Private func() []string
	// FromDotenv reports whether a variable of Environ comes from such a file. Neither a model nor the sandbox gets its value.
	FromDotenv func(name string) bool
	// Editable are globs from Dir. Network lets the sandbox reach the network.
	Editable []string
	Network  bool

	Masker    *secret.Masker
	Fresh     *fresh.Checker
	Processes *proc.Processes
	// Do runs a task's action and its check, starting each process through start. It gives show what they print, masked.
	Do func(ctx context.Context, t *plan.Task, start Starter, show func(text string, stderr bool)) error
}

// Starter runs one process to its end.
type Starter func(context.Context, proc.Command) error

// Project is safe for concurrent use.
type Project struct {
	Config
	layout func() *layout

	mu sync.Mutex
	// running are the tasks at work that generate files, and watches the comparisons that are under way.
	running []*plan.Task
	watches []*Watch
}

// layout is what the plan says of the project's files.
type layout struct {
	// root is the folder that is copied: the plan's, or the top of its work tree if a task works above the plan.
	root string
	// gitDir is empty unless git looks after root.
	gitDir string
	tasks  []*plan.Task
	// judges holds the plan files, and the scripts that a "check" or a "when" names.
	judges map[string]bool
}

// New reads nothing until it is asked.
func New(cfg Config) *Project {
	p := &Project{Config: cfg}
	p.layout = sync.OnceValue(p.readLayout)
	return p
}

func (p *Project) readLayout() *layout {
	l := &layout{root: p.Dir, judges: map[string]bool{}}
	top, gitDir := worktree.Find(p.Dir)
	if top != "" && (top == p.Dir || len(worktree.Ignored(top, []string{p.Dir})) == 0) {
		l.gitDir = gitDir
	}
	for _, file := range append(p.Plan.Files(), p.Plan.File, p.ToolsFile) {
		if full, err := filepath.Abs(file); err == nil && file != "" {
			l.judges[full] = true
		}
	}
	for tasks := slices.Clone(p.Plan.Tasks); len(tasks) > 0; tasks = append(tasks[1:], flatten.Latent(&tasks[0])...) {
		t := *fields.Placed(&tasks[0])
		t.Env = maputil.Overlay(p.Env, t.Env)
		if len(t.Generates) > 0 {
			l.tasks = append(l.tasks, &t)
		}
		if dir := p.dirOf(&t); l.gitDir != "" && !isBelow(p.Dir, dir) && isBelow(top, dir) {
			l.root = top
		}
		scripts := []string{t.When}
		if t.Check != nil {
			scripts = append(scripts, t.Check.Run)
		}
		for _, script := range slices.DeleteFunc(scripts, func(script string) bool { return script == "" }) {
			for _, program := range p.Fresh.Uses(&t, plan.Command{Script: script}).Programs {
				l.judges[program.Path] = true
			}
		}
	}
	return l
}

func (p *Project) dirOf(t *plan.Task) string {
	if filepath.IsAbs(t.Dir) {
		return t.Dir
	}
	return filepath.Join(p.Dir, t.Dir)
}

func isBelow(folder, path string) bool {
	rel, err := filepath.Rel(folder, path)
	return err == nil && filepath.IsLocal(rel)
}

// relativeRoot is the Root of this project's patches.
func (p *Project) relativeRoot() string {
	if rel, err := filepath.Rel(p.Dir, p.layout().root); err == nil && rel != "." {
		return filepath.ToSlash(rel)
	}
	return ""
}

// RootOf returns the folder at which the paths of a patch start. dir is the plan's.
func RootOf(dir string, patch *plan.Patch) string { return filepath.Join(dir, patch.Root) }

func fullPaths(root string, changes []filediff.Change) (paths []string) {
	for _, path := range filediff.Paths(changes) {
		paths = append(paths, filepath.Join(root, path))
	}
	return paths
}

// Reads reports whether a task's success rests on a file that a patch changes.
func (p *Project) Reads(t *plan.Task, patch *plan.Patch) bool {
	return p.Fresh.RestsOn(t, fullPaths(RootOf(p.Dir, patch), slices.Concat(patch.Files, patch.Expected)))
}
