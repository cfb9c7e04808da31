package cli

import (
	"context"
	"errors"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"example.com/dagrun/internal/engine"
	"example.com/dagrun/internal/journal"
	"example.com/dagrun/internal/view/digest"
)

// records finds the runs that a command line means. A plan file, if one is named, says where the state folder is.
type records struct {
	PlanFile
	// defaults are the plans that are meant if none is named, once searched is set.
	defaults []string
	searched bool
}

// unnamed returns the plans that are meant if none is named. Runs of the current folder come before a plan above it.
func (r *records) unnamed() []string {
	if r.searched || r.path != "" {
		return r.defaults
	}
	r.defaults, r.searched = nearestPlans(), true
	if r.defaults != nil && filepath.IsAbs(r.defaults[0]) {
		store := journal.Store{Dir: new(engine.Options).StateFolder(".")}
		here, _ := filepath.Abs(".")
		if _, err := store.Last(journal.Selector{Dir: here}); err == nil {
			r.defaults = nil
		} else {
			announce(r.defaults[0])
		}
	}
	return r.defaults
}

// dir is the folder that the plan's state is in.
func (r *records) dir() string {
	if found := r.unnamed(); r.path == "" && found != nil {
		return filepath.Dir(found[0])
	}
	return r.PlanFile.dir()
}

func (r *records) register(command *cobra.Command) {
	r.Register(command)
	command.ValidArgsFunction = r.completeRuns
}

// options say where the runs are, and which gives the one that part names: with none, the last of the plan that is meant.
func (r *records) options() *engine.Options { return &engine.Options{Dir: r.dir()} }

func (r *records) which(part string) engine.Which {
	which := engine.Which{ID: part, File: r.path}
	if found := r.unnamed(); len(found) == 1 {
		which.Default = found[0]
	}
	return which
}

func (r *records) store() journal.Store { return journal.Store{Dir: r.options().StateFolder(r.dir())} }

func (r *records) find(part string) (string, error) { return r.options().Find(r.which(part)) }

// named reads "[FILE] [RUN]".
func (r *records) named(args []string) (engine.Which, error) {
	if args = r.take(args); len(args) > 1 {
		return engine.Which{}, Usage("unexpected argument %q; name one run", args[1])
	}
	return r.which(strings.Join(args, "")), nil
}

// only returns the id of the run that "[FILE] [RUN]" names.
func (r *records) only(args []string) (string, error) {
	which, err := r.named(args)
	if err != nil {
		return "", err
	}
	return r.options().Find(which)
}

func (r *records) read(ctx context.Context, args []string) (*digest.Run, error) {
	id, err := r.only(args)
	if err != nil {
		return nil, err
	}
	return digest.Read(ctx, r.store(), id)
}

func (r *records) completeRuns(_ *cobra.Command, args []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
	const offered = 50
	r.take(args)
	var words []cobra.Completion
	entries, err := r.store().List(offered)
	if err != nil && !errors.Is(err, journal.ErrNoRun) {
		return nil, cobra.ShellCompDirectiveError
	}
	for _, entry := range entries {
		words = append(words, completion(journal.Short(entry.ID), string(entry.Status)+", "+entry.Began.Local().Format(timeLayout)))
	}
	return words, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
}
