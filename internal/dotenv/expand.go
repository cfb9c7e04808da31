package dotenv

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"sync"

	"example.com/dagrun/internal/environ"
	"example.com/dagrun/internal/maputil"
)

// special matches an escape, "$NAME", "${NAME}", "${NAME:-default}", and any other "${".
var special = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\\[\\"nrt$]|\$([A-Za-z_]\w*)|\$\{([A-Za-z_]\w*)(?:(:?-)([^{}]*))?\}|\$\{`)
})

// expansion works out the values of the variables of some files. The caller's win over them, and they win over shared.
type expansion struct {
	caller  []string
	entries map[string]entry
	shared  map[string]string

	values map[string]string
	open   map[string]bool
	err    error
}

// all returns the value that each of the files' variables has in the end.
func (x *expansion) all() (map[string]string, error) {
	x.values, x.open = make(map[string]string, len(x.entries)), map[string]bool{}
	for _, name := range maputil.SortedKeys(x.entries) {
		x.values[name], _ = x.lookup(name)
	}
	return x.values, x.err
}

func (x *expansion) lookup(name string) (value string, set bool) {
	if value, set = environ.Lookup(x.caller, name); set {
		return value, true
	}
	if value, set = x.values[name]; set {
		return value, true
	}
	e, defined := x.entries[name]
	if !defined || x.open[name] {
		value, set = x.shared[name]
		return value, set
	}
	x.open[name] = true
	x.values[name] = x.expand(name, e)
	return x.values[name], true
}

func (x *expansion) expand(name string, e entry) string {
	if e.quote == "'" {
		return e.text
	}
	return special().ReplaceAllStringFunc(e.text, func(written string) string {
		switch {
		case written == `\$`:
			return "$"
		case written[0] == '\\' && e.quote == "":
			return written
		case written[0] == '\\':
			return string("\\\"\n\r\t"[strings.IndexByte(`\"nrt`, written[1])])
		}
		match := special().FindStringSubmatch(written)
		value, set := x.lookup(match[1] + match[2])
		switch operator := match[3]; {
		case operator == "-" && !set, operator == ":-" && value == "":
			e.text = match[4]
			return x.expand(name, e)
		case !set: // it is not named, since it may be a piece of a password
			x.err = cmp.Or(x.err, fmt.Errorf(`%s:%d: the "$" in %s names no variable that is set; `+
				`set it, write ${NAME:-default}, or put the value in single quotes to keep the "$"`, e.file, e.line, name))
		}
		return value
	})
}
