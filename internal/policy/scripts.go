package policy

import (
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"example.com/dagrun/internal/refs"
	"example.com/dagrun/internal/shebang"
	"example.com/dagrun/plan"
)

// computed stands for a part of a word that is known only in the run.
const computed = "\x00"

var (
	// interpreters run the file that follows them, or else an argument or their input.
	interpreters = []string{
		"sh", "bash", "dash", "ash", "ksh", "zsh", "fish", "pwsh", "powershell", ".", "source",
		"python", "pypy", "node", "deno", "bun", "perl", "ruby", "php", "lua", "Rscript", "awk", "gawk",
	}
	// evaluators hand their arguments to a shell, and wrappers run the first that is no option.
	evaluators = []string{"eval", "trap", "ssh", "su", "watch", "parallel"}
	wrappers   = []string{"env", "exec", "command", "builtin", "time", "nohup", "nice", "timeout", "sudo", "doas", "xargs", "setsid", "stdbuf"}
	// textTools start no program, whatever their input.
	textTools = []string{"true", "false", ":", "exit", "cat", "tee", "mkdir", "touch", "wc", "head", "tail", "grep", "cut", "tr", "jq"}
)

// choosesCode reports whether a variable decides what a shell or a program loads.
func choosesCode(name string) bool {
	names := []string{"PATH", "ENV", "SHELLOPTS", "PS4", "PYTHONPATH", "NODE_PATH", "NODE_OPTIONS", "PERL5OPT", "RUBYOPT"}
	starts := func(prefix string) bool { return strings.HasPrefix(name, prefix) }
	return slices.Contains(names, name) || slices.ContainsFunc([]string{"BASH", "LD_", "DYLD_"}, starts)
}

// parse returns nil for a script that is not bash.
func parse(script, shell string) *syntax.File {
	if !shebang.IsBash(script, shell) {
		return nil
	}
	file, _ := syntax.NewParser().Parse(strings.NewReader(script), "")
	return file
}

func wordsOf(call *syntax.CallExpr) []string {
	words := make([]string, len(call.Args))
	for i, word := range call.Args {
		words[i] = textOf(word.Parts)
	}
	return words
}

func textOf(parts []syntax.WordPart) (text string) {
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			text += strings.ReplaceAll(part.Value, `\`, "")
		case *syntax.SglQuoted:
			text += part.Value
		case *syntax.DblQuoted:
			text += textOf(part.Parts)
		default:
			text += computed
		}
	}
	return text
}

func argvWords(argv []string) []string {
	words := make([]string, len(argv))
	for i, item := range argv {
		words[i] = refs.Replace(item, func(refs.Ref, string) string { return computed })
	}
	return words
}

func isComputed(word string) bool { return strings.Contains(word, computed) }

// runsValues reports whether a command has one of the usual ways to run a value as code.
func runsValues(c plan.Command, shell string) (runs bool) {
	if c.Script == "" {
		return callRunsValues(argvWords(c.Argv), nil)
	}
	file := parse(c.Script, shell)
	if file == nil {
		return true
	}
	var written []string
	var calls [][]string
	for node := range syntax.Preorder(file) {
		switch node := node.(type) {
		case *syntax.Redirect:
			if node.Op != syntax.RdrIn {
				written = append(written, path.Clean(textOf(node.Word.Parts)))
			}
		case *syntax.CallExpr:
			words := wordsOf(node)
			if calls = append(calls, words); len(words) > 0 && words[0] == "tee" {
				for _, word := range words[1:] {
					written = append(written, path.Clean(word))
				}
			}
		}
	}
	return slices.ContainsFunc(calls, func(words []string) bool { return callRunsValues(words, written) })
}

// callRunsValues judges one simple command. written are the files that its script writes.
func callRunsValues(words, written []string) bool {
	isFixed := func(word string) bool { return !isComputed(word) && !slices.Contains(written, path.Clean(word)) }
	for len(words) > 0 && slices.Contains(wrappers, path.Base(words[0])) {
		words = words[1:]
		for len(words) > 0 && (strings.IndexAny(words[0], "-0123456789") == 0 || strings.Contains(words[0], "=")) {
			words = words[1:]
		}
	}
	if len(words) > 0 && (!isFixed(words[0]) || slices.Contains(evaluators, path.Base(words[0]))) {
		return true
	}
	for i, word := range words {
		name := path.Base(word)
		if !slices.Contains(interpreters, name) && !slices.Contains(interpreters, strings.TrimRight(name, "0123456789.")) {
			continue
		}
		operands := words[i+1:]
		if len(operands) > 0 && operands[0] == "-m" {
			operands = operands[1:]
		}
		hasOption := len(operands) > 0 && strings.HasPrefix(operands[0], "-")
		hasFile := len(operands) > 0 && isFixed(operands[0]) && !strings.HasPrefix(operands[0], "/dev/")
		// Further on, as in "docker run IMAGE sh -c", only an option tells it from a plain word.
		if hasOption && (i == 0 || word != ".") || i == 0 && !hasFile {
			return true
		}
	}
	return false
}

// onlyHandlesText reports whether a command surely does no more than print, test and save text. It admits little of bash's syntax.
func onlyHandlesText(c plan.Command, shell string) bool {
	if c.Script == "" {
		return callOnlyHandlesText(argvWords(c.Argv))
	}
	file := parse(c.Script, shell)
	if file == nil {
		return false
	}
	for node := range syntax.Preorder(file) {
		plain := true
		switch node := node.(type) {
		case *syntax.File, *syntax.Stmt, *syntax.BinaryCmd, *syntax.IfClause, *syntax.Block, *syntax.CmdSubst,
			*syntax.Word, *syntax.Lit, *syntax.SglQuoted, *syntax.DblQuoted:
		case *syntax.ParamExp:
			plain = node.Short || !node.Excl && node.Index == nil && node.Slice == nil && node.Exp == nil
		case *syntax.Redirect:
			plain = node.Hdoc != nil || node.Op == syntax.WordHdoc || !isComputed(textOf(node.Word.Parts))
		case *syntax.CallExpr:
			plain = callOnlyHandlesText(wordsOf(node)) && !splitsIntoTest(node)
		default:
			plain = false
		}
		if !plain {
			return false
		}
	}
	return true
}

// callOnlyHandlesText keeps a value from becoming an option: "printf -v" and "test -v" evaluate an array's index.
func callOnlyHandlesText(words []string) bool {
	if len(words) == 0 {
		return true
	}
	values := slices.DeleteFunc(slices.Clone(words), func(word string) bool { return !isComputed(word) })
	switch words[0] {
	case "echo":
		return true
	case "printf":
		return len(words) > 1 && strings.IndexAny(words[1], "-"+computed) != 0
	case "test", "[":
		return len(values) <= 1 && !slices.Contains(words, "-v")
	}
	return len(values) == 0 && slices.Contains(textTools, words[0])
}

// splitsIntoTest reports whether a test has a value outside quotes, which may become several words.
func splitsIntoTest(call *syntax.CallExpr) bool {
	if words := wordsOf(call); len(words) == 0 || words[0] != "test" && words[0] != "[" {
		return false
	}
	return slices.ContainsFunc(call.Args, func(word *syntax.Word) bool {
		return slices.ContainsFunc(word.Parts, func(part syntax.WordPart) bool {
			_, quoted := part.(*syntax.DblQuoted)
			return !quoted && isComputed(textOf([]syntax.WordPart{part}))
		})
	})
}
