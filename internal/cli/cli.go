// Package cli is the command line: flags in, exit status out.
package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"example.com/dagrun"
	"example.com/dagrun/internal/option"
	"example.com/dagrun/internal/proc"
	"example.com/dagrun/internal/spell"
	"example.com/dagrun/internal/view/term"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// Exit statuses, beside 128 plus the number of a signal.
const (
	exitFailed = 1
	exitUsage  = 2
	exitSignal = 128
)

// Root returns the dagrun command.
func Root() *cobra.Command {
	root := &cobra.Command{
		Use:   "dagrun",
		Short: "Run a plan of tasks in parallel, and repair only what fails",
		Example: `  dagrun init                  write a starter plan
  dagrun validate plan.json    report every problem in it
  dagrun exec --concurrency 4  run it
  dagrun resume                continue after a failure`,
		Version: version(),
	}
	groups := []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Run a plan:", []*cobra.Command{execCommand(), watchCommand(), validateCommand(), resumeCommand(), undoCommand()}},
		{"Work with a model:", []*cobra.Command{runCommand(), applyCommand(), planCommand(), decomposeCommand(), toolsCommand(), statsCommand()}},
		{"Look:", []*cobra.Command{listCommand(), graphCommand(), runsCommand(), showCommand(), logsCommand(), reportCommand()}},
	}
	for _, group := range groups {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, command := range group.commands {
			command.GroupID = group.title
			root.AddCommand(command)
		}
	}
	root.AddCommand(initCommand(), schemaCommand(), pruneCommand(), VersionCommand())
	return root
}

// Execute runs a command, prints its error, and returns the exit status.
func Execute(root *cobra.Command, args []string) int {
	tuneCollector()
	option.UseFlags()
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetFlagErrorFunc(flagError)
	root.InitDefaultCompletionCmd()
	if completion, _, err := root.Find([]string{"completion"}); err == nil && completion != root {
		// Cobra checks the arguments only of a command that runs, and would take an unknown shell for a success.
		completion.RunE = func(command *cobra.Command, _ []string) error { return command.Help() }
	}
	root.SetArgs(commandFirst(root, args))
	began := false
	root.PersistentPreRun = func(*cobra.Command, []string) { began = true }
	command, err := root.ExecuteC()
	if err == nil {
		return 0
	}
	if !began && command == root && len(args) > 0 && isTask(root, args[0]) {
		err = Usage(`%[1]q is a task, not a command; run it with "%[2]s exec %[1]s"`, args[0], root.Name())
	} else if !began {
		err = Usage("%s\nSee \"%s --help\".", strings.TrimSpace(err.Error()), command.CommandPath())
	}
	printError(command.ErrOrStderr(), root.Name(), err)
	return exitStatus(err)
}

// commandFirst lets flags stand before the command's name, where cobra cannot know which of them take a value.
func commandFirst(root *cobra.Command, args []string) []string {
	for i, arg := range args {
		at := slices.IndexFunc(root.Commands(), func(c *cobra.Command) bool { return c.Name() == arg })
		if !strings.HasPrefix(args[0], "-") || arg == "--" {
			break
		}
		if at >= 0 && !takesValue(root.Commands()[at].Flags(), args[i-1]) {
			return slices.Concat([]string{arg}, args[:i], args[i+1:])
		}
	}
	return append([]string{}, args...)
}

func takesValue(flags *pflag.FlagSet, arg string) bool {
	flag := flags.Lookup(strings.TrimPrefix(arg, "--"))
	if len(arg) == 2 && arg[0] == '-' {
		flag = flags.ShorthandLookup(arg[1:])
	}
	return strings.HasPrefix(arg, "-") && flag != nil && flag.NoOptDefVal == ""
}

func flagError(command *cobra.Command, err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return err
	}
	var names []string
	command.Flags().VisitAll(func(flag *pflag.Flag) { names = append(names, "--"+flag.Name) })
	word := unknown.GetSpecifiedShortnames()
	if word == "" {
		word = unknown.GetSpecifiedName()
	}
	return fmt.Errorf("%w%s", err, spell.Suggest("--"+word, names))
}

// Usage is the error for a command that was called wrongly.
func Usage(format string, args ...any) error {
	return &dagrun.UsageError{Err: fmt.Errorf(format, args...)}
}

// shown is an error that the user has already been told of.
type shown struct{ error }

func (e shown) Unwrap() error { return e.error }

func printError(w io.Writer, program string, err error) {
	if _, told := errors.AsType[shown](err); told || errors.Is(err, syscall.EPIPE) {
		return
	}
	if problems, ok := errors.AsType[plan.Diagnostics](err); ok {
		_ = term.Diagnostics(w, problems)
		return
	}
	clean := term.CleanWriter(w)
	fmt.Fprintf(clean, "%s: %v\n", program, err)
	_ = clean.Close()
}

func exitStatus(err error) int {
	if interrupted, ok := errors.AsType[proc.Interrupted](err); ok {
		if number, ok := interrupted.Signal.(syscall.Signal); ok {
			return exitSignal + int(number)
		}
	}
	_, ran := errors.AsType[*scheduler.TaskError](err)
	_, badPlan := errors.AsType[plan.Diagnostics](err)
	if _, badCall := errors.AsType[*dagrun.UsageError](err); !ran && (badPlan || badCall) {
		return exitUsage
	}
	return exitFailed
}

func printJSON(w io.Writer, value any) error {
	data, err := json.Marshal(value, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	if err == nil {
		_, err = w.Write(append(data, '\n'))
	}
	return err
}

// writeOutput calls write with stdout, or with a file that takes path's place only once it is whole.
func writeOutput(command *cobra.Command, path string, write func(io.Writer) error) error {
	if path == "" || path == "-" {
		return write(command.OutOrStdout())
	}
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() { // a link or a device is written through
		return writeFile(path, write)
	}
	partial := path + ".partial"
	err := writeFile(partial, write)
	if err == nil {
		err = os.Rename(partial, path)
	}
	if err != nil {
		_ = os.Remove(partial)
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	return nil
}

func writeFile(path string, write func(io.Writer) error) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(write(file), file.Close())
}
