package plan

import (
	"fmt"
	"reflect"
	"strings"
	"sync"

	"example.com/dagrun/internal/spell"
)

// layout is the keys that a struct takes, read from its tags.
type layout struct {
	byKey map[string]structField
	// public are the keys that a plan file may use, in order.
	public []string
	extra  int
}

type structField struct {
	index    int
	internal bool
	help     string
}

var layouts sync.Map

func layoutOf(t reflect.Type) *layout {
	if known, ok := layouts.Load(t); ok {
		return known.(*layout)
	}
	l := &layout{byKey: map[string]structField{}, extra: -1}
	for i := range t.NumField() {
		field := t.Field(i)
		key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if field.Type == reflect.TypeFor[Extra]() {
			l.extra = i
		}
		if key == "" || key == "-" {
			continue
		}
		internal := field.Tag.Get("plan") == "internal"
		l.byKey[key] = structField{i, internal, field.Tag.Get("help")}
		if !internal {
			l.public = append(l.public, key)
		}
	}
	layouts.Store(t, l)
	return l
}

func (d *decoder) object(v reflect.Value, name string) {
	if d.dec.PeekKind() != '{' {
		d.mismatch(name, "a mapping")
		return
	}
	l := layoutOf(v.Type())
	var firstAt [64]int32
	for d.open(); d.more(); {
		at, key := d.next(), d.text("a key")
		field, known := l.byKey[key]
		switch {
		case known && firstAt[field.index] != 0:
			d.repeated(key, at, d.place(int(firstAt[field.index]-1)))
		case known && (d.src == nil || !field.internal):
			firstAt[field.index] = int32(at) + 1
			d.value(v.Field(field.index), key)
		case l.extra >= 0 && (strings.HasPrefix(key, "x-") || key == "$schema"):
			extra := v.Field(l.extra).Addr().Interface().(*Extra)
			if *extra == nil {
				*extra = Extra{}
			}
			(*extra)[key] = d.raw().Clone()
		default:
			d.fail("unknown_field", at, "unknown field %q%s", key, l.hint(key))
			d.raw()
		}
	}
}

// foreignKeys are what other runners call our fields. The first that the struct has is suggested.
var foreignKeys = map[string][]string{
	"depends_on": {"dependencies"}, "dependson": {"dependencies"}, "depends": {"dependencies"},
	"deps": {"dependencies"}, "needs": {"dependencies"}, "requires": {"dependencies"},
	"cmd": {"run"}, "cmds": {"run"}, "command": {"run"}, "commands": {"run"}, "script": {"run"},
	"steps": {"tasks", "subtasks"}, "jobs": {"tasks"}, "tasks": {"subtasks"},
	"name": {"id", "goal"}, "desc": {"description"}, "description": {"goal"},
	"env_file": {"dotenv"}, "if": {"when"}, "vars": {"params"}, "environment": {"env"}, "arguments": {"args"},
	"cwd": {"dir"}, "working_directory": {"dir"}, "workdir": {"dir"},
	"retries": {"retry"}, "inputs": {"sources"}, "outputs": {"generates"},
	"include": {"plan"}, "defer": {"cleanup"}, "continue_on_error": {"optional"}, "ignore_error": {"optional"},
}

func (l *layout) hint(key string) string {
	for _, ours := range foreignKeys[strings.ReplaceAll(strings.ToLower(key), "-", "_")] {
		if _, ok := l.byKey[ours]; ok {
			return fmt.Sprintf("; dagrun calls it %q", ours)
		}
	}
	if suggestion := spell.Suggest(key, l.public); suggestion != "" {
		return suggestion
	}
	return `; "dagrun schema" lists the fields, and a key of your own must start with "x-"`
}
