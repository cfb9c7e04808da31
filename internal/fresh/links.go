package fresh

import (
	"os"

	"github.com/zeebo/xxh3"

	"example.com/dagrun/internal/record"
	"example.com/dagrun/plan"
)

// A task that makes a symlink has not made what it leads to: node_modules links to a workspace's own packages.

func (t *tree) parseGenerates(task *plan.Task) ([]glob, error) {
	list, err := t.parse(task.Dir, task.Generates)
	for i := range list {
		list[i].keepsLinks = true
	}
	return list, err
}

// linkSeed keeps a link apart from a file that holds the same text.
const linkSeed = 1

// link returns a symlink as a file whose content is the path that it holds.
func (t *tree) link(name string) (file, error) {
	target, err := os.Readlink(t.path(name))
	if err != nil {
		return file{}, err
	}
	return file{name: name, hash: xxh3.HashString128Seed(target, linkSeed)}, nil
}

func (t *tree) isLinkTo(name string, content record.Hash) bool {
	f, err := t.link(name)
	return err == nil && f.content() == content
}
