package value

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// maxDepth is below the limit of the JSON library.
const maxDepth = 9000

// bytesKey is the one key of the object that stands for a string which is not UTF-8.
const bytesKey = "base64"

// Encode returns the JSON of a value of the form's type. Equal values give equal text.
func (f *Form) Encode(v reflect.Value) (string, error) {
	var e encoder
	e.value(f, v)
	if e.err != nil {
		return "", fmt.Errorf("this %s cannot be stored: %w", f.typ, e.err)
	}
	return string(e.out), nil
}

// Strings returns every string in a value.
func (f *Form) Strings(v reflect.Value) (found []string) {
	e := encoder{visit: func(text string) { found = append(found, text) }}
	e.value(f, v)
	return found
}

type encoder struct {
	out   []byte
	err   error
	depth int
	visit func(string)
}

func (e *encoder) write(text string) { e.out = append(e.out, text...) }

func (e *encoder) value(f *Form, v reflect.Value) {
	e.depth++
	defer func() { e.depth-- }()
	switch kind := v.Kind(); {
	case e.err != nil:
	case e.depth > maxDepth:
		e.err = fmt.Errorf("it contains itself, or nests more than %d deep", maxDepth)
	case f.methods != nil:
		e.marshaled(f, v)
	case f.typ == timeType:
		e.time(v.Interface().(time.Time))
	case kind == reflect.String:
		e.text(v.String())
	case kind == reflect.Bool:
		e.out = strconv.AppendBool(e.out, v.Bool())
	case v.CanInt():
		e.out = strconv.AppendInt(e.out, v.Int(), 10)
	case v.CanUint():
		e.out = strconv.AppendUint(e.out, v.Uint(), 10)
	case v.CanFloat():
		e.float(v.Float(), f.typ.Bits())
	case v.CanComplex():
		e.out = appendString(e.out, strconv.FormatComplex(v.Complex(), 'g', -1, f.typ.Bits()))
	case kind == reflect.Struct:
		e.sequence("{", len(f.fields), "}", func(i int) {
			e.out = append(appendString(e.out, f.fields[i].name), ':')
			e.value(f.fields[i].form, v.Field(f.fields[i].index))
		})
	case kind != reflect.Array && v.IsNil():
		e.write("null")
	case kind == reflect.Map:
		e.entries(f, v)
	case kind == reflect.Pointer && f.wrapsElem():
		e.sequence("[", 1, "]", func(int) { e.value(f.elem, v.Elem()) })
	case kind == reflect.Pointer:
		e.value(f.elem, v.Elem())
	case f.isBytes():
		if e.visit != nil {
			e.visit(string(v.Bytes()))
		}
		e.out = appendString(e.out, base64.StdEncoding.EncodeToString(v.Bytes()))
	default:
		e.sequence("[", v.Len(), "]", func(i int) { e.value(f.elem, v.Index(i)) })
	}
}

func (e *encoder) sequence(opening string, count int, closing string, item func(int)) {
	e.write(opening)
	for i := range count {
		if i > 0 {
			e.write(",")
		}
		item(i)
	}
	e.write(closing)
}

func (e *encoder) text(text string) {
	if e.visit != nil {
		e.visit(text)
	}
	e.out = appendString(e.out, text)
}

func appendString(out []byte, text string) []byte {
	if !utf8.ValidString(text) {
		return fmt.Appendf(out, `{%q:%q}`, bytesKey, base64.StdEncoding.EncodeToString([]byte(text)))
	}
	out, _ = jsontext.AppendQuote(out, text) // it is valid
	return out
}

func (e *encoder) float(number float64, bits int) {
	text := strconv.FormatFloat(number, 'g', -1, bits)
	if math.IsNaN(number) || math.IsInf(number, 0) {
		text = strconv.Quote(text)
	}
	e.write(text)
}

// entries writes a map as an object if its keys can be names, and otherwise as a list of pairs.
func (e *encoder) entries(f *Form, v reflect.Value) {
	var pairs [][2][]byte
	named := f.key.IsText()
	for key, value := range v.Seq2() {
		keys, values := encoder{depth: e.depth}, encoder{depth: e.depth, visit: e.visit}
		keys.value(f.key, key)
		values.value(f.elem, value)
		if e.err = errors.Join(keys.err, values.err); e.err != nil {
			return
		}
		pairs, named = append(pairs, [2][]byte{keys.out, values.out}), named && keys.out[0] == '"'
	}
	slices.SortFunc(pairs, func(a, b [2][]byte) int { return slices.CompareFunc(a[:], b[:], bytes.Compare) })
	opening, entry, closing := "[", "[%s,%s]", "]"
	if named {
		opening, entry, closing = "{", "%s:%s", "}"
	}
	e.sequence(opening, len(pairs), closing, func(i int) { e.out = fmt.Appendf(e.out, entry, pairs[i][0], pairs[i][1]) })
}

// marshaled writes what a type's own method gives, once its other method has been seen to read that back.
func (e *encoder) marshaled(f *Form, v reflect.Value) {
	given, back := reflect.New(f.typ), reflect.New(f.typ).Interface()
	given.Elem().Set(v)
	var data, again []byte
	if data, e.err = f.methods.marshal(given.Interface()); e.err == nil {
		e.err = f.methods.unmarshal(back, bytes.Clone(data))
	}
	if e.err == nil {
		again, e.err = f.methods.marshal(back)
	}
	if e.err == nil && !bytes.Equal(data, again) {
		e.err = fmt.Errorf("the methods of %s do not read back what they write; use another type", f.typ)
	}
	e.text(string(data))
}
