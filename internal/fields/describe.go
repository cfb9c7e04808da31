package fields

import (
	"reflect"
	"slices"
)

// Help says in a sentence or two what the field does.
func (f *Field) Help() string { return taskType.Field(f.index).Tag.Get("help") }

// Type is the field's type in plan.Task.
func (f *Field) Type() reflect.Type { return taskType.Field(f.index).Type }

// List returns the fields of the set.
func (s Set) List() (list []*Field) {
	for _, p := range s.probes {
		list = append(list, p.field)
	}
	return slices.Compact(list)
}
