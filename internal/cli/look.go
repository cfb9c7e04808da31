package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"example.com/dagrun/internal/engine"
	"example.com/dagrun/internal/journal"
	"example.com/dagrun/internal/spell"
	"example.com/dagrun/internal/view/digest"
	"example.com/dagrun/internal/view/report"
	"example.com/dagrun/internal/view/term"
	"example.com/dagrun/scheduler"
)

func showCommand() *cobra.Command {
	var runs records
	var asJSON, follow bool
	command := &cobra.Command{
		Use:        "show [RUN]",
		Short:      "Show the tasks and the summary of a run, also a live one",
		Example:    "  dagrun show\n  dagrun show 5d1f09c2 --json",
		SuggestFor: []string{"status"},
		RunE: func(command *cobra.Command, args []string) error {
			id, err := runs.only(args)
			if err != nil {
				return err
			}
			if asJSON {
				var line []byte
				return runs.store().Events(command.Context(), id, follow, func(e *scheduler.Event) (err error) {
					if line, err = journal.Encode(line[:0], e); err == nil {
						_, err = command.OutOrStdout().Write(line)
					}
					return err
				})
			}
			run, err := digest.Read(command.Context(), runs.store(), id)
			if err != nil {
				return err
			}
			if run.Plan != nil && run.Plan.Extra[engine.ProgramMark] != nil { // only its own program can go on with it
				return term.Show(command.OutOrStdout(), run, nil)
			}
			return term.Show(command.OutOrStdout(), run, (&Flags{command: command}).continuation(&runs.PlanFile))
		},
	}
	runs.register(command)
	command.Flags().BoolVar(&asJSON, "json", false, "print the run's events, one JSON object a line")
	command.Flags().BoolVar(&follow, "follow", false, "with --json, go on for as long as the run is alive")
	return command
}

type logReader struct {
	records
	follow, undo bool
}

func logsCommand() *cobra.Command {
	var logs logReader
	command := &cobra.Command{
		Use:     "logs [RUN] [TASK]",
		Short:   "Print what a task, or every task, of a run printed",
		Example: "  dagrun logs build\n  dagrun logs --follow\n  dagrun logs 5d1f09c2 deploy",
		RunE:    logs.run,
	}
	// Here -f means what it does to tail, so a plan file is named as an argument, or with --file.
	command.Flags().StringVar(&logs.path, "file", "", "the plan file whose runs to look at")
	command.Flags().BoolVarP(&logs.follow, "follow", "f", false, "go on for as long as the run is alive")
	command.Flags().BoolVar(&logs.undo, "undo", false, "print the logs of the run's undo")
	command.ValidArgsFunction = func(command *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
		words, directive := logs.completeRuns(command, args, prefix)
		if run, err := logs.read(command.Context(), args); err == nil {
			for _, t := range run.Visible() {
				words = append(words, completion(t.Def.ID, string(run.State(t))))
			}
		}
		return words, directive
	}
	return command
}

// choose reads "[RUN] [TASK]". A lone word is a task of the last run if it has one so named, and otherwise a run.
func (l *logReader) choose(ctx context.Context, args []string) (run *digest.Run, task string, err error) {
	if args = l.take(args); len(args) > 2 {
		return nil, "", Usage("unexpected argument %q; name a run, a task, or both", args[2])
	}
	if len(args) > 0 {
		args, task = args[:len(args)-1], args[len(args)-1]
	}
	if run, err = l.read(ctx, args); err != nil || task == "" || l.hasTask(run, task) {
		return run, task, err
	}
	if _, notRun := l.find(task); notRun == nil && len(args) == 0 {
		run, err = l.read(ctx, []string{task})
		return run, "", err
	}
	var ids []string
	for _, t := range run.Tasks {
		ids = append(ids, t.Def.ID)
	}
	return nil, "", Usage("run %s has no task %q%s", journal.Short(run.ID), task, spell.Suggest(task, ids))
}

// hasTask is also true of a task that a resume has taken out of the plan, such as a fallback that failed.
func (l *logReader) hasTask(run *digest.Run, id string) bool {
	return run.Task(id) != nil || l.undoStep(run, id) != nil ||
		slices.ContainsFunc(slices.Collect(run.Left()), func(t *journal.Task) bool { return t.Def.ID == id })
}

// undoStep returns the step of that name, if the logs of the undo are asked for.
func (l *logReader) undoStep(run *digest.Run, id string) *journal.Task {
	if !l.undo || run.Undo == nil {
		return nil
	}
	return run.Undo.Task(id)
}

// hasOneLog reports whether a task has neither parts nor, for an undo, a second step.
func (l *logReader) hasOneLog(run *digest.Run, id string) bool {
	t := run.Task(id)
	return (t == nil || len(t.Def.From().Members) == 0) && l.undoStep(run, id+" (2)") == nil
}

