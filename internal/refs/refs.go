// Package refs parses and fills in references such as "${{ tasks.build.output }}".
package refs

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const refOpen, refClose = "${{", "}}"

// Ref is one "${{ ROOT.NAME.PATH }}" in a text. For a task, Path starts with "output" or "status".
// A quoted string, as in "${{ '${{' }}", stands for itself: Root is empty and Name is the string.
type Ref struct {
	Root, Name string
	Path       []string
	// Start and End are its offsets in the text.
	Start, End int
	// Problem says what is wrong with it.
	Problem string
}

// Has reports whether text holds a reference.
func Has(text string) bool { return strings.Contains(text, refOpen) }

// In returns the references in text.
func In(text string) []Ref {
	var refs []Ref
	for from := 0; ; {
		start := strings.Index(text[from:], refOpen)
		if start < 0 {
			return refs
		}
		ref := parseRef(text, from+start)
		refs = append(refs, ref)
		from = ref.End
	}
}

func parseRef(text string, start int) Ref {
	rest := strings.TrimLeft(text[start+len(refOpen):], " \t")
	root, rest := cutName(rest)
	steps, rest, ok := cutSteps(root, rest)
	rest, closed := strings.CutPrefix(strings.TrimLeft(rest, " \t"), refClose)
	ref := Ref{Root: root, Start: start, End: len(text) - len(rest)}
	if !ok || !closed || len(steps) == 0 {
		ref.End = start + len(refOpen)
		ref.Problem = `write it as ${{ tasks.ID.output }}, ${{ tasks['ID'].output }} or ${{ params.NAME }}; for the text "${{" itself, write ${{ '${{' }}`
		return ref
	}
	ref.Name, ref.Path = steps[0], steps[1:]
	switch root {
	case "", "params", "matrix", "args":
	case "tasks":
		if len(ref.Path) == 0 || ref.Path[0] != "output" && !slices.Equal(ref.Path, []string{"status"}) {
			ref.Problem = "a task has .output and .status; write an id with dots or brackets as tasks['a.b'].output"
		}
	case "env":
		if len(ref.Path) > 0 {
			ref.Problem = "a variable has no fields; write ${{ env.NAME }}"
		}
	case "secrets":
		ref.Problem = fmt.Sprintf(`list %s under "secrets", and read it as ${{ env.%[1]s }}, or in a script as $%[1]s`, ref.Name)
	default:
		ref.Problem = "a reference starts with tasks, params, matrix, env or args"
	}
	return ref
}

func cutSteps(root, text string) (steps []string, rest string, ok bool) {
	if root == "" {
		literal, rest, ok := cutQuoted(text)
		return []string{literal}, rest, ok
	}
	for rest = text; strings.HasPrefix(rest, ".") || strings.HasPrefix(rest, "["); {
		step, after := cutName(rest[1:])
		ok = step != ""
		if rest[0] == '[' {
			if !ok {
				step, after, ok = cutQuoted(after)
			} else if _, err := strconv.Atoi(step); err != nil {
				ok = false
			}
			var closed bool
			after, closed = strings.CutPrefix(after, "]")
			ok = ok && closed
		}
		if !ok {
			return nil, rest, false
		}
		steps, rest = append(steps, step), after
	}
	return steps, rest, true
}

func cutName(text string) (name, rest string) {
	end := strings.IndexFunc(text, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !unicode.IsMark(r) && !strings.ContainsRune("_-/:@", r)
	})
	if end < 0 {
		end = len(text)
	}
	return text[:end], text[end:]
}

func cutQuoted(text string) (content, rest string, ok bool) {
	if after, single := strings.CutPrefix(text, "'"); single {
		return strings.Cut(after, "'")
	}
	quoted, err := strconv.QuotedPrefix(text)
	if err != nil {
		return "", text, false
	}
	content, err = strconv.Unquote(quoted)
	return content, text[len(quoted):], err == nil
}

