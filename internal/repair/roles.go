package repair

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"example.com/dagrun/internal/filediff"
	"example.com/dagrun/internal/paths"
	"example.com/dagrun/internal/worktree"
	"example.com/dagrun/plan"
)

// These are protected in every project: tests with their fixtures and settings, what can stand in for a test
// runner, the settings of linters and of CI, plans, and git's own files. A folder's name protects all that is in it.
var (
	protectedFolders = strings.Fields(`test tests __tests__ spec specs e2e testdata test-data test_data fixtures __fixtures__ __snapshots__
		__mocks__ golden unittest pytest .git .githooks .husky .github .gitlab .circleci .buildkite .woodpecker`)
	protectedFiles = strings.Fields(`*_test.* *_tests.* *-test.* *-tests.* test_* test-* test.* tests.* *.test.* *.spec.* *_spec.* runtests*
		*.bats *.snap *.golden conftest.py pytest.ini tox.ini noxfile.py .coveragerc unittest.py pytest.py sitecustomize.py usercustomize.py *.pth
		jest.config.* jest.setup.* vitest.* .mocharc* karma.conf.* playwright.config.* cypress.config.* phpunit.xml* .rspec
		.golangci.* .eslintrc* .eslintignore eslint.config.* .flake8 ruff.toml .ruff.toml mypy.ini .pylintrc .shellcheckrc
		.gitlab-ci.yml .travis.yml jenkinsfile azure-pipelines.yml bitbucket-pipelines.yml .pre-commit-config.yaml
		plan.json plan.yaml plan.yml`)
	// Packages bring their own tests, which judge nothing here.
	dependencyFolders = []string{"node_modules", "site-packages"}
	// Running any test rewrites these.
	cacheFolders = []string{"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"}
)

func inFolder(name string, folders []string) bool {
	return slices.ContainsFunc(strings.Split(path.Dir(strings.ToLower(name)), "/"), func(folder string) bool { return slices.Contains(folders, folder) })
}

// protectedByName reports whether a path from the project's root is protected by default.
func protectedByName(name string) bool {
	if inFolder(name, dependencyFolders) {
		return false
	}
	base := path.Base(name)
	stem := strings.TrimSuffix(base, path.Ext(base))
	return inFolder(name+"/file", protectedFolders) || strings.HasSuffix(stem, "Test") || strings.HasSuffix(stem, "Tests") ||
		slices.ContainsFunc(protectedFiles, func(pattern string) bool { return doublestar.MatchUnvalidated(pattern, strings.ToLower(base)) })
}

// matches reports whether one of a plan's globs takes in a file, or a folder that holds it.
func (p *Project) matches(globs []string, full string) bool {
	rel, err := filepath.Rel(p.Dir, full)
	return err == nil && slices.ContainsFunc(globs, func(glob string) bool {
		name, glob := filepath.ToSlash(rel), path.Clean(filepath.ToSlash(glob))
		if filepath.IsAbs(glob) {
			name = filepath.ToSlash(full)
		} else if glob == "." {
			glob = "**"
		}
		return doublestar.MatchUnvalidated(glob, name) || doublestar.MatchUnvalidated(glob+"/**", name)
	})
}

func (p *Project) isProtected(name string) bool {
	l := p.layout()
	full := filepath.Join(l.root, name)
	return protectedByName(name) || l.judges[full] || l.judgeNames[path.Base(name)] && isScript(full) ||
		p.matches(p.Plan.Protected, full) || l.gitDir != "" && paths.Within(l.gitDir, full)
}

// isScript reports whether a file may be run: it is executable, or has a script's name.
func isScript(full string) bool {
	info, err := os.Stat(full)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 ||
		slices.Contains([]string{".sh", ".bash", ".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".php"}, filepath.Ext(full))
}

// behindLinks returns the real paths of what is protected under another name: the targets of protected links, and of the judges.
func (p *Project) behindLinks() (targets []string) {
	l := p.layout()
	add := func(full string) {
		if target, err := filepath.EvalSymlinks(full); err == nil {
			targets = append(targets, target)
		}
	}
	for full := range l.judges {
		add(full)
	}
	p.walk(func(name string, entry fs.DirEntry) {
		if entry.Type() == fs.ModeSymlink && p.isProtected(name) {
			add(filepath.Join(l.root, name))
		}
	}, slices.Concat(dependencyFolders, cacheFolders)...)
	return targets
}

// walk visits the project's files and links by their paths from its root, less the state folder, .git and the given folders.
func (p *Project) walk(visit func(name string, entry fs.DirEntry), skipped ...string) {
	root := p.layout().root
	_ = fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error { // what cannot be read is passed over
		switch {
		case err != nil:
		case !entry.IsDir():
			visit(name, entry)
		case entry.Name() == ".git", entry.Name() == ".dagrun", filepath.Join(root, name) == p.StateDir,
			slices.Contains(skipped, entry.Name()):
			return fs.SkipDir
		}
		return nil
	})
}

func (p *Project) generatedBy(tasks []*plan.Task, name string) bool {
	full := filepath.Join(p.layout().root, name)
	return slices.ContainsFunc(tasks, func(t *plan.Task) bool { return p.Fresh.Generates(t, full) })
}

// classify gives each change its role, by the real project's rules. existed reports whether its file was there before.
// It returns the paths that git ignores or a task generates.
func (p *Project) classify(changes []filediff.Change, existed func(*filediff.Change) bool) (derived map[string]bool) {
	if len(changes) == 0 {
		return nil
	}
	l, derived := p.layout(), map[string]bool{}
	if l.gitDir != "" {
		derived = worktree.Ignored(l.root, filediff.Paths(changes))
	}
	realRoot, _ := filepath.EvalSymlinks(l.root)
	targets := p.behindLinks()
	for i := range changes {
		c := &changes[i]
		if l.gitDir == "" && (p.generatedBy(l.tasks, c.Path) || inFolder(c.Path, cacheFolders)) {
			derived[c.Path] = true
		}
		c.Editable = p.matches(p.Editable, filepath.Join(l.root, c.Path))
		switch {
		case p.isProtected(c.Path), slices.ContainsFunc(targets, func(target string) bool { return paths.Within(target, filepath.Join(realRoot, c.Path)) }):
			c.Role, c.Editable = filediff.Protected, false
		case !derived[c.Path] && (l.gitDir != "" || existed(c)):
			c.Role = filediff.Source
		case existed(c):
			c.Role = filediff.Generated
		default:
			c.Role = filediff.Added
		}
	}
	return derived
}
