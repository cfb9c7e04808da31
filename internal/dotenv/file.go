package dotenv

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/joho/godotenv"

	"example.com/dagrun/internal/textfile"
)

// entry is one variable of a file, before its escapes and its "$NAME" are read.
type entry struct {
	text string
	// quote is the one around it, or "".
	quote string
	file  string
	line  int
}

// godotenv would expand an unset or inherited "$NAME" to nothing, and drops some backslashes, so it is shown neither character.
const hiddenDollar, hiddenBackslash, hiddenQuote = "\x00d", "\x00b", "\x00q"

var definition = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^\s*(?:export\s+)?([^\s=:#]+)\s*[=:](\s*)(["'#]?)`)
})

// readFile returns the variables of a file, which messages call name. One that is not there has none.
// No error quotes the file, whose secrets are not known yet.
func readFile(path, name string) (entries map[string]entry, err error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("cannot read the dotenv file: %w", err)
	}
	text, err := textfile.Decode(data)
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", name, err)
	}
	text = strings.ReplaceAll(text, "\r", "\n") + "\n"
	if at := strings.IndexAny(text, "\x00\uFFFD"); at >= 0 { // which also finds a byte that is not UTF-8
		return nil, fmt.Errorf("%s:%d: this is not UTF-8 text; save the file as UTF-8", name, lineAt(text, at))
	}
	text = strings.NewReplacer(
		`\\`, hiddenBackslash+hiddenBackslash, `\"`, hiddenBackslash+hiddenQuote, `\`, hiddenBackslash, "$", hiddenDollar,
	).Replace(text)
	values, err := godotenv.Unmarshal(text)
	if err != nil {
		return nil, explain(err, text, name)
	}
	show := strings.NewReplacer(hiddenDollar, "$", hiddenBackslash, `\`, hiddenQuote, `"`)
	places := locate(text, name)
	entries = make(map[string]entry, len(values))
	for key, value := range values {
		e, found := places[key]
		switch {
		case !found:
			return nil, malformed(name, lineAt(text, strings.Index(text, key)))
		case strings.HasPrefix(key, "DAGRUN_"):
			return nil, fmt.Errorf("%s:%d: %s is a setting of dagrun itself, which no dotenv file can give; export it", name, e.line, key)
		case e.quote == "#":
			e.quote, value = "", ""
		case e.quote == "": // godotenv cuts at the last "#"
			value, _, _ = strings.Cut(value, " #")
			value, _, _ = strings.Cut(value, "\t#")
			value = strings.TrimSpace(value)
		}
		e.text = show.Replace(value)
		entries[key] = e
	}
	return entries, nil
}

// locate finds each variable's line and quote, which godotenv does not tell. The quote is "#" for a comment in place of a value.
func locate(text, name string) map[string]entry {
	places, number, open := map[string]entry{}, 0, ""
	for line := range strings.Lines(text) {
		number++
		if open != "" { // a value goes on from an earlier line
			if strings.Contains(line, open) {
				open = ""
			}
		} else if match := definition().FindStringSubmatch(line); match != nil {
			if match[3] != "#" && !strings.Contains(line[len(match[0]):], match[3]) {
				open = match[3]
			}
			if match[3] == "#" && match[2] == "" { // as in COLOUR=#fff
				match[3] = ""
			}
			places[match[1]] = entry{quote: match[3], file: name, line: number}
		}
	}
	return places
}

// explain words an error of godotenv, which quotes the text where it stopped.
func explain(err error, text, name string) error {
	if rest, open := strings.CutPrefix(err.Error(), "unterminated quoted value "); open {
		return fmt.Errorf("%s:%d: a quote is not closed", name, lineAt(text, strings.LastIndex(text, rest)))
	}
	_, quoted, _ := strings.Cut(err.Error(), " near ")
	rest, _ := strconv.Unquote(quoted)
	return malformed(name, lineAt(text, len(text)-len(rest)))
}

func lineAt(text string, offset int) int { return 1 + strings.Count(text[:max(offset, 0)], "\n") }

func malformed(name string, line int) error {
	return fmt.Errorf(`%s:%d: write NAME=value, with letters, digits and "_" in the name, or start a comment with #`, name, line)
}
