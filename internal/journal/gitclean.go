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
// info/exclude. The repository is kept beside that rule and only linked to, so that a copy of the folder in another
// work tree is an ordinary ignored one. So is this folder, if any of that cannot be done.
func (s Store) Shelter() {
	s.Dir = worktree.Resolve(s.Dir)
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
	repository := filepath.Join(gitDir, "dagrun-state")
	link, err := filepath.Rel(s.Dir, repository)
	if err != nil {
		return
	}
	if deleted(filepath.Join(repository, "refs")) {
		_ = errors.Join(
			os.MkdirAll(filepath.Join(repository, "objects"), 0o777),
			os.WriteFile(filepath.Join(repository, "HEAD"), []byte("ref: refs/heads/none\n"), 0o666),
			os.MkdirAll(filepath.Join(repository, "refs"), 0o777),
		)
	}
	marker, text := filepath.Join(s.Dir, ".git"), "gitdir: "+filepath.ToSlash(link)+"\n"
	if now, _ := os.ReadFile(marker); string(now) != text {
		_ = os.WriteFile(marker, []byte(text), privateFile)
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
