package proc

import (
	"path/filepath"
	"regexp"
	"strings"
	"sync"
)

// isOrdinary reports whether a command is a builtin, or a utility that every system has and whose version hardly matters.
func isOrdinary(name string) bool {
	if folder, base := filepath.Split(name); folder == "/bin/" || folder == "/usr/bin/" {
		name = base
	}
	switch name {
	case "awk", "basename", "bash", "cat", "chmod", "chown", "cksum", "cmp", "comm", "cp", "cut", "dash", "date", "dd", "df", "diff",
		"dirname", "du", "env", "expr", "find", "grep", "gunzip", "gzip", "head", "hostname", "id", "install", "ln", "ls", "md5sum",
		"mkdir", "mkfifo", "mktemp", "mv", "nice", "nohup", "od", "paste", "printenv", "readlink", "realpath", "rm", "rmdir", "sed",
		"seq", "sh", "sha256sum", "shasum", "sleep", "sort", "stat", "tail", "tar", "tee", "time", "timeout", "touch", "tr", "uname",
		"uniq", "wc", "which", "whoami", "xargs", "yes":
		return true
	}
	return isBuiltin(name)
}

var (
	wrappers          = []string{"env", "exec", "command", "time", "nohup", "nice", "timeout", "sudo", "xargs", "npx", "stdbuf", "setsid", "ionice", "xvfb-run"}
	subcommandRunners = []string{"go run", "uv run", "poetry run", "pipenv run", "bundle exec", "deno run", "bun run"}
	otherInterpreters = []string{"php", "lua", "Rscript", "tsx", "ts-node", "bun", "java", "pwsh"}
	foreignVariable   = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?:environ(?:\.get)?|[gG]etenv|LookupEnv|\benv|\bENV(?:IRON|\.fetch)?)[.\[({]\s*["']?([A-Z_][A-Z0-9_]*)\b`)
	})
)

// afterOptions skips the flags, assignments and durations that come between a wrapper and its command.
func afterOptions(args []string) []string {
	for len(args) > 0 && (args[0] == "" || strings.ContainsAny(args[0][:1], "-0123456789") || strings.Contains(args[0], "=")) {
		args = args[1:]
	}
	return args
}

// isInlineFlag reports whether an argument is -c or -e, alone or last among a few short flags.
func isInlineFlag(arg string) bool {
	return len(arg) >= 2 && len(arg) <= 5 && arg[0] == '-' && arg[1] != '-' && strings.ContainsAny(arg[len(arg)-1:], "ce")
}
