package cli

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"example.com/dagrun/internal/flatten"
	"example.com/dagrun/internal/textfile"
	"example.com/dagrun/plan"
)

var defaultFiles = []string{"plan.json", "plan.yaml", "plan.yml"}

// PlanFile finds the plan that a command line means.
type PlanFile struct{ path string }

// Register adds -f.
func (f *PlanFile) Register(command *cobra.Command) {
	command.Flags().StringVarP(&f.path, "file", "f", "", "the plan file (default: plan.json, plan.yaml or plan.yml)")
	_ = command.MarkFlagFilename("file", "json", "yaml", "yml")
}

func isPlanFile(arg string) bool { return arg == "-" || textfile.IsJSON(arg) || textfile.IsYAML(arg) }

// take removes the argument that names a plan file, if there is one and -f has not named it.
func (f *PlanFile) take(args []string) (rest []string) {
	if i := slices.IndexFunc(args, isPlanFile); i >= 0 && f.path == "" {
		f.path = args[i]
		return slices.Concat(args[:i], args[i+1:])
	}
	return args
}

// only is take for a command with no other argument.
func (f *PlanFile) only(args []string) error {
	if rest := f.take(args); len(rest) > 0 {
		return Usage("unexpected argument %q; name one plan file, which ends in .json, .yaml or .yml, or follows -f", rest[0])
	}
	return nil
}

// Load reads the plan. A plan with problems is returned without an error, for the validator to list them all.
func (f *PlanFile) Load(command *cobra.Command) (*plan.Plan, error) {
	if f.path == "" {
		switch found := nearestPlans(); len(found) {
		case 0:
			return nil, Usage(`there is no %s here, or above in this project; name a plan file, or write one with "dagrun init"`, strings.Join(defaultFiles, ", "))
		case 1:
			f.path = found[0]
			announce(f.path)
		default:
			return nil, Usage("both %s and %s are there; name the one that you mean", found[0], found[1])
		}
	}
	var p *plan.Plan
	var err error
	if f.path == "-" {
		p, err = plan.Read(command.InOrStdin(), "stdin")
	} else {
		p, err = plan.Load(f.path)
	}
	if p != nil {
		return p, nil
	}
	return nil, err
}

// dir is the folder that the plan's state is in.
func (f *PlanFile) dir() string { return filepath.Dir(f.path) }

// isTask reports whether the plan in the current folder has a task so named.
func isTask(command *cobra.Command, word string) bool {
	p, err := new(PlanFile).Load(command)
	return err == nil && slices.ContainsFunc(p.Tasks, func(t plan.Task) bool { return t.ID == word })
}

// CompleteTasks offers the ids of the plan's tasks to the shell.
func (f *PlanFile) CompleteTasks(command *cobra.Command, args []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
	var ids []cobra.Completion
	if f.take(args); f.path != "-" {
		if p, err := f.Load(command); err == nil {
			if p, _ = flatten.Plan(p); p != nil {
				for i := range p.Tasks {
					ids = append(ids, completion(p.Tasks[i].ID, p.Tasks[i].Description))
				}
				return ids, cobra.ShellCompDirectiveNoFileComp
			}
		}
	}
	return nil, cobra.ShellCompDirectiveDefault
}
