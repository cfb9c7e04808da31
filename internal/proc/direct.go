package proc

import (
	"strings"
	"sync"
	"unicode"

	"mvdan.cc/sh/v3/syntax"

	"example.com/dagrun/internal/environ"
)

var parsers = sync.Pool{New: func() any { return syntax.NewParser() }}

// directArgv returns the one program and arguments that bash would start for the script,
// or nil if bash might do anything else.
func (c *Command) directArgv() []string {
	if c.Shell != "" && c.Shell != defaultShell {
		return nil
	}
	argv := literalWords(c.Run.Script)
	if argv == nil {
		return nil
	}
	if path, _ := environ.Lookup(c.Env, "PATH"); path == "" || strings.Contains(path, "~") {
		return nil
	}
	for _, entry := range c.Env {
		for _, changesBash := range [...]string{"BASH_ENV=", "SHELLOPTS=", "BASHOPTS=", "EXECIGNORE="} {
			if strings.HasPrefix(entry, changesBash) {
				return nil
			}
		}
		if function, ok := strings.CutPrefix(entry, "BASH_FUNC_"); ok && strings.HasPrefix(function, argv[0]) {
			return nil
		}
	}
	return argv
}

func literalWords(script string) []string {
	if len(script) > maxInlineScript || strings.ContainsFunc(script, needsBash) {
		return nil
	}
	if at := strings.IndexAny(script, `&|;<>('"`); at >= 0 && script[at] != '\'' && script[at] != '"' {
		return nil // an operator before any quote, so most scripts need no parsing
	}
	parser := parsers.Get().(*syntax.Parser)
	defer parsers.Put(parser)
	file, err := parser.Parse(strings.NewReader(script), "")
	if err != nil || len(file.Stmts) != 1 {
		return nil
	}
	stmt := file.Stmts[0]
	call, ok := stmt.Cmd.(*syntax.CallExpr)
	if !ok || stmt.Negated || stmt.Semicolon.IsValid() || len(stmt.Redirs) > 0 || len(call.Assigns) > 0 {
		return nil
	}
	argv := make([]string, len(call.Args))
	for i, word := range call.Args {
		if argv[i], ok = literal(word.Parts, false); !ok {
			return nil
		}
	}
	// A word that starts with % names a job.
	if name := argv[0]; name == "" || name[0] == '%' || strings.Contains(name, "=") || syntax.IsKeyword(name) || isBuiltin(name) {
		return nil
	}
	return argv
}

// needsBash picks out expansions, and the characters on which a parser might differ from bash.
func needsBash(r rune) bool {
	return r == '$' || r == '`' || r == '\\' || r == '#' || r == unicode.ReplacementChar ||
		r != '\n' && r != '\t' && !unicode.IsPrint(r)
}

func literal(parts []syntax.WordPart, quoted bool) (string, bool) {
	text := ""
	for _, part := range parts {
		piece, ok := "", false
		switch part := part.(type) {
		case *syntax.Lit:
			piece, ok = part.Value, quoted || !strings.ContainsAny(part.Value, "*?[]{}~()")
		case *syntax.SglQuoted:
			piece, ok = part.Value, true
		case *syntax.DblQuoted:
			piece, ok = literal(part.Parts, true)
		}
		if !ok {
			return "", false
		}
		text += piece
	}
	return text, true
}

func isBuiltin(name string) bool {
	switch name {
	case ".", ":", "[", "alias", "bg", "bind", "break", "builtin", "caller", "cd", "command", "compgen", "complete",
		"compopt", "continue", "declare", "dirs", "disown", "echo", "enable", "eval", "exec", "exit", "export",
		"false", "fc", "fg", "getopts", "hash", "help", "history", "jobs", "kill", "let", "local", "logout",
		"mapfile", "popd", "printf", "pushd", "pwd", "read", "readarray", "readonly", "return", "set", "shift",
		"shopt", "source", "suspend", "test", "times", "trap", "true", "type", "typeset", "ulimit", "umask",
		"unalias", "unset", "wait":
		return true
	}
	return false
}
