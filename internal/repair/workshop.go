package repair

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"example.com/dagrun/internal/excerpt"
	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/maputil"
	"example.com/dagrun/internal/policy"
	"example.com/dagrun/internal/proc"
	"example.com/dagrun/internal/refs"
	"example.com/dagrun/internal/sandbox"
	"example.com/dagrun/internal/toolbox"
	"example.com/dagrun/internal/workshop"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
	"example.com/dagrun/tool"
)

// shownLines bounds an excerpt for the model.
const shownLines = 120

var fileTools = []string{"list_files", "read_file", "search", "edit_file", "write_file"}

// Investigation is a model's work on one failure. Its copy of the project is made when it is first needed.
type Investigation struct {
	*Project
	incident *scheduler.Incident
	// failed has its values filled in, as far as they are known here.
	failed  policy.Ended
	logPath string
	emit    func(scheduler.Event)
	// scriptDir is where the model's scripts start, if not at the top.
	scriptDir string

	// mu lets one call at a time work in the copy.
	mu   sync.Mutex
	copy *sandbox.Copy
	box  *toolbox.Box
	err  error
	// written holds the files that the model has edited by name.
	written map[string]bool
	// rebuilds says that the failure needs files which a copy has only once the task's ancestors have run there.
	rebuilds bool
}

// Investigate begins work on an incident. logPath is the failed task's log. The result must be closed.
func (p *Project) Investigate(incident *scheduler.Incident, logPath string, emit func(scheduler.Event)) *Investigation {
	in := &Investigation{Project: p, incident: incident, logPath: logPath, emit: emit, written: map[string]bool{}}
	if last := len(incident.Ended) - 1; last >= 0 {
		in.failed = incident.Ended[last]
	} else {
		t := *fields.Placed(incident.Task)
		t.Env = maputil.Overlay(p.Env, t.Env)
		in.failed.Task = &t
	}
	return in
}

// Close removes the copy.
func (in *Investigation) Close() {
	if in.copy != nil {
		_ = in.copy.Close() // what is left goes when this process ends
	}
}

// Workshop returns what the model is given. It gets files and tools only for a task that runs a command.
func (in *Investigation) Workshop(ctx context.Context) *workshop.Workshop {
	w := &workshop.Workshop{Log: in.logExcerpt(), Try: in.try, Call: in.call}
	t := in.failed.Task
	if _, declared := in.Plan.Tools[t.Tool]; t.Run.IsZero() && t.Check == nil && t.When == "" && !declared {
		return w
	}
	w.Evidence, w.Tools = in.evidence(ctx, w.Log), toolbox.Describe(&plan.Plan{Builtins: fileTools}, in.ownTools())
	if _, err := sandbox.Available(); err != nil {
		in.emit(scheduler.Event{Type: scheduler.Notice, Task: t.ID, Text: err.Error() + "; the model can read and edit a copy, and nothing can be tried"})
	}
	return w
}

func (in *Investigation) ownTools() []tool.Func {
	type logArgs struct {
		StartLine int `json:"start_line" jsonschema:"First line to show, from 1."`
	}
	tools := []tool.Func{tool.New("read_log", "Read the failed task's whole log, in pieces.", func(_ context.Context, args logArgs) (string, error) {
		return in.readLog(args.StartLine), nil
	})}
	if _, err := sandbox.Available(); err != nil {
		return tools
	}
	return append(tools, in.runTool("Run a script in the copy's top folder, with the failed task's env."))
}

func (in *Investigation) runTool(description string) tool.Func {
	type runArgs struct {
		Script string `json:"script" jsonschema:"A bash script."`
	}
	network := " It has no network."
	if in.Network {
		network = " It can reach the network."
	}
	return tool.New("run", description+network, func(ctx context.Context, args runArgs) (string, error) {
		output, err := in.runIn(ctx, in.copy, in.script(&plan.Task{Run: plan.Command{Script: args.Script}}, cmp.Or(in.scriptDir, in.layout().root)))
		if exit, ok := errors.AsType[*proc.ExitError](err); ok || err == nil {
			return strings.TrimSpace(fmt.Sprintf("%s\n[exit status %d]", output, cmp.Or(exit, &proc.ExitError{}).Code)), nil
		}
		return "", fmt.Errorf("%w\n%s", err, output)
	})
}

