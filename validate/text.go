package validate

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"example.com/dagrun/internal/environ"
	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/refs"
	"example.com/dagrun/internal/shebang"
	"example.com/dagrun/plan"
)

// locator is the At method of a task, or of a part of a plan.
type locator func(path ...string) plan.Place

func (c *checker) text(t *plan.Task, field fields.Piece, text string) {
	switch field.Kind {
	case fields.Script:
		if problem, code := c.scriptProblem(text, t.Shell); problem != "" {
			c.fail(code, t.At(field.Name, field.Key), "%s of task %q %s", field.Name, t.ID, problem)
		} else if problem := referenceInScript(text, "env"); problem != "" && c.written { // in quotes, it may be meant for another tool
			c.warn("invalid_reference", t.At(field.Name, field.Key), "%s of task %q %s", field.Name, t.ID, problem)
		}
	case fields.Value:
		c.unexpanded(t, field, text, t.At)
		for _, ref := range refs.In(text) {
			c.reference(t, field, ref)
		}
	}
}

func (c *checker) reference(t *plan.Task, field fields.Piece, ref refs.Ref) {
	problem := ref.Problem
	switch _, own := t.Params[ref.Name]; {
	case problem != "", ref.Root == "params" && own:
	case ref.Root == "params":
		problem = c.undeclaredParam(ref.Name)
	case ref.Root == "env":
		c.inherits = true
		// A model may set these only where it may run a script, which can read a variable anyway.
		if t.From().Model && field.Name != "env" && field.Name != "dir" && field.Name != "dotenv" {
			problem = "a task that a model wrote cannot read the environment here"
		}
	case ref.Root == "args":
		problem = `"args" can be read only in the definition of a tool`
	case ref.Root == "matrix":
		if _, ok := t.From().Matrix[ref.Name]; !ok {
			problem = fmt.Sprintf("the task has no matrix value %q%s", ref.Name, suggest(c, ref.Name, t.From().Matrix))
		}
	}
	if problem != "" {
		c.fail("invalid_reference", t.At(field.Name, field.Key), "bad reference in %s of task %q: %s", field.Name, t.ID, problem)
	}
}

func (c *checker) undeclaredParam(name string) string {
	if _, ok := c.plan.Params[name]; ok {
		return ""
	}
	return fmt.Sprintf(`"params" does not declare %q%s`, name, suggest(c, name, c.plan.Params))
}

// scriptProblem says what is wrong with a script, if anything.
func (c *checker) scriptProblem(script, shell string) (problem, code string) {
	if plainWords(script) || plan.IsCall(script) { // a step of an undo has the call as its script
		return "", ""
	}
	if problem := referenceInScript(script, valueRoots...); problem != "" {
		return problem, "invalid_reference"
	}
	if strings.IndexByte(script, 0) >= 0 {
		return "holds a NUL byte; remove it", "shell_syntax"
	}
	if !shebang.IsBash(script, shell) {
		return "", ""
	}
	if _, err := c.parser.Parse(strings.NewReader(script), ""); err != nil {
		if problem := referenceInScript(script, "env"); problem != "" {
			return problem, "invalid_reference"
		}
		if parse, ok := errors.AsType[syntax.ParseError](err); ok {
			err = fmt.Errorf("%s (line %d, column %d of the script)", parse.Text, parse.Pos.Line(), parse.Pos.Col())
		}
		return "is not valid bash: " + err.Error(), "shell_syntax"
	}
	return "", ""
}

// plainWords reports whether a script has no shell syntax at all, so that parsing can be skipped.
func plainWords(script string) bool {
	for _, c := range []byte(script) {
		if letter := c|0x20 >= 'a' && c|0x20 <= 'z'; !letter && (c < '+' || c > ':') && c != ' ' && c != '_' && c != '=' {
			return false
		}
	}
	first, _, _ := strings.Cut(strings.TrimLeft(script, " "), " ")
	return !syntax.IsKeyword(first)
}

var valueRoots = []string{"tasks", "params", "matrix", "args"}

// referenceInScript finds a reference with one of these roots in a script. Other tools' "${{ }}" may stand there as text.
func referenceInScript(script string, roots ...string) string {
	for _, ref := range refs.In(script) {
		if !slices.Contains(roots, ref.Root) {
			continue
		}
		written, name := script[ref.Start:ref.End], "VALUE"
		if ref.Root == "env" {
			return fmt.Sprintf(`has %s in a script, where no value is put in; a script reads the variable itself, as "$%s"`, written, ref.Name)
		}
		if environ.IsName(ref.Name) {
			name = strings.ToUpper(ref.Name)
		}
		return fmt.Sprintf(`has %s in a script, where a value would become code; pass it as env: {%s: "%s"} and write "$%s"`, written, name, written, name)
	}
	return ""
}

var shells = []string{"sh", "bash", "dash", "ash", "zsh", "ksh", "mksh", "fish", "csh", "tcsh", "su", "pwsh", "powershell"}

// argv checks that no reference stands in the script of a shell's -c, wherever in the list the shell is.
func (c *checker) argv(argv []string, at locator) {
	if argv[0] == "" {
		c.fail("invalid_task", at("run"), `the first item of "run" names the program, and is empty`)
	}
	c.wholeCommands(argv, at)
	shell, takesScript := "", false
	for i, arg := range argv {
		previous := argv[max(i-1, 0)]
		switch name := strings.TrimSuffix(path.Base(arg), ".exe"); {
		case slices.Contains(shells, name):
			shell, takesScript = name, false
		case shell == "":
		case len(refs.In(arg)) == 0 && (strings.HasPrefix(arg, "-") || strings.HasPrefix(arg, "+")):
			takesScript = takesScript || strings.EqualFold(strings.TrimLeft(arg, "-"), "command") || !strings.HasPrefix(arg, "--") && strings.Contains(arg, "c")
		case (strings.HasPrefix(previous, "-") || strings.HasPrefix(previous, "+")) && strings.HasSuffix(strings.ToLower(previous), "o"):
			// the name of an option, as in -o pipefail
		case takesScript:
			if problem := referenceInScript(arg, append(slices.Clip(valueRoots), "env")...); problem != "" {
				c.fail("invalid_reference", at("run", strconv.Itoa(i)), "the argument of %s -c %s", shell, problem)
			}
			shell = ""
		}
	}
}
