// Package repair lets a model look into a failure in a copy of the project, turns what it does there into a diff, and
// verifies the proposal in a fresh copy. It also watches what a repair's real tasks change. internal/policy says what may be applied.
package repair

import (
	"cmp"
	"context"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"unicode"

	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/filediff"
	"example.com/dagrun/internal/flatten"
	"example.com/dagrun/internal/fresh"
	"example.com/dagrun/internal/maputil"
	"example.com/dagrun/internal/paths"
	"example.com/dagrun/internal/proc"
	"example.com/dagrun/internal/refs"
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
	// judgeNames holds the last names of those whose folder is known only during the run.
	judgeNames map[string]bool
}

// New reads nothing until it is asked.
func New(cfg Config) *Project {
	p := &Project{Config: cfg}
	p.layout = sync.OnceValue(p.readLayout)
	return p
}

func (p *Project) readLayout() *layout {
	l := &layout{root: p.Dir, judges: map[string]bool{}, judgeNames: map[string]bool{}}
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
		t := p.filled(&tasks[0])
		if len(t.Generates) > 0 {
			l.tasks = append(l.tasks, &t)
		}
		if dir := p.dirOf(&t); l.gitDir != "" && !paths.Within(p.Dir, dir) && paths.Within(top, dir) {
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
			l.addJudgeNames(script, refs.Has(tasks[0].Dir))
		}
	}
	return l
}

// filled returns a task with the values that are known before the run in its "dir" and "env".
func (p *Project) filled(written *plan.Task) plan.Task {
	t := *written
	values := map[string]map[string]string{"params": p.Env, "matrix": t.From().Matrix}
	fill := func(text string) string {
		return refs.Replace(text, func(ref refs.Ref, written string) string { return cmp.Or(values[ref.Root][ref.Name], written) })
	}
	t.Dir, t.Env = fill(t.Dir), maputil.Overlay(maputil.Overlay(p.Env, t.From().Matrix), t.Env)
	t.Env = maps.Clone(t.Env)
	for name, value := range t.Env {
		t.Env[name] = fill(value)
	}
	return *fields.Placed(&t)
}

// addJudgeNames takes in the words of a script that may be paths through a variable, or through a folder that is not fixed.
func (l *layout) addJudgeNames(script string, anyFolder bool) {
	script = strings.NewReplacer(`"`, "", "'", "").Replace(script)
	for word := range strings.FieldsFuncSeq(script, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(";&|()<>", r) }) {
		if anyFolder || strings.Contains(word, "$") {
			l.judgeNames[path.Base(word)] = true
		}
	}
}

func (p *Project) dirOf(t *plan.Task) string { return paths.From(p.Dir, t.Dir) }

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
