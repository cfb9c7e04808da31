package cli

import (
	"fmt"
	"os"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"example.com/dagrun/internal/cache"
	"example.com/dagrun/internal/view/digest"
)

// pruneCache is "prune --cache", which leaves the runs alone.
func pruneCache(command *cobra.Command, dryRun bool) error {
	if command.Flags().Changed("keep") || command.Flags().Changed("older-than") {
		return Usage("--keep and --older-than choose runs, and --cache empties the whole cache; give them in two commands")
	}
	dir := cache.Folder(os.Environ())
	results, size, err := cache.Empty(dir, dryRun)
	verb := "Deleted"
	if dryRun {
		verb = "Would delete"
	}
	fmt.Fprintf(command.OutOrStdout(), "%s %s (%s) from the cache in %s.\n",
		verb, digest.Count(results, "result"), humanize.Bytes(uint64(size)), dir)
	return err
}
