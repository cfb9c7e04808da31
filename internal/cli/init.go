package cli

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"example.com/dagrun"
	"example.com/dagrun/internal/agent"
	"example.com/dagrun/internal/textfile"
	"example.com/dagrun/internal/view/term"
	"example.com/dagrun/plan"
)

//go:embed starter.yaml
var starter []byte

const projectStarterHeading = `# A model wrote this plan from the project's files. Read it before you run it.
# "dagrun exec" runs the targets, "dagrun exec TASK" any other task, and "dagrun list" shows them all.
`

func initCommand() *cobra.Command {
	var flags Flags
	var fromProject bool
	command := &cobra.Command{
		Use:     "init [FILE]",
		Short:   "Write a starter plan; never overwrites",
		Example: "  dagrun init\n  dagrun init release.yaml\n  dagrun init --from-project",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			path, next := "plan.yaml", "dagrun exec"
			if len(args) == 1 {
				path, next = args[0], next+" -f "+args[0]
			} else if found := plansIn("."); len(found) > 0 {
				return alreadyHere(found[0])
			}
			if fromProject {
				return flags.writeProjectStarter(path, next)
			}
			return writeStarter(command, path, next)
		},
	}
	command.Flags().BoolVar(&fromProject, "from-project", false, "have a model write it from the project's build files")
	flags.AddModel(command)
	return command
}

func writeStarter(command *cobra.Command, path, next string) (err error) {
	command.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		if flag.Changed && flag.Name != "from-project" {
			err = Usage("--%s is for a model, which only --from-project asks", flag.Name)
		}
	})
	content := starter
	if err == nil && !textfile.IsYAML(path) {
		p, _ := plan.Parse(starter, "starter.yaml")
		content, err = plan.Marshal(p, false)
	}
	if err == nil {
		err = writeNew(path, content)
	}
	if err == nil {
		fmt.Fprintf(command.OutOrStdout(), "Wrote %s. Run it with: %s\n", path, next)
	}
	return err
}

// writeProjectStarter reads the folder that the plan goes in, since its tasks will run there.
func (f *Flags) writeProjectStarter(path, next string) error {
	if _, err := os.Lstat(path); err == nil {
		return alreadyHere(path)
	}
	opts, err := f.Options()
	if err = cmp.Or(err, (&planWriter{path: path}).check()); err != nil {
		return err
	}
	opts.Dir = filepath.Dir(path)
	var p *plan.Plan
	err = f.Show(opts, nil, func(ctx context.Context, opts dagrun.Options) (err error) {
		p, err = agent.Starter(ctx, agent.From(opts))
		return err
	})
	if err != nil {
		return err
	}
	content, err := plan.Marshal(p, textfile.IsYAML(path))
	if err != nil {
		return err
	}
	if textfile.IsYAML(path) {
		content = append([]byte(projectStarterHeading), content...)
	}
	if err := writeNew(path, content); err != nil {
		return err
	}
	out, runs := f.command.OutOrStdout(), cmp.Or(strings.Join(p.Targets, ", "), "every task")
	_ = term.Tree(out, p)
	fmt.Fprintf(out, "Wrote %s. Nothing in it has been run, so read it first. Then run %s with: %s\n", path, term.Clean(runs), next)
	return nil
}

func alreadyHere(path string) error {
	return Usage("%s is already here, and is left as it is; name another file to write", path)
}

func writeNew(path string, content []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if errors.Is(err, fs.ErrExist) {
		return alreadyHere(path)
	} else if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Close())
}
