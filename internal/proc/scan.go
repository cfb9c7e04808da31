package proc

import (
	"bytes"
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"mvdan.cc/sh/v3/syntax"

	"example.com/dagrun/internal/environ"
	"example.com/dagrun/plan"
)

// Uses is what a command's text, and that of the script files which it names, says that it depends on.
type Uses struct {
	// Programs are the scripts and programs that exist, less the shell's ordinary utilities.
	Programs []Program
	// Variables are the names that it reads, sorted. A script of another language counts where it names one outright.
	Variables []string
	// Opaque says that it starts something whose text is not known, and which may read any variable.
	Opaque bool
}

// Program is a file that a command runs.
type Program struct {
	// Word is how it was named, if that was looked up on PATH.
	Word, Path string
}

const (
	maxScriptBytes = 1 << 20
	maxScripts     = 200
)

// Scan returns what a command uses. It runs nothing. Only scripts below root are read.
func Scan(c *Command, root string) Uses {
	s := scanner{env: c.Env, root: root}
	s.command(c.Run, c.Shell, c.Dir, c.Dir)
	slices.Sort(s.Variables)
	s.Variables = slices.Compact(s.Variables)
	return s.Uses
}

type scanner struct {
	Uses
	env  []string
	root string
}

// command scans a script or an argv that runs in dir. home is the folder of the file that holds it.
func (s *scanner) command(run plan.Command, shell, dir, home string) {
	switch interpreter := strings.Fields(shell); {
	case len(run.Argv) > 0:
		s.call(run.Argv, dir, home)
	case len(interpreter) > 0 && !slices.ContainsFunc(interpreter, func(word string) bool { return interpreterOf(word).shell }):
		s.call(interpreter, dir, home)
		s.foreign(run.Script)
	default:
		s.script(run.Script, dir, home)
	}
}

// unknown stands for a part of a word that only the shell can work out.
const unknown = "\x00"

func (s *scanner) script(script, dir, home string) {
	if !strings.ContainsAny(script, "$`'\"\\;&|(){}=#!\n") { // one command of plain words, which is most
		s.call(strings.Fields(script), dir, home)
		return
	}
	parser := parsers.Get().(*syntax.Parser)
	file, err := parser.Parse(strings.NewReader(script), "")
	parsers.Put(parser)
	if err != nil {
		s.Opaque = true
		return
	}
	assigned, dirs := map[string]string{}, []string{dir}
	syntax.Walk(file, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.ParamExp:
			if node.Param != nil && environ.IsName(node.Param.Value) {
				s.Variables = append(s.Variables, node.Param.Value)
			}
		case *syntax.ArithmExp, *syntax.ArithmCmd:
			s.Variables = append(s.Variables, identifiers(script[node.Pos().Offset():node.End().Offset()])...)
		case *syntax.Assign:
			if node.Name != nil && node.Value != nil {
				assigned[node.Name.Value] = s.expand(node.Value.Parts, assigned)
			}
		case *syntax.CallExpr:
			words := make([]string, len(node.Args))
			for i, word := range node.Args {
				words[i] = s.expand(word.Parts, assigned)
			}
			// A subshell may have undone a cd, so a name is looked for in each folder that the script has been in.
			if len(words) > 1 && (words[0] == "cd" || words[0] == "pushd") && len(dirs) < maxScripts {
				dirs = append(dirs, s.locate(words[len(words)-1], dirs[len(dirs)-1], home), s.locate(words[len(words)-1], dir, home))
				dirs = slices.Compact(dirs)
			}
			for _, dir := range dirs {
				s.call(words, dir, home)
			}
		}
		return true
	})
}

func (s *scanner) expand(parts []syntax.WordPart, assigned map[string]string) (text string) {
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			text += part.Value
		case *syntax.SglQuoted:
			text += part.Value
		case *syntax.DblQuoted:
			text += s.expand(part.Parts, assigned)
		case *syntax.ParamExp:
			text += s.parameter(part, assigned)
		default:
			text += unknown
		}
	}
	return text
}

func (s *scanner) parameter(p *syntax.ParamExp, assigned map[string]string) string {
	if p.Param == nil || p.Param.Value == "PWD" {
		return unknown
	}
	value := cmp.Or(assigned[p.Param.Value], environ.Get(s.env, p.Param.Value))
	if p.Exp != nil && p.Exp.Word != nil && value == "" {
		value = s.expand(p.Exp.Word.Parts, assigned)
	}
	return cmp.Or(value, unknown)
}

