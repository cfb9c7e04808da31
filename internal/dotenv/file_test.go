package dotenv

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/dagrun/internal/must"
	"example.com/dagrun/internal/secret"
	"example.com/dagrun/plan"
)

func load(t *testing.T, text string) (*Loader, error) {
	dir := t.TempDir()
	must.Pass(t, os.WriteFile(filepath.Join(dir, ".env"), []byte(text), 0o600))
	loader, problems := Open(&plan.Plan{Dotenv: []string{".env"}}, nil, dir, []string{"HOME=/home/u"}, new(secret.Masker))
	return loader, problems.Err()
}

func TestValuesAsPeopleWriteThem(t *testing.T) {
	for text, want := range map[string]string{
		"A=one two":                  "one two",
		"export A = one  \n":         "one",
		"\ufeffA=one\r\nB=2\r\n":     "one",
		"# first\rA=one\rB=2":        "one",
		"\xff\xfeA\x00=\x00\xe9\x00": "é",
		"A=1\nA=2":                   "2",
		"A=":                         "",
		"A= # none":                  "",
		"A=#fff":                     "#fff",
		"A=a#b # one # two":          "a#b",
		"A=a\t# one\t# two":          "a",
		"A=http://h/?a=1&b=2":        "http://h/?a=1&b=2",
		`A=C:\new\\dir`:              `C:\new\\dir`,
		`A='$HOME \n \" # x\'`:       `$HOME \n \" # x\`,
		`A="a\tb\n\d" # note`:        "a\tb\n\\d",
		`A="say \"hi\""`:             `say "hi"`,
		`A="C:\\"`:                   `C:\`,
		"A=\"one\ntwo=2\n\"":         "one\ntwo=2\n",
		"A='$one'\nB=\"x\nA=y\"":     "$one",
		"A=$HOME/x":                  "/home/u/x",
		"A=${b}/$HOME\nb=1\nHOME=no": "1//home/u",
		"A=${NONE:-$HOME}${NONE-b}":  "/home/ub",
		`A="\$HOME 5$ $1"`:           "$HOME 5$ $1",
		"B='$HOME'\nA=$B":            "$HOME",
		"A=${A:-own}":                "own",
	} {
		loader, err := load(t, text)
		if got, set := loader.get(nil, "A"); err != nil || !set || got != want {
			t.Errorf("%q gives %q (%v), want %q", text, got, err, want)
		}
	}
}

func TestMistakesNameTheLineAndNoValue(t *testing.T) {
	for text, want := range map[string]string{
		"A=1\nP=\"hidden\nB=2":     ".env:2: a quote is not closed",
		"A=1\n\nhidden\nB=2":       ".env:3: write NAME=value",
		"A=1\nhidden":              ".env:2: write NAME=value",
		"A-B=hidden":               ".env:1: write NAME=value",
		"A=1\nset B=hidden":        ".env:2: write NAME=value",
		"P=pa$hidden":              `.env:1: the "$" in P names no variable`,
		"P=${hidden:?}":            `.env:1: the "$" in P names no variable`,
		"A=$B\nB=$A":               "names no variable",
		"A=1\nP=hidden\xe9":        ".env:2: this is not UTF-8",
		"DAGRUN_STATE_DIR=/hidden": "a setting of dagrun itself",
	} {
		if _, err := load(t, text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hidden") {
			t.Errorf("%q gives %v, want %q", text, err, want)
		}
	}
}
