package cli

import (
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"example.com/dagrun/internal/textfile"
	"example.com/dagrun/plan"
)

//go:embed starter.yaml
var starter []byte

func initCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "init [FILE]",
		Short:   "Write a commented starter plan; never overwrites",
		Example: "  dagrun init\n  dagrun init release.yaml",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) (err error) {
			path, content, next := "plan.yaml", starter, "dagrun exec"
			if len(args) == 1 {
				path, next = args[0], next+" -f "+args[0]
			} else if found := plansIn("."); len(found) > 0 {
				return Usage("%s is already here, and is left as it is; name another file to write", found[0])
			}
			if !textfile.IsYAML(path) {
				p, _ := plan.Parse(starter, "starter.yaml")
				if content, err = plan.Marshal(p, false); err != nil {
					return err
				}
			}
			file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
			if errors.Is(err, fs.ErrExist) {
				return Usage("%s is already here, and is left as it is; name another file to write", path)
			} else if err != nil {
				return err
			}
			_, err = file.Write(content)
			if err = errors.Join(err, file.Close()); err == nil {
				fmt.Fprintf(command.OutOrStdout(), "Wrote %s. Run it with: %s\n", path, next)
			}
			return err
		},
	}
}

func schemaCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "schema",
		Short:   "Print the JSON Schema of a plan file, for editors",
		Example: "  dagrun schema > plan.schema.json",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			schema, err := plan.Schema()
			if err == nil {
				_, err = command.OutOrStdout().Write(schema)
			}
			return err
		},
	}
}

// release is set by the linker in a release build.
var release string

func version() string {
	if info, ok := debug.ReadBuildInfo(); release == "" && ok {
		return info.Main.Version
	}
	return release
}

// VersionCommand prints the version of the program and of its formats.
func VersionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		Run: func(command *cobra.Command, _ []string) {
			fmt.Fprintf(command.OutOrStdout(), "%s %s (plan format %d, %s, %s/%s)\n", command.Root().Name(), version(), plan.Version, runtime.Version(), runtime.GOOS, runtime.GOARCH)
		},
	}
}
