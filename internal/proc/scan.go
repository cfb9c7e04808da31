package proc

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"example.com/dagrun/internal/environ"
	"example.com/dagrun/internal/paths"
	"example.com/dagrun/internal/record"
	"example.com/dagrun/internal/shebang"
	"example.com/dagrun/plan"
)

// Uses is what a command's text, and that of the script files which it names, says that it depends on.
type Uses struct {
	// Programs are the scripts and programs that exist, less the shell's ordinary utilities.
	Programs []Program
	// Recipes are the files that hold the commands of a task runner which it calls, such as a Makefile.
	Recipes []Program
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
	maxDepth       = 4
)

// Scan returns what a command uses. It runs nothing. root is the plan's folder.
func Scan(c *Command, root string) Uses {
	if call := plan.CallIn(c.Run.Script); call != nil && call.OutputAs != "" {
		return Uses{Variables: []string{record.OutputVariable}}
	} else if call != nil {
		return Uses{}
	}
	s := scanner{env: c.Env, root: root}
	shell := c.Shell
	if words := shebang.Words(c.Run.Script); len(words) > 0 {
		shell = strings.Join(words, " ")
	}
	s.command(c.Run, shell, c.Dir, c.Dir)
	slices.Sort(s.Variables)
	s.Variables = slices.Compact(s.Variables)
	return s.Uses
}

type scanner struct {
	Uses
	env  []string
	root string
	// depth counts the inline scripts that are open. A variable can make one hold itself.
	depth int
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
	if !strings.ContainsAny(script, "$`'\"\\;&|(){}[<>=#!\n") { // one command of plain words, which is most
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
	w := walker{scanner: s, text: script, home: home, dirs: []string{dir}, assigned: map[string]string{}}
	syntax.Walk(file, w.visit)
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
	s.recipes(filepath.Base(name), args, dir, home)
	switch base := filepath.Base(name); {
	case base == "flock" && len(afterOptions(args)) > 0:
		s.wrapped(afterOptions(args)[1:], dir, home)
	case slices.Contains(wrappers, base):
		s.wrapped(args, dir, home)
	case base == "find":
		for i, arg := range args {
			if arg == "-exec" || arg == "-execdir" {
				s.call(args[i+1:], dir, home)
			}
		}
	case (base == "eval" || base == "trap") && len(args) > 0:
		if base == "trap" {
			args = args[:1]
		}
		s.inline(strings.Join(args, " "), dir, home)
	case base == "jq":
		s.readIn(strings.Join(args, " "))
	case len(args) > 1 && slices.Contains(subcommandRunners, base+" "+args[0]):
		s.argument(afterOptions(args[1:]), base, dir, home)
		s.call(afterOptions(args[1:]), dir, home)
	case base == "awk" || base == "sed" || base == "make":
		s.readIn(strings.Join(args, " "))
		if i := slices.Index(args, "-f"); i >= 0 {
			s.argument(args[i+1:], base, dir, home)
		}
	case RunsScripts(name) || slices.Contains(otherInterpreters, base):
		s.argument(args, base, dir, home)
	}
}

// wrapped scans the command that follows a wrapper's options. A word that names no program is taken for the value of an option.
func (s *scanner) wrapped(args []string, dir, home string) {
	for args = afterOptions(args); len(args) > 0; args = afterOptions(args[1:]) {
		if info, err := os.Stat(lookPath(args[0], dir, s.env)); err == nil && !info.IsDir() || isOrdinary(args[0]) || strings.Contains(args[0], "/") {
			s.call(args, dir, home)
			return
		}
		s.Opaque = true
	}
}

// inline scans a script that is an argument of a command.
func (s *scanner) inline(script, dir, home string) {
	if s.depth++; s.depth <= maxDepth {
		s.script(strings.ReplaceAll(script, unknown, "x"), dir, home)
	}
	s.depth--
}

// argument scans the script that an interpreter is given: inline, or as the first argument that is a file.
func (s *scanner) argument(args []string, interpreter, dir, home string) {
	shell := interpreterOf(interpreter).shell || interpreter == "." || interpreter == "source"
	for i, arg := range args {
		switch {
		case arg == "-m" && i+1 < len(args) && !shell:
			module := filepath.Join(dir, strings.ReplaceAll(args[i+1], ".", "/"))
			_ = s.file(Program{Path: module + ".py"}, false, dir) || s.file(Program{Path: module + "/__main__.py"}, false, dir)
			return
		case arg == "-":
			return
		case isInlineFlag(arg) && i+1 < len(args) && (!shell || strings.HasSuffix(arg, "c")):
			if shell {
				s.inline(args[i+1], dir, home)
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
	if (shell || s.isOwn(program)) && info.Size() <= maxScriptBytes && len(s.Programs) <= maxScripts {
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

// isOwn reports whether a program is likely to be the project's: it is below the root, or is named by a path outside the system's folders.
func (s *scanner) isOwn(program Program) bool {
	holds := func(folder string) bool { return paths.Within(folder, program.Path) }
	return holds(s.root) || program.Word == "" && !slices.ContainsFunc([]string{"/usr", "/bin", "/sbin", "/nix"}, holds)
}

// foreign scans a script that is not for a shell.
func (s *scanner) foreign(script string) {
	s.Opaque = true
	s.readIn(script)
}

// readIn adds the variables that a text in some other language names outright.
func (s *scanner) readIn(script string) {
	for _, match := range foreignVariable().FindAllStringSubmatch(script, -1) {
		s.Variables = append(s.Variables, match[1])
	}
}
