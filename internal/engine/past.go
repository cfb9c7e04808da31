package engine

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/flatten"
	"example.com/dagrun/internal/journal"
	"example.com/dagrun/internal/maputil"
	"example.com/dagrun/internal/option"
	"example.com/dagrun/internal/proc"
	"example.com/dagrun/internal/record"
	"example.com/dagrun/internal/redact"
	"example.com/dagrun/internal/timing"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// past is the record of a run, with its secrets put back.
type past struct {
	run   *journal.Run
	start *scheduler.Start
	plan  *plan.Plan
	// current is the plan file as it is now, flat. It is nil if the file is gone or broken, and fileErr says which.
	current *plan.Plan
	fileErr error
	// executions are the run's. restore puts the secrets back into any other text of the record.
	executions []*record.Execution
	restore    func(string) string
}

// reopen makes the session part of a recorded run.
func (s *session) reopen(ctx context.Context, which Which, forwards bool) (*past, error) {
	var run *journal.Run
	id, err := s.Find(which)
	s.identify(id)
	if err == nil && forwards {
		err = s.checkRefused(which)
	}
	switch {
	case err != nil:
	case s.DryRun:
		run, err = s.store.Read(id)
	default:
		s.journal, run, err = s.store.Reopen(id)
	}
	if err == nil {
		err = s.awaitProcesses(ctx)
	}
	if err == nil && run.Plan == nil {
		err = fmt.Errorf("run %s ended before it had a plan, so nothing ran; start it again", journal.Short(id))
	}
	if err != nil {
		return nil, &UsageError{err}
	}
	// A folder that has been moved or copied takes its runs along.
	dir, file := run.Start.Dir, run.Start.File
	if s.StateFolder(dir) != s.store.Dir {
		movedFile := file
		if rest, inside := strings.CutPrefix(file, dir); inside {
			movedFile = s.dir + rest
		}
		// Where only the old place has the plan, the folder has not moved: the run had put its state here.
		if exists(movedFile) || !exists(file) {
			dir, file = s.dir, movedFile
		}
	}
	s.locate(dir, file)
	s.toolsFile, s.parent = cmp.Or(s.toolsFile, run.Start.ToolsFile), run.Start.Parent
	s.earlierRepairs = reversible(run)
	return s.unseal(run)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// awaitProcesses gives the watchdog of a runner that has just died the moment that it needs.
func (s *session) awaitProcesses(ctx context.Context) error {
	const tries, pause = 100, 20 * time.Millisecond
	for try := 0; ; try++ {
		alive := proc.Survivors(s.processTable(), s.id)
		if len(alive) == 0 {
			return nil
		}
		if try == tries || timing.Sleep(ctx, pause) != nil {
			return fmt.Errorf("run %s still has live processes (%s); end them, then try again", journal.Short(s.id), strings.Trim(fmt.Sprint(alive), "[]"))
		}
	}
}

// unseal restores the secrets that the record lacks, from the environment, the options and the plan file.
func (s *session) unseal(run *journal.Run) (*past, error) {
	past := &past{run: run, plan: run.Current()}
	if s.Program != nil {
		if err := s.recallProgram(past); err != nil {
			return nil, err
		}
	} else if s.file != "" {
		if _, past.fileErr = os.Stat(s.file); past.fileErr == nil {
			var loaded *plan.Plan
			if loaded, past.fileErr = plan.Load(s.file); past.fileErr == nil {
				flat, problems := flatten.Plan(loaded)
				past.current, past.fileErr = flat, problems.Err()
			}
		}
	}
	known := past.current
	if known == nil {
		known = fields.RewritePlan(past.plan, func(text string) string { // only its declarations count
			if strings.Contains(text, "***(") {
				return ""
			}
			return text
		})
	}
	inheriting := past.plan
	if s.Reload && past.current != nil {
		inheriting = past.current
	}
	if err := s.loadDotenv(inheriting, maputil.Overlay(run.Start.Params, s.Params)).Err(); err != nil {
		return nil, err
	}
	redact.AddSecrets(&s.masker, known, s.Params, s.Environ)

	lacking, sealed := map[string]bool{}, false
	restore := func(text string) string {
		restored, missing := s.masker.Unseal(text)
		sealed = sealed || restored != text
		for _, label := range missing {
			lacking[redact.HowToGive(label, s.Program != nil)] = true
		}
		return restored
	}
	past.plan, past.start = fields.RewritePlan(past.plan, restore), redact.RewriteStart(&run.Start, restore)
	past.plan.Dir, past.plan.File, past.restore = s.dir, s.file, restore
	for _, e := range run.Executions {
		past.executions = append(past.executions, e.Rewrite(restore))
	}
	redact.Unmask(past.executions, past.plan)
	if len(lacking) > 0 {
		return nil, usage("the run used a secret that was not stored; %s", strings.Join(slices.Sorted(maps.Keys(lacking)), ", and "))
	}
	if sealed && past.fileErr == nil && past.current != nil && digestOf(past.current, s.dir).whole == run.Start.Digest {
		if name := redact.Outdated(&s.masker, fromFile(run, past.current), past.current); name != "" {
			return nil, usage("the plan's own text holds the value that the secret %s had in the run, and that value was not stored; give the old value, or start a new run", name)
		}
	}
	if s.Program != nil {
		var err error
		if past.start.Params, err = s.Program.Recall(past.start.Params); err != nil {
			return nil, &UsageError{err}
		}
		s.Params = past.start.Params
	}
	for name, value := range s.Params {
		if recorded, ok := past.start.Params[name]; (!ok || recorded != value) && !s.Reload {
			return nil, usage("the run was not started with that value of %s; leave out %s, or add %s to change it", name, option.Params, option.Reload)
		}
	}
	past.start.Params = maputil.Overlay(past.start.Params, s.Params)
	redact.AddSecrets(&s.masker, past.plan, past.start.Params, s.Environ)
	return past, nil
}

// fromFile returns the part of a recorded plan that is known to have come from the file as it is: not
// from a model, a toolbox, or the file as it was before a reload.
func fromFile(run *journal.Run, file *plan.Plan) *plan.Plan {
	p := &plan.Plan{Env: sharedWith(run.Plan.Env, file.Env), Params: sharedWith(run.Plan.Params, file.Params), Tools: sharedWith(run.Plan.Tools, file.Tools)}
	for _, t := range run.Tasks {
		if origin := t.Def.From(); !origin.Model && !origin.Dropped && (!run.Start.Resumed || !t.Status.Done()) {
			p.Tasks = append(p.Tasks, *t.Def)
		}
	}
	return p
}

func sharedWith[V any](values, keys map[string]V) map[string]V {
	shared := maps.Clone(values)
	maps.DeleteFunc(shared, func(key string, _ V) bool { _, there := keys[key]; return !there })
	return shared
}

// config is the session's options, over the settings that the run was started with.
func (p *past) config(s *session) scheduler.Config {
	cfg := s.config()
	cfg.Targets, cfg.Parallel, cfg.Params, cfg.Args = p.start.Targets, p.start.Parallel, p.start.Params, p.start.Args
	cfg.Concurrency, cfg.Schedule = cmp.Or(cfg.Concurrency, p.start.Concurrency), cmp.Or(cfg.Schedule, p.start.Schedule)
	cfg.Affected = p.start.Affected
	s.Concurrency, cfg.Executions, cfg.Successes = cfg.Concurrency, p.executions, p.run.Successes
	return cfg
}
