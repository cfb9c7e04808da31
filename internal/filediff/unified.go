package filediff

import (
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"
)

const binaryMark = "Binary files "

// IsBinary reports whether the diff has no lines to show.
func (c *Change) IsBinary() bool { return strings.Contains(c.Diff, "\n"+binaryMark) }

// unified writes the change as "git diff" does. prefix goes before its path.
func (c *Change) unified(prefix, before, after string) string {
	from, to := quote("a/"+prefix+c.Path), quote("b/"+prefix+c.Path)
	text := fmt.Sprintf("diff --git %s %s\n", from, to)
	switch {
	case c.Before == State{}:
		from, text = "/dev/null", text+"new file mode "+gitMode(c.After.Mode)+"\n"
	case c.After == State{}:
		to, text = "/dev/null", text+"deleted file mode "+gitMode(c.Before.Mode)+"\n"
	case c.Before.Mode != c.After.Mode:
		text += "old mode " + gitMode(c.Before.Mode) + "\nnew mode " + gitMode(c.After.Mode) + "\n"
	}
	if before != after && (strings.Contains(before+after, "\x00") || !utf8.ValidString(before+after)) {
		return text + fmt.Sprintf("%s%s and %s differ\n", binaryMark, from, to)
	}
	return text + udiff.Unified(from, to, before, after)
}

func quote(path string) string {
	if strings.ContainsAny(path, `"\`) || strings.ContainsFunc(path, unicode.IsControl) {
		return strconv.Quote(path)
	}
	return path
}

func gitMode(mode fs.FileMode) string {
	if mode == fs.ModeSymlink {
		return "120000"
	}
	return fmt.Sprintf("100%o", mode.Perm())
}

// ForGit returns changes as "git apply" takes them. It is made from the files in dir, so nothing in it is masked.
// prefix is the path of dir in its work tree, with a closing slash.
func ForGit(dir, prefix string, changes []Change) (string, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return "", err
	}
	defer root.Close()
	steps, err := prepare(root, changes)
	var text strings.Builder
	for _, step := range steps {
		text.WriteString(step.unified(prefix, step.from.text(), step.to.text()))
	}
	return text.String(), err
}
