package repair

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"example.com/dagrun/internal/environ"
	"example.com/dagrun/internal/maputil"
	"example.com/dagrun/internal/private"
	"example.com/dagrun/internal/secret"
	"example.com/dagrun/internal/toolbox"
	"example.com/dagrun/internal/workshop"
	"example.com/dagrun/internal/worktree"
	"example.com/dagrun/plan"
)

// Bounds on the evidence. The tools give the rest.
const (
	shownFiles     = 150
	shownAncestors = 20
	shownCitations = 5
	shownScripts   = 3
	scriptLines    = 60
	citedContext   = 5
)

// evidence gathers what a person would look at first. log is the excerpt that the model is shown.
func (in *Investigation) evidence(ctx context.Context, log string) []workshop.Evidence {
	files := in.listFiles()
	listed := strings.Join(files[:min(len(files), shownFiles)], "\n")
	if len(files) > shownFiles {
		listed += fmt.Sprintf("\n(and %d more)", len(files)-shownFiles)
	}
	dir, _ := filepath.Rel(in.layout().root, in.dirOf(in.failed.Task))
	return append([]workshop.Evidence{
		{Title: "Where it ran", Text: fmt.Sprintf("On %s/%s, in the project's folder %q", runtime.GOOS, runtime.GOARCH, filepath.ToSlash(dir))},
		{Title: "Its environment", Text: in.environment()},
		{Title: "The commands of the completed tasks before it, in order", Text: in.ancestors()},
		{Title: "The lines that the log cites", Text: in.readRanges(ctx, in.citedLines(log, files))},
		{Title: "The scripts and build files that its command runs", Text: in.readRanges(ctx, in.scripts(files))},
		{Title: "The project's files", Text: listed},
	}, in.gitEvidence()...)
}

// withoutPrivate drops the files that a model is never shown.
func (in *Investigation) withoutPrivate(names []string) []string {
	others := in.Private()
	return slices.DeleteFunc(names, func(name string) bool {
		return slices.ContainsFunc(strings.Split(name, "/"), private.IsName) || slices.Contains(others, filepath.Join(in.layout().root, name))
	})
}

// listFiles returns the files that git does not ignore, shallowest first.
func (in *Investigation) listFiles() (files []string) {
	if l := in.layout(); l.gitDir != "" {
		files, _ = worktree.Paths(l.root, "ls-files", "-z", "--cached", "--others", "--exclude-standard") // with none, there is list_files
		deleted, _ := worktree.Paths(l.root, "ls-files", "-z", "--deleted")
		files = slices.DeleteFunc(files, func(name string) bool { return slices.Contains(deleted, name) })
	} else {
		in.walk(func(name string, _ fs.DirEntry) { files = append(files, name) }, slices.Concat(dependencyFolders, cacheFolders)...)
	}
	files = in.withoutPrivate(files)
	slices.SortFunc(files, func(a, b string) int {
		return cmp.Or(strings.Count(a, "/")-strings.Count(b, "/"), strings.Compare(a, b))
	})
	return files
}

// environment lists the task's own variables, and the inherited ones that count for it.
func (in *Investigation) environment() string {
	t := in.failed.Task
	values, uses := maputil.Overlay(map[string]string{}, t.Env), in.Fresh.Uses(t, t.Run)
	var lines []string
	for _, name := range in.Fresh.Inherited(t, uses.Variables) {
		if value, set := environ.Lookup(in.Environ, name); in.FromDotenv(name) {
			lines = append(lines, name+"=***")
		} else if set {
			values = maputil.Overlay(values, map[string]string{name: value})
		} else if slices.Contains(uses.Variables, name) && name == strings.ToUpper(name) { // others are a script's own
			lines = append(lines, name+" is not set")
		}
	}
	for _, name := range maputil.SortedKeys(values) {
		if secret.TellTale(name) || slices.Contains(t.Secrets, name) || slices.Contains(in.Plan.Secrets, name) {
			lines = append(lines, name+"=***")
		} else {
			lines = append(lines, name+"="+values[name])
		}
	}
	return strings.Join(lines, "\n")
}

func (in *Investigation) ancestors() string {
	var lines []string
	for _, e := range in.incident.Ended {
		if t := e.Task; e.Ancestor && t.HasAction() {
			brief, _ := plan.Marshal(&plan.Task{ID: t.ID, Run: t.Run, Tool: t.Tool, Dir: t.Dir, Sources: t.Sources, Generates: t.Generates}, true)
			lines = append(lines, string(brief))
		}
	}
	return strings.Join(lines[max(0, len(lines)-shownAncestors):], "\n")
}

