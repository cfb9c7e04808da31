// Command manual writes dagrun's man pages and shell completions into a folder, for a release.
package main

import (
	"errors"
	"log"
	"os"
	"path/filepath"

	"github.com/spf13/cobra/doc"

	"example.com/dagrun/internal/cli"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: manual FOLDER")
	}
	man, completions := filepath.Join(os.Args[1], "man"), filepath.Join(os.Args[1], "completions")
	root := cli.Root()
	root.DisableAutoGenTag = true
	err := errors.Join(
		os.MkdirAll(man, 0o755),
		os.MkdirAll(completions, 0o755),
		doc.GenManTree(root, &doc.GenManHeader{Section: "1", Source: "dagrun", Manual: "dagrun manual"}, man),
		root.GenBashCompletionFileV2(filepath.Join(completions, "dagrun.bash"), true),
		root.GenZshCompletionFile(filepath.Join(completions, "_dagrun")),
		root.GenFishCompletionFile(filepath.Join(completions, "dagrun.fish"), true),
	)
	if err != nil {
		log.Fatal(err)
	}
}
