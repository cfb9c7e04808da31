package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"example.com/dagrun"
	"example.com/dagrun/internal/engine"
	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/flatten"
	"example.com/dagrun/internal/maputil"
	"example.com/dagrun/internal/view/term"
	"example.com/dagrun/plan"
)

// flatPlan loads a plan that must be valid, and masks its secrets.
func (f *PlanFile) flatPlan(command *cobra.Command) (*plan.Plan, error) {
	p, err := f.Load(command)
	if err != nil {
		return nil, err
	}
	return engine.Masked(p)
}

type listedTask struct {
	ID           string                `json:"id"`
	Description  string                `json:"description"`
	Dependencies []string              `json:"dependencies"`
	Params       map[string]plan.Param `json:"params,omitempty"`
}

func listCommand() *cobra.Command {
	var file PlanFile
	var asJSON bool
	command := &cobra.Command{
		Use:        "list [FILE]",
		Short:      "Show a plan's tasks, descriptions and parameters",
		Example:    "  dagrun list\n  dagrun list release.yaml --json",
		SuggestFor: []string{"ls", "tasks"},
		RunE: func(command *cobra.Command, args []string) error {
			if err := file.only(args); err != nil {
				return err
			}
			p, err := file.flatPlan(command)
			if err != nil {
				return err
			}
			if !asJSON {
				return printList(term.NewTable(command.OutOrStdout()), p)
			}
			tasks := make([]listedTask, len(p.Tasks))
			for i := range p.Tasks {
				t := &p.Tasks[i]
				tasks[i] = listedTask{t.ID, t.Description, fields.Needs(t), t.Params}
			}
			return printJSON(command.OutOrStdout(), map[string]any{"goal": p.Goal, "targets": p.Targets, "params": p.Params, "tasks": tasks})
		},
	}
	file.Register(command)
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

func printList(out term.Table, p *plan.Plan) error {
	if p.Goal != "" {
		out.Row(p.Goal)
		out.Row()
	}
	out.Row("Tasks:")
	params, users := maps.Clone(p.Params), map[string]string{}
	for i := range p.Tasks {
		t := &p.Tasks[i]
		// One row stands for all the combinations of a matrix.
		if origin := t.From(); origin.Matrix == nil && !flatten.IsGate(t) && !flatten.IsEntry(t) {
			about := cmp.Or(t.Description, term.Shorten(t.Action()), term.Shorten("→ "+strings.Join(fields.Needs(t), ", ")))
			if len(origin.Members) > 0 && t.Description == "" {
				about = term.Shorten("→ " + strings.Join(origin.Members, ", "))
			}
			if slices.Contains(p.Targets, t.ID) {
				about += " (default)"
			}
			out.Row("  "+t.ID, about)
		}
		for name, param := range t.Params {
			if _, known := params[name]; !known {
				params, users[name] = maputil.Overlay(params, map[string]plan.Param{name: param}), t.ID
			}
		}
	}
	if len(params) > 0 {
		out.Row()
		out.Row("Parameters (--set NAME=VALUE):")
	}
	for _, name := range slices.Sorted(maps.Keys(params)) {
		param, facts := params[name], []string{"required"}
		if param.Default != nil {
			facts[0] = fmt.Sprintf("default %q", *param.Default)
		}
		if len(param.Enum) > 0 {
			facts = append(facts, "one of "+strings.Join(param.Enum, ", "))
		}
		if users[name] != "" {
			facts = append(facts, "for "+users[name])
		}
		out.Row("  "+name, strings.TrimSpace(param.Description+" ("+strings.Join(facts, "; ")+")"))
	}
	return out.Flush()
}

func toolsCommand() *cobra.Command {
	var file PlanFile
	var asJSON bool
	command := &cobra.Command{
		Use:     "tools [FILE]",
		Short:   "List a plan's declared, built-in and MCP tools",
		Example: "  dagrun tools ops.yaml",
		RunE: func(command *cobra.Command, args []string) error {
			if err := file.only(args); err != nil {
				return err
			}
			p, err := file.Load(command)
			if err != nil {
				return err
			}
			tools, err := dagrun.ListTools(command.Context(), p, dagrun.Options{})
			if err != nil {
				return err
			}
			if asJSON {
				return printJSON(command.OutOrStdout(), tools)
			}
			out := term.NewTable(command.OutOrStdout())
			for _, tool := range tools {
				if tool.Spec.ReadOnly {
					tool.Kind += ", read-only"
				}
				out.Row(tool.Name, tool.Kind, tool.Spec.Description)
			}
			if len(tools) == 0 {
				out.Row(`The plan has no tools; add them under "tools", "builtins" or "mcp".`)
			}
			return out.Flush()
		},
	}
	file.Register(command)
	command.Flags().StringVar(&file.path, "tools", "", "the same as --file")
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON, with each tool's schema")
	return command
}
