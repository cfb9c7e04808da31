package fresh

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"example.com/dagrun/internal/environ"
	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/history"
	"example.com/dagrun/internal/proc"
	"example.com/dagrun/plan"
	"example.com/dagrun/tool"
)

// targetVariables change what a build makes, or where a deploy goes, though no script names them.
var targetVariables = []string{
	"GOOS", "GOARCH", "GOARM", "GOAMD64", "GOFLAGS", "GOEXPERIMENT", "CGO_ENABLED",
	"CC", "CXX", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "RUSTFLAGS", "CARGO_BUILD_TARGET", "JAVA_HOME",
	"NODE_ENV", "RAILS_ENV", "MIX_ENV", "SOURCE_DATE_EPOCH", "MACOSX_DEPLOYMENT_TARGET",
	"KUBECONFIG", "HELM_NAMESPACE", "HELM_KUBECONTEXT", "DOCKER_HOST", "DOCKER_CONTEXT", "DOCKER_DEFAULT_PLATFORM", "TF_WORKSPACE",
	"AWS_PROFILE", "AWS_REGION", "AWS_DEFAULT_REGION", "CLOUDSDK_CORE_PROJECT", "GOOGLE_CLOUD_PROJECT", "AZURE_SUBSCRIPTION_ID",
	"PGHOST", "PGPORT", "PGDATABASE",
}

// isIncidental reports whether a variable is set by the shell or by dagrun, or differs between machines with no effect on a result.
func isIncidental(name string) bool {
	switch name {
	case "PATH", "PWD", "OLDPWD", "SHLVL", "_", "TMPDIR":
		return true
	}
	return strings.HasPrefix(name, "DAGRUN_") && name != "DAGRUN_STATE_DIR"
}

// Uses returns what a command of a task names.
func (c *Checker) Uses(t *plan.Task, run plan.Command) proc.Uses {
	return proc.Scan(&proc.Command{Run: run, Shell: t.Shell, Dir: c.dirOf(t), Env: environ.With(c.Environ, t.Env)}, c.tree.dir)
}

func (c *Checker) dirOf(t *plan.Task) string {
	if t.Dir == "" {
		return c.tree.dir
	}
	return resolve(c.tree.dir, filepath.ToSlash(t.Dir))
}

// Inherited returns the names of the inherited variables that count for a task whose scripts read these, set or not, sorted.
func (c *Checker) Inherited(t *plan.Task, read []string) []string {
	return c.inherited(t, slices.Concat(read, targetVariables))
}

func (c *Checker) inherited(t *plan.Task, names []string) []string {
	names = slices.DeleteFunc(names, isIncidental)
	for _, pattern := range slices.Concat(c.EnvInputs, t.EnvInputs) {
		if environ.IsName(pattern) {
			names = append(names, pattern)
			continue
		}
		for name := range c.variables {
			if matches, _ := path.Match(pattern, name); matches {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { _, own := t.Env[name]; return own })
}

// actionUses returns what a task's command, or its tool's, names.
func (c *Checker) actionUses(t *plan.Task) proc.Uses {
	if tool, declared := c.Tools[t.Tool]; declared {
		return c.Uses(&plan.Task{Dir: cmp.Or(tool.Dir, t.Dir), Env: t.Env}, tool.Run)
	} else if t.Run.IsZero() {
		return proc.Uses{}
	}
	return c.Uses(t, t.Run)
}

// OwnProgram is the GoProgram of a process that has these tools, and may have a function for steps.
func OwnProgram(funcs []tool.Func, doesSteps bool) func(*plan.Task) string {
	path, _ := os.Executable() // without one, nothing tells one build from another
	names := map[string]bool{}
	for _, f := range funcs {
		name, _, _ := f.Describe()
		names[name] = true
	}
	return func(t *plan.Task) string {
		if t.Tool != "" && names[t.Tool] || doesSteps && t.IsStep() {
			return path
		}
		return ""
	}
}

// surroundings adds the programs and the inherited variables that a task's scripts name.
func (in *inputs) surroundings() error {
	t := in.job.Task
	uses := in.actionUses(t)
	if len(t.Sources) > 0 { // any other task is never skipped, and may rewrite the file, as a version bump does
		uses.Programs = append(uses.Programs, uses.Recipes...)
		if in.GoProgram != nil && in.GoProgram(t) != "" {
			uses.Programs = append(uses.Programs, proc.Program{Word: "that holds its Go code", Path: in.GoProgram(t)})
		}
	}
	var variables []string
	if len(uses.Variables)+len(in.setTargets)+len(in.Secrets)+len(t.Secrets)+len(in.EnvInputs)+len(t.EnvInputs) > 0 && !t.Group {
		variables = in.inherited(t, slices.Concat(uses.Variables, in.setTargets, in.Secrets, t.Secrets))
	}
	err := in.addUses(uses.Programs, variables, programPart, definitionPart)
	for _, guard := range [...]string{t.When, cmp.Or(t.Check, &plan.Check{}).Run} {
		if guard != "" && err == nil {
			uses = in.Uses(t, plan.Command{Script: guard})
			err = in.addUses(uses.Programs, in.inherited(t, uses.Variables), guardPart, guardPart)
		}
	}
	return err
}

func (in *inputs) addUses(programs []proc.Program, variables []string, programKind, variableKind partKind) error {
	for _, name := range variables {
		if value, set := in.variables[name]; set {
			in.add("the variable "+name, variableKind, value)
		}
	}
	for _, program := range programs {
		name := in.tree.name(filepath.ToSlash(program.Path))
		f, err := in.program(name)
		if err != nil && !absent(err) && !errors.Is(err, fs.ErrPermission) {
			return in.tree.readError(name, err)
		}
		if filepath.IsAbs(name) {
			name = "the program " + cmp.Or(program.Word, filepath.Base(name))
		}
		in.parts = append(in.parts, part{name, programKind, f.content()})
	}
	return nil
}

// programScope is where history keeps the hashes of installed programs, which are large and seldom change.
const programScope = ""

func (c *Checker) program(name string) (file, error) {
	if !filepath.IsAbs(name) {
		return c.tree.look(candidate{name: name}, file{})
	}
	if _, seen := c.tree.hashed.Load(name); seen {
		return c.tree.look(candidate{name: name}, file{})
	}
	text, _ := c.DB.Lookup(programScope, name)
	known, _ := decodeState(text)
	last, _ := findFile(known.sources, name)
	f, err := c.tree.look(candidate{name: name}, last)
	if err != nil || f.stamp == 0 {
		return f, err
	}
	c.tree.hashed.Store(name, f)
	if f != last {
		c.DB.SaveFingerprints(programScope, []history.Fingerprint{{Task: name, Record: string((&state{sources: []file{f}}).encode(nil))}})
	}
	return f, nil
}

// EachScript visits the path of each file that a task's commands name.
func (c *Checker) EachScript(t *plan.Task, visit func(path string)) {
	commands := []plan.Command{{Argv: t.Run.Argv}, c.Tools[t.Tool].Run}
	fields.EachText(t, func(piece fields.Piece, text string) {
		if piece.Kind == fields.Script {
			commands = append(commands, plan.Command{Script: text})
		}
	})
	for _, run := range commands {
		for _, program := range c.Uses(fields.Placed(t), run).Programs {
			visit(program.Path)
		}
	}
}
