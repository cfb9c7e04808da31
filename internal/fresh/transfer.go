package fresh

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"example.com/dagrun/internal/cache"
	"example.com/dagrun/internal/record"
	"example.com/dagrun/plan"
)

// The workers of a cluster pass generated files to one another through the shared cache.

// offer uploads the files of a success for the other workers. It waits, since a dependent may start on any of them.
func (c *Checker) offer(t *plan.Task, success *record.Success, result *cache.Result) {
	if c.Transfers && len(t.Generates) > 0 {
		files := &cache.Result{Key: madeKey(t, success), Files: result.Files, Found: result.Found, Content: result.Content, Size: result.Size}
		c.Cache.Share(files)()
	}
}

// Offer is for a task that is up to date, whose files the other workers may lack all the same.
func (c *Checker) Offer(ctx context.Context, t *plan.Task, success *record.Success) {
	if !c.Transfers {
		return
	}
	text, _ := c.records.get(t.ID)
	last, _ := decodeStored(text)
	result := c.resultOf(&last.state)
	if result != nil && !result.Rejected && hashFiles(c.filesOf(result)) == success.Files {
		c.offerOnce(ctx, t, success, result)
	}
}

// offerOnce is offer for files that the shared cache is likely to have.
func (c *Checker) offerOnce(ctx context.Context, t *plan.Task, success *record.Success, result *cache.Result) {
	if c.Transfers && len(t.Generates) > 0 && c.Cache.Get(ctx, madeKey(t, success)) == nil {
		c.offer(t, success, result)
	}
}

// Fetch takes the files that a task has made on another worker from the shared cache.
func (c *Checker) Fetch(ctx context.Context, made Generated) error {
	if !c.Transfers {
		return fmt.Errorf(`to pass them on, give %s "cache: true" and the workers %s`, made.Task.ID, cache.URLVariable)
	}
	g, err := c.globsOf(made.Task)
	if err != nil {
		return err
	}
	result := c.Cache.Get(ctx, madeKey(made.Task, made.Record))
	if result == nil {
		return fmt.Errorf(`the shared cache does not have them, for which %s needs "cache: true" and its worker %s`,
			made.Task.ID, cache.WriteOption)
	}
	text, _ := c.records.get(made.Task.ID)
	last, _ := decodeStored(text)
	unpacking, err := c.newTerritory(made.Task, g, &last.state, &last.state).prepare(result, last.outputs)
	if err != nil {
		return err
	}
	content := c.Cache.Open(ctx, result)
	if content == nil {
		return errors.New("they cannot be had from the shared cache")
	}
	defer content.Close()
	err = unpacking.unpack(content)
	c.listWritten(made.Task, unpacking.outputs) // so that the next run's may take their place
	return err
}

// obtain has the files of a task fetched, unless another job has just done so, and returns why they are still not right, or nil.
func (c *Checker) obtain(made Generated, g globs, fetch func(Generated) error) error {
	if made.Rewritten {
		return errors.New("a later task has changed them there")
	}
	c.fetching.Lock()
	defer c.fetching.Unlock()
	if c.hasFilesOf(made, g) {
		return nil
	}
	if err := fetch(made); err != nil {
		return err
	}
	if !c.hasFilesOf(made, g) {
		return errors.New("the shared cache has other files")
	}
	return nil
}

func (c *Checker) hasFilesOf(made Generated, g globs) bool {
	files, _, err := c.outputs(g)
	return err == nil && made.matches(files)
}

// WatchFiles looks at the files of earlier tasks. The function that it returns names those which were as made, and have been changed since.
func (c *Checker) WatchFiles(all []Generated) (rewritten func() []string) {
	look := func(made Generated) (there, asMade bool) {
		g, _ := c.globsOf(made.Task) // it has succeeded with them
		files, _, _ := c.outputs(g)
		return len(files) > 0, made.matches(files)
	}
	intact := slices.DeleteFunc(slices.Clone(all), func(made Generated) bool { _, asMade := look(made); return !asMade })
	return func() (ids []string) {
		for _, made := range intact {
			if there, asMade := look(made); there && !asMade {
				ids = append(ids, made.Task.ID)
			}
		}
		return ids
	}
}

func (g Generated) matches(files []file) bool {
	sum := hashFiles(files)
	return sum == g.Record.Files || sum+g.Record.Execution == g.Record.Files
}
