package cli

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.com/dagrun"
	"example.com/dagrun/internal/journal"
	"example.com/dagrun/internal/view/digest"
	"example.com/dagrun/internal/view/term"
	"example.com/dagrun/plan"
)

const timeLayout = "2006-01-02 15:04:05"

// folderCommand makes command one that takes no argument but a plan file, which says where the state folder is.
func folderCommand(command *cobra.Command, run func(*records) error) *cobra.Command {
	var runs records
	runs.Register(command)
	command.RunE = func(_ *cobra.Command, args []string) error {
		if err := runs.PlanFile.only(args); err != nil {
			return err
		}
		return run(&runs)
	}
	return command
}

func runsCommand() *cobra.Command {
	command := &cobra.Command{Use: "runs", Short: "List past runs, newest first", Example: "  dagrun runs --limit 5", SuggestFor: []string{"history"}}
	limit := command.Flags().Int("limit", 20, "show at most `N` runs; 0 shows all")
	asJSON := command.Flags().Bool("json", false, "print JSON")
	return folderCommand(command, func(runs *records) error {
		entries, err := runs.store().List(*limit)
		switch {
		case err != nil:
			return err
		case *asJSON:
			return printJSON(command.OutOrStdout(), entries)
		case len(entries) == 0:
			fmt.Fprintln(command.ErrOrStderr(), "There are no runs here yet.")
			return nil
		}
		return printRuns(term.NewTable(command.OutOrStdout()), entries)
	})
}

func printRuns(out term.Table, entries []journal.Entry) error {
	out.Row("RUN", "STARTED", "STATUS", "TIME", "TASKS", "PLAN")
	for _, e := range entries {
		what := e.Goal
		if e.File != "" {
			what = strings.Join(append([]string{filepath.Base(e.File)}, e.Targets...), " ")
		}
		if e.Watch {
			what = "watch: " + what
		}
		took := max(plan.Duration(cmp.Or(e.Ended, time.Now()).Sub(e.Began))-e.Paused, 0)
		out.Row(journal.Short(e.ID), e.Began.Local().Format(timeLayout), string(e.Status), took.String(), fmt.Sprintf("%d/%d", e.Done, e.Total), term.Shorten(what))
	}
	return out.Flush()
}

func pruneCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "prune",
		Short:   "Delete the journals and logs of old runs, or empty the cache",
		Long:    "Delete the journals and logs of old runs, which can then be neither resumed nor undone.\nOnly the runs of this plan are looked at. One that is alive, or has a cleanup to run, is never deleted.",
		Example: "  dagrun prune --keep 5\n  dagrun prune --older-than 30d --dry-run\n  dagrun prune --cache",
	}
	var olderThan time.Duration
	keep := command.Flags().Int("keep", 20, "keep the latest `N` runs (0 when only --older-than is given)")
	command.Flags().Var(duration{&olderThan}, "older-than", "delete only runs that ended this long ago")
	dryRun := command.Flags().BoolP("dry-run", "n", false, "list them, and delete nothing")
	cache := command.Flags().Bool("cache", false, "empty the local cache, which all checkouts share, and delete no run")
	command.Flags().BoolP("yes", "y", false, "")
	_ = command.Flags().MarkHidden("yes") // it asks nothing, but scripts pass this out of habit
	return folderCommand(command, func(runs *records) error {
		if *cache {
			return pruneCache(command, *dryRun)
		}
		if *keep < 0 {
			return Usage("--keep is %d; it cannot be negative", *keep)
		}
		if olderThan > 0 && !command.Flags().Changed("keep") {
			*keep = 0
		}
		store, sel := runs.options().Store(runs.which(""))
		pruned, due, err := store.Prune(sel, *keep, olderThan, *dryRun)
		for _, e := range due {
			fmt.Fprintf(command.ErrOrStderr(), "Kept run %[1]s, which has a cleanup to run: \"dagrun resume %[1]s\" or \"dagrun undo %[1]s\" runs it.\n", journal.Short(e.ID))
		}
		if err == nil && *dryRun && len(pruned) > 0 {
			return printRuns(term.NewTable(command.OutOrStdout()), pruned)
		}
		fmt.Fprintf(command.OutOrStdout(), "Deleted %s.\n", digest.Count(len(pruned), "run"))
		return err
	})
}

func statsCommand() *cobra.Command {
	command := &cobra.Command{Use: "stats", Short: "Show what history has learnt of goals, failures, repairs and durations", Example: "  dagrun stats --json"}
	asJSON := command.Flags().Bool("json", false, "print JSON")
	return folderCommand(command, func(runs *records) error {
		stats := dagrun.ReadStats(dagrun.Options{Dir: runs.dir()})
		if *asJSON {
			return printJSON(command.OutOrStdout(), stats)
		}
		return printStats(term.NewTable(command.OutOrStdout()), &stats)
	})
}

func printStats(out term.Table, s *dagrun.Stats) error {
	out.Row("Goals:", fmt.Sprintf("%d, of which %d succeeded (%.0f%%), for %d tokens", s.Goals, s.Succeeded, 100*s.SuccessRate, s.Tokens))
	if s.Succeeded > 0 {
		out.Row("What worked:", fmt.Sprintf("%.1f tasks a plan, %s detail, the %s strategy", s.TaskCount, s.Detail, s.Strategy))
	}
	out.Row("Cached plans:", fmt.Sprint(s.CachedPlans))
	out.Row("Repairs:", fmt.Sprintf("%d tried, %d helped", s.RepairsTried, s.RepairsHelped))
	if len(s.Failures) > 0 {
		out.Row()
		out.Row("FAILURE", "TIMES", "REPAIRED", "EXAMPLE")
	}
	for _, f := range s.Failures {
		out.Row(term.Shorten(f.Action), fmt.Sprint(f.Count), fmt.Sprintf("%d of %d", f.RepairsHelped, f.RepairsTried), term.Shorten(f.Example))
	}
	if len(s.Slowest) > 0 {
		out.Row()
		out.Row("SLOWEST TASK", "TIME", "PLAN")
	}
	for _, task := range s.Slowest {
		out.Row(task.Task, task.Duration.String(), filepath.Base(task.Scope))
	}
	return out.Flush()
}
