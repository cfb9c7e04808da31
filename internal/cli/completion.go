package cli

import (
	"github.com/spf13/cobra"

	"example.com/dagrun/internal/view/term"
)

func completion(word, description string) cobra.Completion {
	if description == "" {
		return term.Clean(word)
	}
	return cobra.CompletionWithDesc(term.Clean(word), term.Shorten(term.Clean(description)))
}
