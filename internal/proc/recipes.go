package proc

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"example.com/dagrun/internal/secret"
)

// taskRunner is a program that finds its commands in a file which its command line does not name.
type taskRunner struct {
	files []string
	// folderFlags make it look in another folder.
	folderFlags []string
}

var (
	makeRunner  = taskRunner{[]string{"GNUmakefile", "makefile", "Makefile"}, []string{"-C", "--directory"}}
	nodeRunner  = taskRunner{[]string{"package.json"}, []string{"--prefix", "-C", "--dir", "--cwd"}}
	taskRunners = map[string]taskRunner{
		"make": makeRunner, "gmake": makeRunner, "npm": nodeRunner, "pnpm": nodeRunner, "yarn": nodeRunner, "bun": nodeRunner,
		"just": {files: []string{"justfile", "Justfile", ".justfile"}},
		"task": {[]string{"Taskfile.yml", "Taskfile.yaml", "taskfile.yml", "taskfile.yaml"}, []string{"-d", "--dir"}},
	}
)

// RecipeNames returns the names of the files from which a program may take its commands.
func RecipeNames(program string) []string { return taskRunners[program].files }

// recipes adds the file from which a task runner takes its commands.
func (s *scanner) recipes(program string, args []string, dir, home string) {
	runner, known := taskRunners[program]
	if !known {
		return
	}
	for i, arg := range args {
		flag, folder, joined := strings.Cut(arg, "=")
		if !joined && i+1 < len(args) {
			folder = args[i+1]
		}
		if slices.Contains(runner.folderFlags, flag) {
			dir = s.locate(folder, dir, home)
		}
	}
	for _, name := range runner.files {
		file := Program{Path: filepath.Join(dir, name)}
		if info, err := os.Stat(file.Path); err == nil && info.Mode().IsRegular() {
			if !slices.Contains(s.Recipes, file) {
				s.Recipes = append(s.Recipes, file)
				s.recipeVariables(file.Path, dir, info.Size())
			}
			return
		}
	}
}

var recipeWord = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\$[({]?([A-Z_][A-Z0-9_]+)\b|[\w./-]+\.sh\b`) })

// recipeVariables adds the variables that any recipe of a file names, itself or in a shell script.
// It leaves out the names of secrets, or the token of one recipe would keep all the others from the cache.
func (s *scanner) recipeVariables(path, dir string, size int64) {
	if size > maxScriptBytes || s.depth >= maxDepth {
		return
	}
	text, _ := os.ReadFile(path) // whoever hashes it reports a failure
	inner := scanner{Uses: Uses{Recipes: slices.Clone(s.Recipes)}, env: s.env, root: s.root, depth: s.depth + 1}
	inner.readIn(string(text))
	for _, match := range recipeWord().FindAllStringSubmatch(string(text), -1) {
		if match[1] != "" {
			inner.Variables = append(inner.Variables, match[1])
		} else {
			inner.file(Program{Path: s.locate(match[0], dir, dir)}, true, dir)
		}
	}
	s.Variables = append(s.Variables, slices.DeleteFunc(inner.Variables, func(name string) bool {
		return secret.TellTale(name) || name == "SHELL" || strings.HasPrefix(name, "MAKE")
	})...)
}
