package cli

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"example.com/dagrun"
	"example.com/dagrun/internal/engine"
	"example.com/dagrun/internal/journal"
)

// records finds the runs that a command line means. A plan file, if one is named, says where the state folder is.
type records struct{ PlanFile }

func (r *records) register(command *cobra.Command) {
	r.Register(command)
	command.ValidArgsFunction = r.completeRuns
}

func (r *records) store() journal.Store {
	return journal.Store{Dir: new(engine.Options).StateFolder(r.dir())}
}

// find returns the run that part names, or with none the last: of the plan file, if one was named.
func (r *records) find(part string) (id string, err error) {
	if r.path != "" && cmp.Or(part, "last") == "last" {
		id, err = r.lastOfFile()
	} else {
		id, err = r.store().Find(part)
	}
	if err != nil {
		return "", &dagrun.UsageError{Err: err}
	}
	return id, nil
}

func (r *records) lastOfFile() (string, error) {
	file, _ := filepath.Abs(r.path)
	id, err := r.store().Last(file)
	if !errors.Is(err, journal.ErrNoRun) || os.Getenv("DAGRUN_STATE_DIR") != "" {
		return id, err
	}
	// The state is beside the plan, so a run under another path is from before the folder moved.
	entries, _ := r.store().List(0)
	for _, entry := range entries {
		if filepath.Base(entry.File) == filepath.Base(file) {
			return entry.ID, nil
		}
	}
	return "", err
}

// only reads "[FILE] [RUN]".
func (r *records) only(args []string) (string, error) {
	switch args = r.take(args); len(args) {
	case 0:
		return r.find("")
	case 1:
		return r.find(args[0])
	}
	return "", Usage("unexpected argument %q; name one run", args[1])
}

func (r *records) read(args []string) (*journal.Run, error) {
	id, err := r.only(args)
	if err != nil {
		return nil, err
	}
	return r.store().Read(id)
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