// laterStep matches the end of the id of each undo step of a task after its first.
var laterStep = regexp.MustCompile(` \(\d+\)$`)

func (l *logReader) run(command *cobra.Command, args []string) error {
	run, task, err := l.choose(command.Context(), args)
	if err != nil {
		return err
	}
	ctx, store := command.Context(), l.store()
	out := term.CleanWriter(command.OutOrStdout())
	if task != "" && l.hasOneLog(run, task) {
		return errors.Join(store.CopyLog(ctx, out, run.ID, task, l.undo, l.follow), out.Close())
	}
	// One log after another, in the order that the tasks began.
	printed := map[string]bool{}
	err = store.Events(ctx, run.ID, l.follow, func(e *scheduler.Event) error {
		id := e.Task
		if e.Undo {
			id = laterStep.ReplaceAllString(id, "")
		}
		// These come ahead of a task's start, and following its log from there would hold up those before it.
		early := e.Type == scheduler.Notice || e.Type == scheduler.TaskInvalid || e.Type == scheduler.TaskRecorded
		if e.Task == "" || early || e.Undo != l.undo || printed[e.Task] || task != "" && id != task && !isPartOf(run, id, task) {
			return nil
		}
		printed[e.Task] = true
		log := &titled{Writer: out, title: fmt.Sprintf("==> %s <==\n", e.Task)}
		err := store.CopyLog(ctx, log, run.ID, e.Task, l.undo, l.follow)
		if log.midLine {
			fmt.Fprintln(out)
		}
		return err
	})
	return errors.Join(err, out.Close())
}

func isPartOf(run *digest.Run, id, owner string) bool {
	for t := run.Task(id); t != nil; t = run.Task(t.Def.From().Owner) {
		if t.Def.ID == owner {
			return true
		}
	}
	return false
}

// titled writes a title before the first byte, so that a task that printed nothing has none.
type titled struct {
	io.Writer
	title   string
	midLine bool
}

func (t *titled) Write(data []byte) (int, error) {
	if len(data) > 0 {
		_, _ = io.WriteString(t.Writer, t.title) // the write that follows reports a fault
		t.title, t.midLine = "", data[len(data)-1] != '\n'
	}
	return t.Writer.Write(data)
}

// formatFlags are --format and -o.
type formatFlags struct {
	format, path string
	formats      []string
}

func (f *formatFlags) register(command *cobra.Command, formats ...string) {
	f.formats = formats
	command.Flags().StringVar(&f.format, "format", formats[0], "one of "+strings.Join(formats, ", "))
	command.Flags().StringVarP(&f.path, "out", "o", "", "write to `FILE` (default: stdout)")
	choices(command, "format", formats...)
}

func (f *formatFlags) write(command *cobra.Command, write func(w io.Writer, format string) error) error {
	if !slices.Contains(f.formats, f.format) {
		return Usage("there is no format %q; use %s", f.format, strings.Join(f.formats, ", "))
	}
	return writeOutput(command, f.path, func(w io.Writer) error { return write(w, f.format) })
}

func graphCommand() *cobra.Command {
	var runs records
	var output formatFlags
	command := &cobra.Command{
		Use:     "graph [FILE] [RUN]",
		Short:   "Draw a plan, or a run with its statuses",
		Example: "  dagrun graph\n  dagrun graph --format mermaid\n  dagrun graph last --format svg -o run.svg",
		RunE: func(command *cobra.Command, args []string) (err error) {
			subject := report.Subject{Warn: func(text string) { fmt.Fprintln(command.ErrOrStderr(), "dagrun:", text) }}
			if args = runs.take(args); len(args) > 0 {
				subject.Run, err = runs.read(command.Context(), args)
			} else {
				subject.Plan, err = runs.flatPlan(command)
			}
			if err != nil {
				return err
			}
			return output.write(command, func(w io.Writer, format string) error { return report.Graph(w, subject, format) })
		},
	}
	runs.register(command)
	output.register(command, "text", "dot", "mermaid", "svg")
	return command
}

func reportCommand() *cobra.Command {
	var runs records
	var output formatFlags
	command := &cobra.Command{
		Use:     "report [RUN]",
		Short:   "Write a run as one HTML page, JUnit XML or a Perfetto trace",
		Example: "  dagrun report -o report.html\n  dagrun report --format junit -o junit.xml",
		RunE: func(command *cobra.Command, args []string) error {
			run, err := runs.read(command.Context(), args)
			if err != nil {
				return err
			}
			logs := report.LogsOf(runs.store(), run.ID)
			return output.write(command, func(w io.Writer, format string) error { return report.Write(w, run, format, logs) })
		},
	}
	runs.register(command)
	output.register(command, "html", "junit", "trace")
	return command
}
