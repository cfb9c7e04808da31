package fields

import (
	"reflect"
	"slices"
	"strings"
	"unsafe"

	"example.com/dagrun/plan"
)

var taskType = reflect.TypeFor[plan.Task]()

var indexOfKey = func() map[string]int {
	indexes := make(map[string]int, taskType.NumField())
	for i := range taskType.NumField() {
		key, _, _ := strings.Cut(taskType.Field(i).Tag.Get("json"), ",")
		indexes[key] = i
	}
	return indexes
}()

// Of returns the field in t.
func (f *Field) Of(t *plan.Task) reflect.Value { return reflect.ValueOf(t).Elem().Field(f.index) }

// Has reports whether the field has one of the traits.
func (f *Field) Has(traits Traits) bool { return f.Traits&traits != 0 }

// Set is a selection of fields, in the order of the table.
type Set struct{ probes []probe }

// probe is a place in a task that is zero unless its field is set: a length, a pointer, a number or a flag.
// Reading these takes a tenth of the time that reflection does (BenchmarkIsPlain), and a large plan asks it of every task.
type probe struct {
	offset uintptr
	size   uintptr
	field  *Field
}

// Where selects the fields that match accepts. Call it once, for a package variable.
func Where(match func(*Field) bool) (s Set) {
	for i := range table {
		if f := &table[i]; match(f) {
			field := taskType.Field(f.index)
			s.add(f, field.Type, field.Offset)
		}
	}
	return s
}

// With selects the fields that have one of the traits.
func With(traits Traits) Set { return Where(func(f *Field) bool { return f.Has(traits) }) }

// For selects the fields that heirs get.
func For(heirs Heirs) Set { return Where(func(f *Field) bool { return f.Heirs&heirs != 0 }) }

func (s *Set) add(f *Field, t reflect.Type, offset uintptr) {
	switch t.Kind() {
	case reflect.Struct:
		for part := range t.Fields() {
			s.add(f, part.Type, offset+part.Offset)
		}
	case reflect.String, reflect.Slice:
		const word = unsafe.Sizeof(0)
		s.probes = append(s.probes, probe{offset + word, word, f})
	default:
		s.probes = append(s.probes, probe{offset, t.Size(), f})
	}
}

func (p *probe) hits(t *plan.Task) bool {
	switch at := unsafe.Add(unsafe.Pointer(t), p.offset); p.size {
	case 8:
		return *(*uint64)(at) != 0
	case 4:
		return *(*uint32)(at) != 0
	default:
		return *(*uint8)(at) != 0
	}
}

// AnyIn reports whether t sets any of the fields. An empty map counts as set.
func (s Set) AnyIn(t *plan.Task) bool {
	for i := range s.probes {
		if s.probes[i].hits(t) {
			return true
		}
	}
	return false
}

// In yields those of the fields that t sets. An empty map counts as set.
func (s Set) In(t *plan.Task) func(yield func(*Field) bool) {
	return func(yield func(*Field) bool) {
		var last *Field
		for i := range s.probes {
			if p := &s.probes[i]; p.field != last && p.hits(t) {
				if last = p.field; !yield(last) {
					return
				}
			}
		}
	}
}

// KeysIn returns the keys of those of the fields that t gives a value.
func (s Set) KeysIn(t *plan.Task) (keys []string) {
	for f := range s.In(t) {
		if value := f.Of(t); value.Kind() != reflect.Map || value.Len() > 0 {
			keys = append(keys, f.Key)
		}
	}
	return keys
}

// Clear empties the fields in t.
func (s Set) Clear(t *plan.Task) {
	for f := range s.In(t) {
		f.Of(t).SetZero()
	}
}

// Inherit gives t the fields of from. Maps and lists are merged, and t's own values win.
func (s Set) Inherit(t, from *plan.Task) {
	for f := range s.In(from) {
		own, given := f.Of(t), f.Of(from)
		switch {
		case own.IsZero():
			own.Set(given)
		case own.Kind() == reflect.Map:
			merged := reflect.MakeMapWithSize(own.Type(), own.Len()+given.Len())
			for _, m := range [...]reflect.Value{given, own} {
				for key, value := range m.Seq2() {
					merged.SetMapIndex(key, value)
				}
			}
			own.Set(merged)
		case own.Kind() == reflect.Slice:
			list := own.Addr().Interface().(*[]string)
			*list = Union(*list, *given.Addr().Interface().(*[]string))
		}
	}
}

// Union returns first, followed by the names in second that it lacks. Neither is changed.
func Union(first, second []string) []string {
	if len(first) == 0 {
		return second
	}
	out := slices.Clip(first)
	for _, name := range second {
		if !slices.Contains(first, name) {
			out = append(out, name)
		}
	}
	return out
}

// Keeper makes copies of a task that hold only what one kind of heir gets.
type Keeper struct{ others Set }

// KeepFor returns the Keeper for heirs.
func KeepFor(heirs Heirs) Keeper {
	return Keeper{Where(func(f *Field) bool { return f.Heirs&heirs == 0 })}
}

// Copy returns the heir of t. It keeps t's Origin, and its place in the plan file.
func (k Keeper) Copy(t *plan.Task) *plan.Task {
	heir := *t
	heir.Extra = nil
	k.others.Clear(&heir)
	return &heir
}

var (
	// valueFields may hold a reference. A Script does where it is a call.
	valueFields = Where(func(f *Field) bool { return f.Text == Value || f.Text == Script }).withoutScript()
	textFields  = Where(func(f *Field) bool { return f.Text != NoText && f.Text != Nested })
	// detailFields are those that the scheduler must look at before a task runs.
	detailFields = Where(func(f *Field) bool {
		return f.Text == Value || f.Text == Nested || f.Text == Script || f.Has(NeedsHost) || f.Key == "params"
	}).withoutScript()
)

// withoutScript does not count "run" as set where it is a script, which holds no values.
func (s Set) withoutScript() Set {
	script := taskType.Field(indexOfKey["run"]).Offset + unsafe.Offsetof(plan.Command{}.Script) + unsafe.Sizeof(0)
	return Set{slices.DeleteFunc(s.probes, func(p probe) bool { return p.offset == script })}
}

// IsPlain reports whether t has no references, nested tasks, parameters or scripts beside its own, as most tasks of a huge plan.
// A task is large, so whoever must look at every one does better to ask this once.
func IsPlain(t *plan.Task) bool { return t.Origin == nil && !detailFields.AnyIn(t) }
