//go:build linux || darwin

package proc

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

func TestDirectStart(t *testing.T) {
	for text, want := range map[string][]string{
		"go build ./...":                    {"go", "build", "./..."},
		"\n  ./x -a=b 'c *' \"d;\"e ''\n":   {"./x", "-a=b", "c *", "d;e", ""},
		"/bin/echo é":                       {"/bin/echo", "é"},
		"echo a":                            nil,
		"'cd' a":                            nil,
		"time x":                            nil,
		"A=b x":                             nil,
		"x ~ ":                              nil,
		"x *.go":                            nil,
		"x {a,b}":                           nil,
		"x $A":                              nil,
		"x > y":                             nil,
		"x '' &":                            nil,
		"x '' > y":                          nil,
		"x '' | y":                          nil,
		"x &":                               nil,
		"! x":                               nil,
		"x\ny":                              nil,
		"x\r\n":                             nil,
		"%1":                                nil,
		"x 'unclosed":                       nil,
		"x " + strings.Repeat("a", 200<<10): nil,
	} {
		if got := literalWords(text); !slices.Equal(got, want) {
			t.Errorf("%.40q: got %q, want %q", text, got, want)
		}
	}
}

func TestEveryBuiltinAndKeywordGoesToBash(t *testing.T) {
	names, err := exec.Command("bash", "-c", "compgen -b -k").Output()
	if err != nil {
		t.Skip("this bash cannot list them:", err)
	}
	for name := range strings.FieldsSeq(string(names)) {
		if literalWords(name) != nil || literalWords(name+" a") != nil {
			t.Errorf("%s would start directly", name)
		}
	}
}

// FuzzDirectStart has bash report the words that it would run. It is restricted, and has no PATH, so it runs none.
func FuzzDirectStart(f *testing.F) {
	for _, seed := range []string{"x a 'b c'", `x "a'b"c ''`, "\nx\ta=b:c !d\n", "x -- @ ^ + % , é", "x 'a\nb'"} {
		f.Add(seed)
	}
	if exec.Command("bash", "-c", "((BASH_VERSINFO >= 4))").Run() != nil {
		f.Skip("needs bash 4")
	}
	const report = `PATH=/nowhere; command_not_found_handle() { printf '%s\0' "$@"; }; set -r; eval -- "$1"`
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, text string) {
		words := literalWords(text)
		if words == nil || strings.Contains(words[0], "/") {
			return
		}
		bash := exec.Command("bash", "-c", report, "bash", text)
		bash.Dir = dir
		if got, err := bash.CombinedOutput(); err != nil || string(got) != strings.Join(words, "\x00")+"\x00" {
			t.Errorf("%q: bash gave %q, %v; a direct start gives %q", text, got, err, words)
		}
	})
}