// locate returns the path that a word names. A start that is unknown, as in "$(dirname "$0")/x", is taken for the script's own folder.
func (s *scanner) locate(word, dir, home string) string {
	if at := strings.LastIndex(word, unknown); at >= 0 {
		return filepath.Join(home, word[at+len(unknown):])
	}
	if rest, inHome := strings.CutPrefix(word, "~/"); inHome {
		return filepath.Join(environ.Get(s.env, "HOME"), rest)
	}
	if filepath.IsAbs(word) {
		return word
	}
	return filepath.Join(dir, word)
}

// call scans one simple command.
func (s *scanner) call(words []string, dir, home string) {
	if len(words) == 0 {
		return
	}
	name, args := words[0], words[1:]
	if name == "printenv" {
		s.Variables = append(s.Variables, args...)
	}
	if !isOrdinary(name) {
		s.program(name, dir, home)
	}
	switch base := filepath.Base(name); {
	case slices.Contains(wrappers, base):
		s.call(afterOptions(args), dir, home)
	case len(args) > 1 && slices.Contains(subcommandRunners, base+" "+args[0]):
		s.argument(afterOptions(args[1:]), base, dir, home)
		s.call(afterOptions(args[1:]), dir, home)
	case base == "awk" || base == "sed" || base == "make":
		if i := slices.Index(args, "-f"); i >= 0 {
			s.argument(args[i+1:], base, dir, home)
		}
	case RunsScripts(name) || slices.Contains(otherInterpreters, base):
		s.argument(args, base, dir, home)
	}
}

// argument scans the script that an interpreter is given: inline, or as the first argument that is a file.
func (s *scanner) argument(args []string, interpreter, dir, home string) {
	shell := interpreterOf(interpreter).shell || interpreter == "." || interpreter == "source"
	for i, arg := range args {
		switch {
		case arg == "-" || arg == "-m":
			return
		case isInlineFlag(arg) && i+1 < len(args) && (!shell || strings.HasSuffix(arg, "c")):
			if shell {
				s.script(strings.ReplaceAll(args[i+1], unknown, "x"), dir, home)
			} else {
				s.foreign(args[i+1])
			}
			return
		case !strings.HasPrefix(arg, "-") && s.file(Program{Path: s.locate(arg, dir, home)}, shell, dir):
			return
		}
	}
}

func (s *scanner) program(word, dir, home string) {
	program := Program{Path: s.locate(word, dir, home)}
	if !strings.Contains(word, "/") {
		program = Program{Word: word, Path: lookPath(word, dir, s.env)}
	}
	if !s.file(program, false, dir) {
		s.Opaque = true
	}
}

// file adds a program if it exists, and scans it if it is a script of the project. shell says that a shell reads it, whatever its first line.
func (s *scanner) file(program Program, shell bool, dir string) (exists bool) {
	info, err := os.Stat(program.Path)
	if err != nil || !info.Mode().IsRegular() {
		return false
	}
	program.Path = filepath.Clean(program.Path)
	if slices.Contains(s.Programs, program) {
		return true
	}
	s.Programs = append(s.Programs, program)
	var text []byte
	if (shell || strings.HasPrefix(program.Path, s.root)) && info.Size() <= maxScriptBytes && len(s.Programs) <= maxScripts {
		text, _ = os.ReadFile(program.Path) // whoever hashes it reports a failure
	}
	firstLine, _, _ := strings.Cut(string(text), "\n")
	switch interpreter, hasShebang := strings.CutPrefix(firstLine, "#!"); {
	case text == nil || bytes.IndexByte(text, 0) >= 0:
		s.Opaque = true
	case shell, !hasShebang && (filepath.Ext(program.Path) == "" || filepath.Ext(program.Path) == ".sh"):
		s.script(string(text), dir, filepath.Dir(program.Path))
	case hasShebang:
		s.command(plan.Command{Script: string(text)}, interpreter, dir, filepath.Dir(program.Path))
	default:
		s.foreign(string(text))
	}
	return true
}

// foreign scans a script that is not for a shell.
func (s *scanner) foreign(script string) {
	s.Opaque = true
	for _, match := range foreignVariable().FindAllStringSubmatch(script, -1) {
		s.Variables = append(s.Variables, match[1])
	}
}

func identifiers(text string) []string {
	words := strings.FieldsFunc(text, func(r rune) bool { return r != '_' && !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	return slices.DeleteFunc(words, func(word string) bool { return !environ.IsName(word) })
}
