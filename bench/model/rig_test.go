package main

import (
	"os"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"example.com/dagrun/internal/cli"
	"example.com/dagrun/internal/modeltest"
)

// TestMain puts this tree's dagrun on PATH.
func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"dagrun": func() { os.Exit(cli.Execute(cli.Root(), os.Args[1:])) }})
}

func always(t *testing.T, reply string) *modeltest.Server {
	return modeltest.New(t, func(modeltest.Request) modeltest.Reply { return modeltest.Text(reply) })
}

func useServer(t *testing.T, server *modeltest.Server) {
	t.Setenv("OPENAI_BASE_URL", server.URL)
	t.Setenv("OPENAI_API_KEY", "")
}

func wantRows(t *testing.T, run command, args string, rows ...string) {
	t.Helper()
	var report strings.Builder
	if err := run(t.Context(), strings.Fields(args), &report); err != nil {
		t.Fatal(err)
	}
	for _, row := range rows {
		if !strings.Contains(report.String(), row) {
			t.Errorf("%s is missing from\n%s", row, report.String())
		}
	}
}
