package agent

import (
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/bmatcuk/doublestar/v4"

	"example.com/dagrun/internal/private"
	"example.com/dagrun/internal/reading"
	"example.com/dagrun/internal/workshop"
	"example.com/dagrun/plan"
)

// buildFiles say how a project is built, the most telling first. The model is shown the first few, and may read the rest.
var buildFiles = []string{
	"{GNUmakefile,Makefile,makefile}", "{Taskfile,taskfile}{,.dist}.{yml,yaml}", "{justfile,Justfile}", "package.json",
	".github/workflows/*.{yml,yaml}", ".gitlab-ci.yml",
}

// How many of them are shown for a goal, and for a starter.
const goalBuildFiles, starterBuildFiles = 2, 5

// project lets the model read the project. It is nil for a folder with nothing to read, where the plan can be streamed instead.
func (a *author) project() *workshop.Workshop {
	entries, _ := os.ReadDir(a.Dir) // one that cannot be read has nothing
	if !slices.ContainsFunc(entries, func(e os.DirEntry) bool { return !private.IsName(e.Name()) }) {
		return nil
	}
	call := func(ctx context.Context, tool string, args plan.Args) (result string, err error) {
		err = workshop.Announce(a.Emit, "", tool, args, func() (err error) {
			result, err = a.reader.Call(ctx, "", tool, args)
			return err
		})
		return result, err
	}
	return &workshop.Workshop{Tools: reading.Tools(), Call: call}
}

// showBuildFiles spares the model a round of calls, and keeps one that makes none from guessing. project may be nil.
func (a *author) showBuildFiles(ctx context.Context, project *workshop.Workshop, limit int) {
	if project == nil {
		return
	}
	var seen []os.FileInfo // where case is ignored, one file has several of the names
	for _, glob := range buildFiles {
		names, _ := doublestar.Glob(os.DirFS(a.Dir), glob, doublestar.WithFilesOnly())
		for _, name := range names {
			info, err := os.Stat(filepath.Join(a.Dir, name))
			isSame := func(other os.FileInfo) bool { return os.SameFile(info, other) }
			if err != nil || len(project.Evidence) == limit || slices.ContainsFunc(seen, isSame) {
				continue
			}
			seen = append(seen, info)
			if text, err := project.Call(ctx, "read_file", plan.Args{"path": name}); err == nil {
				project.Evidence = append(project.Evidence, workshop.Evidence{Title: "The file " + name, Text: text})
			}
		}
	}
}