// String writes the reference as a plan would.
func (r Ref) String() string {
	if r.Root == "" {
		return refOpen + " " + strconv.Quote(r.Name) + " " + refClose
	}
	text := refOpen + " " + r.Root
	for _, step := range slices.Concat([]string{r.Name}, r.Path) {
		if name, rest := cutName(step); name != "" && rest == "" {
			text += "." + step
		} else {
			text += "[" + strconv.Quote(step) + "]"
		}
	}
	return text + " " + refClose
}

// Values gives the whole text of what a reference names: a parameter, a task's output, its status.
type Values func(Ref) (string, error)

// Fill replaces each reference in text once. What it puts in is never scanned.
func Fill(text string, values Values) (string, error) {
	var failure error
	filled := Replace(text, func(ref Ref, written string) string {
		value, err := ref.value(values)
		if err != nil && failure == nil {
			failure = fmt.Errorf("%s: %w", written, err)
		}
		return value
	})
	return filled, failure
}

// Replace returns text with each reference replaced by what replace returns for it.
func Replace(text string, replace func(ref Ref, written string) string) string {
	if !Has(text) {
		return text
	}
	var out strings.Builder
	from := 0
	for _, ref := range In(text) {
		out.WriteString(text[from:ref.Start])
		out.WriteString(replace(ref, text[ref.Start:ref.End]))
		from = ref.End
	}
	return out.String() + text[from:]
}

func (r Ref) value(values Values) (string, error) {
	if r.Problem != "" {
		return "", errors.New(r.Problem)
	}
	if r.Root == "" {
		return r.Name, nil
	}
	text, err := values(r)
	fields := r.Path
	if r.Root == "tasks" {
		fields = fields[1:]
	}
	for i := 0; i < len(fields) && err == nil; i++ {
		text, err = JSONField(text, fields[i])
	}
	return text, err
}

// JSONField returns one field or item of a JSON text: a string's content, or else its JSON.
func JSONField(text, name string) (string, error) {
	var field jsontext.Value
	var object map[string]jsontext.Value
	var list []jsontext.Value
	switch data := []byte(text); {
	case json.Unmarshal(data, &object) == nil:
		if field = object[name]; field == nil {
			keys := slices.Sorted(maps.Keys(object))
			return "", fmt.Errorf("it has no field %q, only %.200s", name, "["+strings.Join(keys, ", ")+"]")
		}
	case json.Unmarshal(data, &list) == nil:
		index, err := strconv.Atoi(name)
		if err != nil || index < 0 || index >= len(list) {
			return "", fmt.Errorf("it is a list of %d, with no item %q", len(list), name)
		}
		field = list[index]
	default:
		return "", fmt.Errorf("it is not a JSON object or list, so it has no field %q", name)
	}
	if field.Kind() == 'n' {
		return "", fmt.Errorf("its field %q is null", name)
	}
	return ScalarText(field), nil
}

// ScalarText is a string's content, or a number or boolean as it was typed.
func ScalarText(raw jsontext.Value) string {
	switch raw.Kind() {
	case '"':
		text, _ := jsontext.AppendUnquote(nil, raw) // the decoder has checked it
		return string(text)
	case 'n':
		return ""
	}
	return string(raw)
}

// IsOutput reports whether the reference reads the output of a task.
func (r Ref) IsOutput() bool { return r.Root == "tasks" && r.Problem == "" && r.Path[0] == "output" }

// FillExcept is Fill for a text that is to be filled in again later. A reference stays if skip accepts it or it has no value.
func FillExcept(text string, values Values, skip func(Ref) bool) string {
	var out, literal strings.Builder
	from := 0
	for _, ref := range In(text) {
		literal.WriteString(text[from:ref.Start])
		from = ref.End
		if value, err := ref.value(values); err == nil && !skip(ref) {
			literal.WriteString(value)
			continue
		}
		out.WriteString(Escape(literal.String()) + text[ref.Start:ref.End])
		literal.Reset()
	}
	return out.String() + Escape(literal.String()+text[from:])
}

// Escape returns a text that Fill turns into value, and that JSON can hold.
func Escape(value string) string {
	if !utf8.ValidString(value) {
		return Ref{Name: value}.String()
	}
	return strings.ReplaceAll(value, refOpen, Ref{Name: refOpen}.String())
}
