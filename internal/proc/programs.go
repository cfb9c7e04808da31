package proc

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"example.com/dagrun/plan"
)

// Programs returns the programs that a command would start, as far as its text says:
// an argv's first item, or a script's interpreter and the commands that it names outright.
func Programs(run plan.Command, shell string) []string {
	if len(run.Argv) > 0 {
		return run.Argv[:1]
	}
	words, _ := interpreterWords(run.Script, shell)
	interpreter := words[0]
	programs := []string{interpreter}
	file, err := syntax.NewParser().Parse(strings.NewReader(run.Script), "")
	if err != nil || !interpreterOf(interpreter).shell {
		return programs
	}
	var functions []string
	syntax.Walk(file, func(node syntax.Node) bool {
		if function, ok := node.(*syntax.FuncDecl); ok && function.Name != nil {
			functions = append(functions, function.Name.Value)
		}
		if call, ok := node.(*syntax.CallExpr); ok && len(call.Args) > 0 {
			if name, ok := literal(call.Args[0].Parts, false); ok && !isBuiltin(name) && !slices.Contains(functions, name) {
				programs = append(programs, name)
			}
		}
		return true
	})
	return programs
}

// RunsScripts reports whether a command takes the file of a script as its argument.
func RunsScripts(program string) bool {
	return interpreterOf(program).inline != "" || program == "." || program == "source"
}
