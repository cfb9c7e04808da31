package validate

import (
	"slices"
	"strconv"
	"strings"

	"example.com/dagrun/internal/refs"
)

const listIsArgv = `a list is one program and its arguments, with no shell; write commands as the lines of one string ("run: |" in YAML)`

// wholeCommands finds a list that was meant as a list of commands.
func (c *checker) wholeCommands(argv []string, at locator) {
	if !c.written {
		return
	}
	program := refs.Replace(argv[0], func(refs.Ref, string) string { return "/" })
	first, rest, spaced := strings.Cut(strings.TrimSpace(program), " ")
	isArgument := func(item string) bool { return !isCommand(item, first) }
	switch operator := slices.IndexFunc(argv, isOperator); {
	case spaced && (!strings.Contains(first, "/") || strings.Contains(" "+rest, " -") || strings.Contains(rest, "\n")):
		hint := `; if it is a path, start it with "./"`
		if strings.Contains(first, "/") {
			hint = ""
		}
		c.fail("invalid_task", at("run", "0"), "%q is a whole command, but %s%s", argv[0], listIsArgv, hint)
	case len(argv) > 1 && !takesCommands(first) && !slices.ContainsFunc(argv[1:], isArgument):
		c.warn("invalid_task", at("run", "1"), "%q looks like a command of its own, but %s", argv[1], listIsArgv)
	case operator >= 0:
		c.warn("invalid_task", at("run", strconv.Itoa(operator)), "%q reaches the program as text, since %s", argv[operator], listIsArgv)
	}
}

func isOperator(item string) bool { return item == "&&" || item == "||" || item == "2>&1" }

func takesCommands(program string) bool {
	return slices.Contains([]string{"echo", "printf", "watch", "hyperfine", "concurrently", "parallel"}, program)
}

func isScript(word string) bool {
	return strings.HasPrefix(word, "./") && strings.HasSuffix(word, ".sh")
}

// isCommand reports whether an item has several words, and starts with the list's own program, a script or a common command.
// After a script, another needs no more words.
func isCommand(item, program string) bool {
	first, _, spaced := strings.Cut(item, " ")
	return isScript(program) && isScript(first) || spaced && (first == program || isScript(first) || slices.Contains([]string{
		"cargo", "cd", "cp", "docker", "echo", "git", "go", "kubectl", "make", "mkdir", "mv", "npm", "npx", "pip", "pnpm", "pytest", "python",
		"python3", "rm", "ruff", "touch", "yarn",
	}, first))
}
