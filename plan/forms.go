package plan

import (
	"fmt"
	"reflect"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"example.com/dagrun/internal/refs"
)

// special reads the types that have a short form, or a form of their own.
func (d *decoder) special(target any, name string) bool {
	kind := d.dec.PeekKind()
	switch target := target.(type) {
	case *[]string:
		*target = d.texts(name)
	case *Task:
		d.readTask(target)
	case *Plan:
		target.at = place{d.src, d.next()}
		if kind != '{' {
			d.mismatch(name, `a mapping with "tasks"`)
		}
		return kind != '{'
	case *Command:
		if kind == '[' {
			target.Argv = d.texts(name)
		} else {
			target.Script = d.text(name)
		}
	case *int:
		parseScalar(d, target, name, parseInt)
	case *bool:
		parseScalar(d, target, name, parseBool)
	case *Duration:
		parseScalar(d, target, name, ParseDuration)
	case *jsontext.Value:
		*target = d.raw().Clone()
	case *Args:
		*target = Args{}
		d.entries(name, func(key string) { (*target)[key] = d.anything() })
	case *Matrix:
		d.readMatrix(target)
	case *Check:
		if kind == '{' {
			d.readCheck(target)
		} else {
			target.Run = d.text(name)
		}
	default:
		return kind != '{' && d.shortForm(target, name)
	}
	return true
}

func (d *decoder) shortForm(target any, name string) bool {
	switch target := target.(type) {
	case *Retry:
		parseScalar(d, &target.Attempts, name, parseInt)
	case *Param:
		target.Default = new(d.text(name))
	default:
		return false
	}
	return true
}

func (d *decoder) readTask(t *Task) {
	d.tasks++
	if d.tasks > MaxTasks {
		d.stop(d.tooMuch("the plan has more than %d tasks", MaxTasks))
	}
	outer, known := d.task, len(d.problems)
	d.task = t
	if d.src != nil {
		t.at = place{d.src, d.next()}
	}
	d.object(reflect.ValueOf(t).Elem(), "a task")
	d.task = outer
	if t.ID == "" {
		d.nameless++
		if d.nameless > MaxDiagnostics {
			d.stop(d.tooMuch(`more than %d tasks have no "id"`, MaxDiagnostics))
		}
	}
	for i := known; i < len(d.problems); i++ {
		if d.problems[i].Task == "" {
			d.problems[i].Task = t.ID
		}
	}
}

func (d *decoder) readMatrix(m *Matrix) {
	d.entries("matrix", func(key string) {
		if key == "exclude" {
			d.value(reflect.ValueOf(&m.Exclude).Elem(), key)
			return
		}
		isList := d.dec.PeekKind() == '['
		axis := Axis{Name: key, Values: d.texts("matrix." + key)}
		if !isList && refs.Has(axis.Values[0]) {
			axis.From, axis.Values = axis.Values[0], nil
		}
		m.Axes = append(m.Axes, axis)
	})
}

func (d *decoder) anything() any {
	switch d.dec.PeekKind() {
	case '{':
		object := map[string]any{}
		d.entries("args", func(key string) { object[key] = d.anything() })
		return object
	case '[':
		list := []any{}
		for d.open(); d.more(); {
			list = append(list, d.anything())
		}
		return list
	case '"':
		return d.text("args")
	case 't', 'f':
		return d.raw().Kind() == 't'
	case '0':
		return parseNumber(d.text("args"))
	}
	d.raw()
	return nil
}

func parseScalar[T any](d *decoder, target *T, name string, parse func(string) (T, error)) {
	at, known := d.next(), len(d.problems)
	value, err := parse(d.text(name))
	if err != nil && len(d.problems) == known {
		d.invalid(at, "%s: %v", name, err)
	}
	*target = value
}

func parseInt(text string) (int, error) {
	number, err := strconv.ParseInt(strings.TrimSuffix(text, ".0"), 10, 32)
	if err != nil {
		return 0, fmt.Errorf("%q is not a whole number", text)
	}
	return int(number), nil
}

func parseBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	}
	return false, fmt.Errorf("%q is neither true nor false", text)
}
