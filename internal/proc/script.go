package proc

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.com/dagrun/internal/shebang"
)

const (
	defaultShell = "bash"
	// maxInlineScript is under Linux's limit of 128 KiB on one argument.
	maxInlineScript = 120 << 10
)

// interpreter says how to hand a script to a program.
type interpreter struct {
	strict []string // flags that make it stop at an error, used when the plan gives none
	inline string   // the flag that takes a script; without one the script goes in a file
	shell  bool     // the word after the script is $0
	dashes bool     // "--" must part the script from its arguments
	suffix string   // that a script's file must have
}

func interpreterOf(program string) interpreter {
	switch strings.TrimRight(strings.TrimSuffix(filepath.Base(program), ".exe"), "0123456789.") {
	case "bash":
		return interpreter{strict: []string{"-e", "-o", "pipefail"}, inline: "-c", shell: true}
	case "sh", "dash", "ash", "ksh", "zsh":
		return interpreter{strict: []string{"-e"}, inline: "-c", shell: true}
	case "python", "pypy":
		return interpreter{inline: "-c"}
	case "node", "perl", "ruby":
		return interpreter{inline: "-e", dashes: true}
	case "pwsh", "powershell":
		return interpreter{suffix: ".ps1"}
	}
	return interpreter{}
}

// interpreterWords returns the program that runs a script, and its flags: those of its own "#!" line, or else shell, or else bash.
func interpreterWords(script, shell string) (words []string, ownLine bool) {
	if words = shebang.Words(script); len(words) > 0 {
		return words, true
	}
	return strings.Fields(cmp.Or(strings.TrimSpace(shell), defaultShell)), false
}

// scriptArgv returns the argv that has an interpreter run the script, and the temporary file that it names, if any.
func (c *Command) scriptArgv() (argv []string, file string, err error) {
	argv, ownLine := interpreterWords(c.Run.Script, c.Shell)
	how := interpreterOf(argv[0])
	switch {
	case ownLine: // a "#!" line says which shell, and not that errors may pass
		if i := slices.IndexFunc(argv, func(word string) bool { return interpreterOf(word).shell }); i >= 0 {
			argv = append(argv, interpreterOf(argv[i]).strict...)
		}
	case len(argv) == 1:
		argv = append(argv, how.strict...)
	case argv[len(argv)-1] == how.inline:
		argv = argv[:len(argv)-1]
	}
	switch script := c.Run.Script; {
	case how.inline == "" || len(script) > maxInlineScript:
		if file, err = writeScript(script, how.suffix); err != nil {
			return nil, "", fmt.Errorf("cannot save the script for %s: %w; set TMPDIR to a folder with room", argv[0], err)
		}
		argv = append(argv, file)
	case how.shell:
		argv = append(argv, how.inline, "--", script, argv[0])
	case how.dashes:
		argv = append(argv, how.inline, script, "--")
	default:
		argv = append(argv, how.inline, script)
	}
	return slices.Concat(argv, c.Args), file, nil
}

func writeScript(script, suffix string) (string, error) {
	file, err := os.CreateTemp("", "dagrun-script-*"+suffix)
	if err != nil {
		return "", err
	}
	_, err = file.WriteString(script)
	if err = errors.Join(err, file.Close()); err != nil {
		os.Remove(file.Name())
		return "", err
	}
	return filepath.Abs(file.Name())
}
