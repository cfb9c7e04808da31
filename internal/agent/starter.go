package agent

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/bmatcuk/doublestar/v4"

	"example.com/dagrun/decompose"
	"example.com/dagrun/internal/engine"
	"example.com/dagrun/internal/workshop"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// buildFiles say how a project is built, the most telling first. The model is shown the first few, and may read the rest.
var buildFiles = []string{
	"{GNUmakefile,Makefile,makefile}", "{Taskfile,taskfile}{,.dist}.{yml,yaml}", "{justfile,Justfile}", "package.json",
	".github/workflows/*.{yml,yaml}", ".gitlab-ci.yml",
}

const maxBuildFiles = 5

// Starter has a model write a plan file for the project in opts.Dir. It runs nothing.
func Starter(ctx context.Context, opts Options) (starter *plan.Plan, err error) {
	base := &plan.Plan{Version: plan.Version, Dir: opts.Dir}
	err = engine.Consult(ctx, "Starter", base, opts.Options, func(ctx context.Context, brief *engine.Brief) error {
		a := newAuthor(brief, &opts)
		request := decompose.Request{Scripts: true, Folder: decompose.Describe(a.Dir), Project: a.project()}
		if request.Project == nil {
			return &engine.UsageError{Err: errors.New("this folder has no files to write a plan from")}
		}
		a.Emit(scheduler.Event{Type: scheduler.PlanStarted, Text: "a starter for this project"})
		request.Project.Evidence = a.readBuildFiles(ctx, request.Project)
		request.Check = func(tasks []plan.Task) []string { _, problems := a.check(tasks); return problems }
		draft, err := a.planner.Starter(ctx, request)
		if err != nil {
			return err
		}
		starter = new(*brief.Base)
		starter.Tasks, starter.Targets = draft.Tasks, draft.Targets
		for _, d := range a.validateTasks(draft.Tasks).Diagnostics {
			a.Notice(d.Message)
		}
		return nil
	})
	return starter, err
}

func (a *author) readBuildFiles(ctx context.Context, project *workshop.Workshop) (files []workshop.Evidence) {
	var seen []os.FileInfo // where case is ignored, one file has several of the names
	for _, glob := range buildFiles {
		names, _ := doublestar.Glob(os.DirFS(a.Dir), glob, doublestar.WithFilesOnly())
		for _, name := range names {
			info, err := os.Stat(filepath.Join(a.Dir, name))
			if err != nil || len(files) == maxBuildFiles || slices.ContainsFunc(seen, func(other os.FileInfo) bool { return os.SameFile(info, other) }) {
				continue
			}
			seen = append(seen, info)
			if text, err := project.Call(ctx, "read_file", plan.Args{"path": name}); err == nil {
				files = append(files, workshop.Evidence{Title: "The file " + name, Text: text})
			}
		}
	}
	return files
}
