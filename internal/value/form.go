// Package value stores Go values as JSON, exactly. encoding/json would drop unexported fields, turn an empty slice
// that is tagged omitempty into nil, forget a time's zone, and leave a field that the text lacks at zero.
package value

import (
	"cmp"
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"
)

// Form is how the values of one type are written and read.
type Form struct {
	typ reflect.Type
	// key and elem are those of a map, list or pointer, and fields those of a struct.
	key, elem *Form
	fields    []field
	// methods is set for a type that only its own code can store.
	methods *methods
}

type field struct {
	name  string
	index int
	form  *Form
	// optional says that a stored value may lack it.
	optional bool
}

var (
	forms    sync.Map
	timeType = reflect.TypeFor[time.Time]()
)

// FormOf returns the form of a type, or says which part of it cannot be stored.
func FormOf(t reflect.Type) (*Form, error) {
	if known, ok := forms.Load(t); ok {
		return known.(*Form), nil
	}
	form, err := (&builder{forms: map[reflect.Type]*Form{}}).form(t)
	if err != nil {
		return nil, fmt.Errorf("a %s cannot be stored: %w", t, err)
	}
	forms.Store(t, form)
	return form, nil
}

// builder holds the forms that have been begun, since a type may contain itself.
type builder struct {
	forms map[reflect.Type]*Form
	order []reflect.Type
}

func (b *builder) form(t reflect.Type) (*Form, error) {
	if begun := b.forms[t]; begun != nil {
		return begun, nil
	}
	f, before := &Form{typ: t}, len(b.order)
	b.forms[t], b.order = f, append(b.order, t)
	err := b.describe(f)
	if err == nil {
		return f, nil
	}
	for _, part := range b.order[before:] { // each may rest on this type
		delete(b.forms, part)
	}
	if f.methods = methodsOf(t); f.methods == nil {
		return nil, err
	}
	b.forms[t] = f
	return f, nil
}

func (b *builder) describe(f *Form) (err error) {
	switch t := f.typ; t.Kind() {
	case reflect.Interface:
		return fmt.Errorf("%s is an interface, so nobody could tell which type to read back; use a concrete type, or json.RawMessage", t)
	case reflect.Chan, reflect.Func, reflect.UnsafePointer, reflect.Uintptr:
		return fmt.Errorf("%s means nothing in another process; return a name or an address for it", t)
	case reflect.Map:
		if f.key, err = b.form(t.Key()); err != nil {
			return err
		}
		fallthrough
	case reflect.Slice, reflect.Array, reflect.Pointer:
		f.elem, err = b.form(t.Elem())
	case reflect.Struct:
		if t != timeType {
			f.fields, err = b.fields(t)
		}
	}
	return err
}

func (b *builder) fields(t reflect.Type) (fields []field, err error) {
	for i := range t.NumField() {
		declared := t.Field(i)
		tag := declared.Tag.Get("json")
		name, flags, _ := strings.Cut(tag, ",")
		f := field{name: cmp.Or(name, declared.Name), index: i}
		f.optional = slices.ContainsFunc(strings.Split(flags, ","), func(flag string) bool { return flag == "omitempty" || flag == "omitzero" })
		unexported := fmt.Errorf("field %s is unexported; export it, or give %s MarshalText and UnmarshalText", declared.Name, t)
		switch {
		case declared.Name == "_":
			continue
		case !declared.IsExported() && (!declared.Anonymous || declared.Type.Kind() != reflect.Struct):
			return nil, unexported
		case tag == "-":
			return nil, fmt.Errorf(`field %s is tagged json:"-", and would be lost; remove the field or its tag`, declared.Name)
		case slices.ContainsFunc(fields, func(other field) bool { return other.name == f.name }):
			return nil, fmt.Errorf("two fields are named %q; rename one", f.name)
		}
		if f.form, err = b.form(declared.Type); err != nil {
			return nil, fmt.Errorf("field %s: %w", declared.Name, err)
		}
		if !declared.IsExported() && (f.form.methods != nil || declared.Type == timeType) {
			return nil, unexported
		}
		fields = append(fields, f)
	}
	return fields, nil
}

// methods are a pair by which a type stores itself. Both take a pointer to the value.
type methods struct {
	both      reflect.Type
	marshal   func(any) ([]byte, error)
	unmarshal func(any, []byte) error
}

func pairOf[Both any](marshal func(Both) ([]byte, error), unmarshal func(Both, []byte) error) *methods {
	return &methods{
		both:      reflect.TypeFor[Both](),
		marshal:   func(v any) ([]byte, error) { return marshal(v.(Both)) },
		unmarshal: func(v any, data []byte) error { return unmarshal(v.(Both), data) },
	}
}

type (
	textual interface {
		encoding.TextMarshaler
		encoding.TextUnmarshaler
	}
	jsonable interface {
		json.Marshaler
		json.Unmarshaler
	}
	binary interface {
		encoding.BinaryMarshaler
		encoding.BinaryUnmarshaler
	}
)

var pairs = []*methods{
	pairOf(textual.MarshalText, textual.UnmarshalText),
	pairOf(jsonable.MarshalJSON, jsonable.UnmarshalJSON),
	pairOf(binary.MarshalBinary, binary.UnmarshalBinary),
}

func methodsOf(t reflect.Type) *methods {
	for _, pair := range pairs {
		if reflect.PointerTo(t).Implements(pair.both) && !mayInherit(t, pair.both) {
			return pair
		}
	}
	return nil
}

// mayInherit reports whether a struct may have methods from a field that it embeds. Those would store only that field.
func mayInherit(t, methods reflect.Type) bool {
	if t.Kind() != reflect.Struct {
		return false
	}
	for f := range t.Fields() {
		if f.Anonymous && (f.Type.Implements(methods) || reflect.PointerTo(f.Type).Implements(methods)) {
			return true
		}
	}
	return false
}

// isBytes reports whether a list is written as base64.
func (f *Form) isBytes() bool {
	return f.typ.Kind() == reflect.Slice && f.elem.typ.Kind() == reflect.Uint8
}

// wrapsElem reports whether a pointer's target is put in a list, so that a pointer to nil differs from nil.
func (f *Form) wrapsElem() bool {
	kind := f.elem.typ.Kind()
	return kind == reflect.Pointer || kind == reflect.Slice || kind == reflect.Map
}

// IsText reports whether the values are strings, which can be stored as they are.
func (f *Form) IsText() bool { return f.typ.Kind() == reflect.String }

// IsEmpty reports whether the type has only one value.
func (f *Form) IsEmpty() bool { return f.typ.Size() == 0 }