// script returns a model's task with the surroundings of the failed one. It starts in dir, unless it names a folder.
func (in *Investigation) script(t *plan.Task, dir string) *plan.Task {
	if t.Dir != "" {
		dir = in.dirOf(&plan.Task{Dir: filepath.Join(in.failed.Task.From().Home, t.Dir)})
	}
	env := maps.Clone(in.failed.Task.Env)
	maps.DeleteFunc(env, func(_, value string) bool { return refs.Has(value) })
	return &plan.Task{
		ID: in.failed.Task.ID, Run: t.Run, Shell: t.Shell, Dir: dir, Env: maputil.Overlay(env, t.Env), Origin: &plan.Origin{Model: true},
	}
}

func (in *Investigation) newCopy(ctx context.Context) (*sandbox.Copy, error) {
	var ended []*plan.Task
	for _, e := range in.incident.Ended {
		ended = append(ended, e.Task)
	}
	return sandbox.New(ctx, in.Visible(in.layout().root, ended))
}

// Visible says what a model may see below root. Of the files that git ignores, that is what the plan's tasks, or makers, generate.
func (p *Project) Visible(root string, makers []*plan.Task) sandbox.Options {
	options := sandbox.Options{Project: root, Omit: append(p.Private(), p.StateDir), HoldsSecret: p.Masker.Contains, Environ: p.Environ}
	for _, t := range slices.Concat(p.layout().tasks, makers) {
		for _, glob := range t.Generates {
			if rel, err := filepath.Rel(root, filepath.Join(p.dirOf(t), glob)); err == nil && filepath.IsLocal(rel) && !refs.Has(glob) {
				options.Generates = append(options.Generates, filepath.ToSlash(rel))
			}
		}
	}
	return options
}

// open makes the model's copy, once.
func (in *Investigation) open(ctx context.Context) error {
	if in.copy != nil || in.err != nil {
		return in.err
	}
	if in.copy, in.err = in.newCopy(ctx); in.err != nil {
		in.emit(scheduler.Event{Type: scheduler.Notice, Task: in.failed.Task.ID, Text: "the model has no copy to work in: " + in.err.Error()})
		return in.err
	}
	in.box, in.err = toolbox.Open(ctx, toolbox.Config{Plan: &plan.Plan{Builtins: fileTools}, Funcs: in.ownTools(), Dir: in.copy.Dir, Disposable: true})
	return in.err
}

// call makes one of the model's tool calls.
func (in *Investigation) call(ctx context.Context, name string, args plan.Args) (result string, err error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	err = workshop.Announce(in.emit, in.failed.Task.ID, name, args, func() (err error) {
		result, err = in.callIn(ctx, ".", name, args)
		return err
	})
	return result, err
}

// callIn calls a tool in a folder of the copy.
func (in *Investigation) callIn(ctx context.Context, dir, name string, args plan.Args) (string, error) {
	if err := in.open(ctx); err != nil {
		return "", err
	}
	path, _ := args["path"].(string)
	if rel, err := filepath.Rel(in.layout().root, path); filepath.IsAbs(path) && err == nil { // as the log has it
		args, path, dir = maputil.Overlay(args, plan.Args{"path": rel}), rel, "."
	}
	var result strings.Builder
	err := in.box.Call(ctx, toolbox.Call{Name: name, Args: args, Dir: filepath.Join(in.copy.Dir, dir), Stdout: &result})
	if err == nil && isFileEdit(name) {
		in.written[filepath.ToSlash(filepath.Join(dir, path))] = true
	}
	return result.String(), err
}

func isFileEdit(tool string) bool { return tool == "write_file" || tool == "edit_file" }

// sandboxNoise is a harmless warning about the read-only module cache, which would pass for the cause of a failure.
var sandboxNoise = regexp.MustCompile(`(?m)^go: writing stat cache: .*\n?`)

// runIn runs a task in the sandbox, and returns an excerpt of what it printed, with the project's own paths.
func (in *Investigation) runIn(ctx context.Context, where *sandbox.Copy, t *plan.Task) (string, error) {
	limits := sandbox.Limits{Timeout: max(sandbox.DefaultTimeout, time.Duration(t.Timeout)), Network: in.Network}
	printed := excerpt.NewCollector(shownLines)
	err := in.Do(ctx, t, func(ctx context.Context, command proc.Command) error {
		command.Env = slices.DeleteFunc(slices.Clone(command.Env), func(entry string) bool {
			name, _, _ := strings.Cut(entry, "=")
			_, own := t.Env[name]
			return !own && in.FromDotenv(name)
		})
		return where.Run(ctx, in.Processes, command, limits)
	}, func(text string, stderr bool) {
		text = sandboxNoise.ReplaceAllString(text, "")
		if text != "" {
			printed.AddText(text, stderr)
		}
	})
	return strings.ReplaceAll(excerpt.Text(printed.Lines()), where.Dir, in.layout().root), err
}