// citation matches "PATH:LINE" of most tools, `"PATH", line LINE` of Python, "PATH: line LINE" of bash and "PATH(LINE," of tsc.
var citation = regexp.MustCompile(`([\w./@+-]*\w)(?::|", line |: line |\()(\d+)`)

// lineRange is a part of a file of the project.
type lineRange struct {
	name        string
	first, last int
}

func (in *Investigation) citedLines(log string, files []string) (ranges []lineRange) {
	for _, match := range citation.FindAllStringSubmatch(log, -1) {
		name := in.citedFile(match[1], files)
		line, _ := strconv.Atoi(match[2])
		isShown := slices.ContainsFunc(ranges, func(r lineRange) bool { return r.name == name && r.first <= line && line <= r.last })
		if name != "" && !isShown && len(ranges) < shownCitations {
			ranges = append(ranges, lineRange{name, max(1, line-citedContext), line + citedContext})
		}
	}
	return ranges
}

// scripts returns the starts of those of files that the failed task's command runs.
func (in *Investigation) scripts(files []string) (ranges []lineRange) {
	uses := in.Fresh.Uses(in.failed.Task, in.failed.Task.Run)
	for _, program := range slices.Concat(uses.Recipes, uses.Programs) {
		name, _ := filepath.Rel(in.layout().root, program.Path)
		if r := (lineRange{filepath.ToSlash(name), 1, scriptLines}); slices.Contains(files, r.name) && !slices.Contains(ranges, r) {
			ranges = append(ranges, r)
		}
	}
	return ranges[:min(len(ranges), shownScripts)]
}

// readRanges leaves out what the model's own tool would refuse.
func (in *Investigation) readRanges(ctx context.Context, ranges []lineRange) string {
	root := in.layout().root
	box, err := toolbox.Open(ctx, toolbox.Config{Plan: &plan.Plan{Builtins: []string{"read_file"}}, Dir: root, StateDir: in.StateDir})
	if err != nil {
		return ""
	}
	var pieces []string
	for _, r := range ranges {
		var text strings.Builder
		args := plan.Args{"path": r.name, "start_line": int64(r.first), "end_line": int64(r.last)}
		if box.Call(ctx, toolbox.Call{Name: "read_file", Args: args, Dir: root, Stdout: &text}) == nil {
			pieces = append(pieces, r.name+":\n"+text.String())
		}
	}
	return strings.Join(pieces, "\n")
}

// citedFile returns the one of files that a log means, or "". "go test" gives only a file's last name.
func (in *Investigation) citedFile(cited string, files []string) string {
	full := cited
	if !filepath.IsAbs(cited) {
		full = filepath.Join(in.dirOf(in.failed.Task), cited)
	}
	if name, err := filepath.Rel(in.layout().root, full); err == nil && slices.Contains(files, filepath.ToSlash(name)) {
		return filepath.ToSlash(name)
	}
	alike := slices.DeleteFunc(slices.Clone(files), func(name string) bool { return !strings.HasSuffix("/"+name, "/"+path.Clean(cited)) })
	if len(alike) == 1 {
		return alike[0]
	}
	return ""
}

// gitEvidence leaves out what git cannot say, as before the first commit.
func (in *Investigation) gitEvidence() []workshop.Evidence {
	const shownChanged = 50
	l := in.layout()
	if l.gitDir == "" {
		return nil
	}
	status, _ := worktree.Git(l.root, "status", "--short", "--", ".")
	commits, _ := worktree.Git(l.root, "log", "-3", "--format=%h %s", "--", ".")
	changed, _ := worktree.Paths(l.root, "diff", "-z", "--name-only", "--no-renames", "--relative", "HEAD")
	var diff string
	if changed = in.withoutPrivate(changed); len(changed) > 0 {
		diff, _ = worktree.Git(l.root, append([]string{"--literal-pathspecs", "diff", "--no-ext-diff", "--no-textconv", "--no-color", "--relative", "HEAD", "--"},
			changed[:min(len(changed), shownChanged)]...)...)
	}
	return []workshop.Evidence{{Title: "The latest commits", Text: commits}, {Title: "git status", Text: status}, {Title: "Uncommitted changes", Text: diff}}
}
