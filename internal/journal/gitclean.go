package journal

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"example.com/dagrun/internal/worktree"
)

// Shelter keeps "git clean -fdx" from deleting a state folder that is inside a work tree. git leaves a nested repository
// alone, so the folder gets an empty one. git would then list the folder, so it also goes in the work tree's own
// info/exclude. If either cannot be done, the folder is as exposed as any ignored one.
func (s Store) Shelter() {
	top, gitDir := worktree.Find(filepath.Dir(s.Dir))
	ours, _ := os.ReadFile(filepath.Join(s.Dir, ".gitignore"))
	rel, err := filepath.Rel(top, s.Dir)
	if gitDir == "" || string(ours) != ignoreAll || err != nil || strings.ContainsAny(rel, "\n\\*?[") {
		return
	}
	exclude, rule := filepath.Join(gitDir, "info", "exclude"), "/"+filepath.ToSlash(rel)+"/\n"
	if filepath.Base(rel) == DefaultFolder {
		rule = DefaultFolder + "/\n"
	}
	if rules, _ := os.ReadFile(exclude); !strings.Contains("\n"+string(rules), "\n"+rule) {
		if os.MkdirAll(filepath.Dir(exclude), 0o777) != nil || appendText(exclude, "\n# dagrun's state\n"+rule) != nil {
			return
		}
	}
	marker := filepath.Join(s.Dir, ".git")
	if deleted(filepath.Join(marker, "refs")) {
		_ = errors.Join(
			os.MkdirAll(filepath.Join(marker, "objects"), privateFolder),
			os.WriteFile(filepath.Join(marker, "HEAD"), []byte("ref: refs/heads/none\n"), privateFile),
			os.MkdirAll(filepath.Join(marker, "refs"), privateFolder),
		)
	}
}

func appendText(path, text string) error {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o666)
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	return errors.Join(err, file.Close())
}
