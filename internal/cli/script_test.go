package cli_test

import (
	"os"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"example.com/dagrun/internal/cli"
)

// TestMain puts dagrun on the PATH of every test, as this binary under that name.
func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){
		"dagrun": func() { os.Exit(cli.Execute(cli.Root(), os.Args[1:])) },
	})
}
