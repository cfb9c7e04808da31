package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"example.com/dagrun/internal/nested"
	"example.com/dagrun/internal/view/term"
)

// plansIn returns the files in a folder that have a default name.
func plansIn(folder string) (found []string) {
	for _, name := range defaultFiles {
		if path := filepath.Join(folder, name); exists(path) {
			found = append(found, path)
		}
	}
	return found
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// nearestPlans returns those of the current folder or else, by absolute paths, those of the nearest folder above it that has any.
// A dagrun that a task starts does not look above, where it would find the plan that started it, and so never end.
func nearestPlans() []string {
	found := plansIn(".")
	if found != nil || nested.From(os.Environ()).RunID != "" {
		return found
	}
	for folder := currentFolder(); found == nil && !isTop(folder) && isOwn(filepath.Dir(folder)); {
		folder = filepath.Dir(folder)
		found = plansIn(folder)
	}
	return found
}

// currentFolder has no links in it, so that its parents are those that ".." leads to.
func currentFolder() string {
	folder, _ := os.Getwd()
	folder, _ = filepath.EvalSymlinks(folder)
	return folder
}

// isTop reports whether a folder is the root of a repository, the home folder, or the root of the file system.
func isTop(folder string) bool {
	home, _ := filepath.EvalSymlinks(os.Getenv("HOME"))
	marks := func(name string) bool { return exists(filepath.Join(folder, name)) }
	return folder == home || folder == filepath.Dir(folder) || slices.ContainsFunc([]string{".git", ".hg", ".jj"}, marks)
}

// announce says which plan was taken, if it is from a folder above.
func announce(path string) {
	if filepath.IsAbs(path) {
		relative, _ := filepath.Rel(currentFolder(), path)
		fmt.Fprintf(os.Stderr, "dagrun: using %s\n", term.Clean(relative))
	}
}
