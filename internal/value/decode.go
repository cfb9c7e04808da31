package value

import (
	"encoding/base64"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// Decode reads what Encode wrote into v, which is zero and can be set. Text that does not fit the type exactly is an error.
func (f *Form) Decode(text string, v reflect.Value) error {
	d := decoder{jsontext.NewDecoder(strings.NewReader(text))}
	err := d.value(f, v)
	if err == nil && strings.TrimSpace(text[d.InputOffset():]) != "" {
		err = errors.New("text follows its end")
	}
	if err == nil {
		return nil
	}
	if at := d.StackPointer(); at != "" {
		err = fmt.Errorf("at %s, %w", at, err)
	}
	return fmt.Errorf("the stored value does not fit the type %s: %w", f.typ, err)
}

type decoder struct{ *jsontext.Decoder }

var kindNames = map[jsontext.Kind]string{
	'n': "nil", 't': "a bool", 'f': "a bool", '"': "a string", '0': "a number", '{': "a struct or a map", '[': "a list",
}

// token reads a token of one of the given kinds.
func (d decoder) token(f *Form, kinds string) (jsontext.Token, error) {
	token, err := d.ReadToken()
	if err == nil && !strings.Contains(kinds, string(rune(token.Kind()))) {
		err = fmt.Errorf("%s is stored where %s is wanted", kindNames[token.Kind()], f.typ)
	}
	return token, err
}

func (d decoder) value(f *Form, v reflect.Value) error {
	switch kind := v.Kind(); {
	case f.methods != nil, f.typ == timeType, kind == reflect.String, v.CanComplex():
		return d.fromText(f, v)
	case kind == reflect.Bool:
		token, err := d.token(f, "tf")
		v.SetBool(token.Kind() == 't')
		return err
	case v.CanInt(), v.CanUint(), v.CanFloat():
		return d.number(f, v)
	case kind == reflect.Struct:
		return d.fields(f, v)
	case kind != reflect.Array && d.PeekKind() == 'n':
		return d.SkipValue()
	case kind == reflect.Map:
		return d.entries(f, v)
	case kind == reflect.Pointer:
		v.Set(reflect.New(f.elem.typ).Convert(f.typ))
		if f.wrapsElem() {
			return d.tuple(f, 1, func(int) error { return d.value(f.elem, v.Elem()) })
		}
		return d.value(f.elem, v.Elem())
	case f.isBytes() && d.PeekKind() != '[':
		return d.fromText(f, v)
	case kind == reflect.Array:
		return d.tuple(f, v.Len(), func(i int) error { return d.value(f.elem, v.Index(i)) })
	}
	v.Set(reflect.MakeSlice(f.typ, 0, 0))
	return d.each(f, "[", func() error {
		v.Grow(1)
		v.SetLen(v.Len() + 1)
		return d.value(f.elem, v.Index(v.Len()-1))
	})
}

// each opens a list or an object, and calls item until its end.
func (d decoder) each(f *Form, opening string, item func() error) error {
	_, err := d.token(f, opening)
	for err == nil && d.PeekKind() != ']' && d.PeekKind() != '}' {
		err = item()
	}
	if err == nil {
		_, err = d.ReadToken()
	}
	return err
}

func (d decoder) tuple(f *Form, length int, item func(int) error) error {
	count := 0
	err := d.each(f, "[", func() error {
		count++
		if count > length {
			return d.SkipValue()
		}
		return item(count - 1)
	})
	if err == nil && count != length {
		err = fmt.Errorf("%d items are stored where %s has %d", count, f.typ, length)
	}
	return err
}

func (d decoder) text(f *Form) (string, error) {
	token, err := d.token(f, `"{`)
	if err != nil || token.Kind() == '"' {
		return token.String(), err
	}
	if name, err := d.ReadToken(); err != nil || name.String() != bytesKey {
		return "", fmt.Errorf("%s is stored where %s is wanted", kindNames['{'], f.typ)
	}
	if token, err = d.token(f, `"`); err != nil {
		return "", err
	}
	data, err := base64.StdEncoding.DecodeString(token.String())
	if err == nil {
		_, err = d.token(f, "}")
	}
	return string(data), err
}

func (d decoder) fromText(f *Form, v reflect.Value) error {
	text, err := d.text(f)
	switch {
	case err != nil:
		return err
	case f.methods != nil:
		return f.methods.unmarshal(v.Addr().Interface(), []byte(text))
	case f.typ == timeType:
		t, err := parseTime(text)
		v.Set(reflect.ValueOf(t))
		return err
	case v.CanComplex():
		number, err := strconv.ParseComplex(text, f.typ.Bits())
		v.SetComplex(number)
		return err
	case f.IsText():
		v.SetString(text)
		return nil
	}
	data, err := base64.StdEncoding.DecodeString(text)
	v.SetBytes(data)
	return err
}

func (d decoder) number(f *Form, v reflect.Value) error {
	kinds := "0"
	if v.CanFloat() {
		kinds = `0"`
	}
	token, err := d.token(f, kinds)
	if err != nil {
		return err
	}
	text, exact := token.String(), false
	switch bits := f.typ.Bits(); {
	case v.CanInt():
		number, err := strconv.ParseInt(text, 10, bits)
		v.SetInt(number)
		exact = err == nil
	case v.CanUint():
		number, err := strconv.ParseUint(text, 10, bits)
		v.SetUint(number)
		exact = err == nil
	default:
		// A number that was stored from a wider type would be rounded.
		number, err := strconv.ParseFloat(text, bits)
		v.SetFloat(number)
		exact = err == nil && (text == strconv.FormatFloat(number, 'g', -1, bits) || text == strconv.FormatFloat(number, 'f', -1, bits))
	}
	if !exact {
		return fmt.Errorf("%s cannot hold %.40s", f.typ, text)
	}
	return nil
}

func (d decoder) fields(f *Form, v reflect.Value) error {
	seen := make([]bool, len(f.fields))
	err := d.each(f, "{", func() error {
		token, err := d.ReadToken()
		if err != nil {
			return err
		}
		name := token.String()
		i := slices.IndexFunc(f.fields, func(known field) bool { return known.name == name })
		if i < 0 {
			return fmt.Errorf("%s has no field %q", f.typ, name)
		}
		seen[i] = true
		return d.value(f.fields[i].form, v.Field(f.fields[i].index))
	})
	for i, field := range f.fields {
		if err == nil && !seen[i] && !field.optional {
			return fmt.Errorf(`the field %q was not stored (tag it json:",omitzero" if its zero value will do)`, field.name)
		}
	}
	return err
}

func (d decoder) entries(f *Form, v reflect.Value) error {
	v.Set(reflect.MakeMap(f.typ))
	named := f.key.IsText() && d.PeekKind() == '{'
	opening := "["
	if named {
		opening = "{"
	}
	return d.each(f, opening, func() (err error) {
		forms, pair := [2]*Form{f.key, f.elem}, [2]reflect.Value{reflect.New(f.key.typ).Elem(), reflect.New(f.elem.typ).Elem()}
		half := func(i int) error { return d.value(forms[i], pair[i]) }
		if !named {
			err = d.tuple(f, len(pair), half)
		} else if err = half(0); err == nil {
			err = half(1)
		}
		v.SetMapIndex(pair[0], pair[1])
		return err
	})
}
