package cli

import (
	"bufio"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"example.com/dagrun"
	"example.com/dagrun/internal/phrase"
	"example.com/dagrun/internal/view/digest"
	"example.com/dagrun/internal/view/term"
	"example.com/dagrun/plan"
	"example.com/dagrun/validate"
)

type validation struct {
	Flags
	file                        PlanFile
	strict, preflight, estimate bool
	prices                      dagrun.Prices
}

// verdict is what "validate --json" prints.
type verdict struct {
	Valid       bool             `json:"valid"`
	Diagnostics plan.Diagnostics `json:"diagnostics"`
	Levels      [][]string       `json:"levels"`
	Estimate    *dagrun.Estimate `json:"estimate,omitzero"`
}

func validateCommand() *cobra.Command {
	var v validation
	command := &cobra.Command{
		Use:   "validate [FILE]",
		Short: "Report every problem in a plan; runs nothing",
		Example: `  dagrun validate plan.json
  dagrun validate --strict --preflight
  dagrun validate --estimate -j 8`,
		SuggestFor: []string{"check", "lint"},
		RunE:       v.run,
	}
	v.file.Register(command)
	flags := v.on(command)
	flags.BoolVar(&v.json, "json", false, "print the result as JSON")
	flags.BoolVar(&v.strict, "strict", false, "fail on warnings too")
	flags.BoolVar(&v.preflight, "preflight", false, "also look for the programs, folders, secrets and tools; starts MCP servers")
	flags.BoolVar(&v.estimate, "estimate", false, "also estimate time and model use, and suggest improvements")
	flags.Float64Var(&v.prices.Prompt, "price-in", 0, "`PRICE` of a million prompt tokens, for --estimate")
	flags.Float64Var(&v.prices.Completion, "price-out", 0, "`PRICE` of a million reply tokens, for --estimate")
	flags.BoolVar(&v.options.Monitor, "monitor", false, "estimate for a run with --monitor")
	flags.StringVar(&v.tools, "tools", "", "also know the tools of this plan `FILE`")
	v.addShape(command)
	return command
}

func (v *validation) run(command *cobra.Command, args []string) error {
	opts, err := v.Options()
	if err = errors.Join(err, v.file.only(args)); err != nil {
		return err
	}
	p, err := v.file.Load(command)
	if problems, unreadable := errors.AsType[plan.Diagnostics](err); unreadable && v.json {
		return errors.Join(shown{err}, printJSON(command.OutOrStdout(), verdict{Diagnostics: problems}))
	} else if err != nil {
		return err
	}
	var report *validate.Report
	if v.preflight {
		report = dagrun.Preflight(command.Context(), p, opts)
	} else {
		report = dagrun.Validate(p, opts)
	}
	result := verdict{Valid: report.Err() == nil && (!v.strict || len(report.Diagnostics) == 0), Diagnostics: report.Diagnostics}
	if v.estimate && report.Err() == nil {
		var prices *dagrun.Prices
		if v.prices != (dagrun.Prices{}) {
			prices = &v.prices
		}
		if result.Estimate, err = dagrun.EstimateOf(p, opts, prices); err != nil {
			return err
		}
	}
	if v.json {
		if report.Err() == nil {
			result.Levels = report.Levels()
		}
		err = printJSON(command.OutOrStdout(), result)
	} else {
		err = v.print(command, report, &result)
	}
	if err == nil && !result.Valid {
		return shown{report.Diagnostics}
	}
	return err
}

func (v *validation) print(command *cobra.Command, report *validate.Report, result *verdict) error {
	if len(result.Diagnostics) > 0 {
		if err := term.Diagnostics(command.ErrOrStderr(), result.Diagnostics); err != nil || !result.Valid {
			return err
		}
	}
	out := bufio.NewWriter(command.OutOrStdout())
	printShape(out, v.file.path, report)
	if e := result.Estimate; e != nil {
		printEstimate(out, e)
		if len(e.Advice) > 0 {
			fmt.Fprintln(out, "\nSuggestions:")
		}
		for _, suggestion := range e.Advice {
			fmt.Fprintln(out, " ", term.Clean(suggestion.String()))
		}
	}
	return out.Flush()
}

func printShape(out io.Writer, name string, report *validate.Report) {
	const levelsShown, idsShown = 12, 6
	levels, tasks := report.Graph.Levels(), report.Plan.Tasks
	fmt.Fprintf(out, "%s is valid: %s in %s\n", term.Clean(name), digest.Count(len(tasks), "task"), digest.Count(len(levels), "level"))
	for n, level := range levels[:min(len(levels), levelsShown)] {
		fmt.Fprintf(out, "  level %d: %s\n", n+1, term.Clean(phrase.List(report.IDs(level), idsShown)))
	}
	if len(levels) > levelsShown {
		fmt.Fprintf(out, "  and %d more; \"dagrun graph\" shows them all\n", len(levels)-levelsShown)
	}
	if path, _ := report.Graph.CriticalPath(func(i int32) float64 { return tasks[i].Weight() }); len(path) > 0 {
		fmt.Fprintf(out, "critical path: %s\n", term.Path(report.IDs(path)))
	}
}

func printEstimate(out io.Writer, e *dagrun.Estimate) {
	fmt.Fprintf(out, "estimate: %s at concurrency %d, for %s of work\n", e.Time, e.Concurrency, e.Work)
	if e.Guessed > 0 {
		fmt.Fprintf(out, "  the time of %s is a guess: run the plan once, or give them an \"estimate\"\n", digest.Count(e.Guessed, "task"))
	}
	if e.ModelCalls == 0 {
		return
	}
	fmt.Fprintf(out, "model: about %s and %d tokens", digest.Count(e.ModelCalls, "call"), e.PromptTokens+e.CompletionTokens)
	if e.Cost != nil {
		fmt.Fprintf(out, ", which cost %.4f\n", *e.Cost)
	} else {
		fmt.Fprintln(out, "; --price-in and --price-out give the cost")
	}
}
