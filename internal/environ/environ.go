// Package environ reads and builds process environments: lists of NAME=VALUE in which later entries win.
package environ

import (
	"os"
	"slices"
	"strings"
)

// Lookup returns a variable's value, and whether it is set.
func Lookup(env []string, name string) (string, bool) {
	for _, entry := range slices.Backward(env) {
		if len(entry) > len(name) && entry[len(name)] == '=' && entry[:len(name)] == name {
			return entry[len(name)+1:], true
		}
	}
	return "", false
}

// Get returns a variable's value, or "".
func Get(env []string, name string) string {
	value, _ := Lookup(env, name)
	return value
}

// With returns env with more variables on top. env is not changed.
func With(env []string, added map[string]string) []string {
	env = slices.Grow(slices.Clip(env), len(added))
	for name, value := range added {
		env = append(env, name+"="+value)
	}
	return env
}

// Without returns env less one variable. env is not changed.
func Without(env []string, name string) []string {
	return slices.DeleteFunc(slices.Clone(env), func(entry string) bool { return strings.HasPrefix(entry, name+"=") })
}

// OrInherited returns env, or this process's environment if env is nil.
func OrInherited(env []string) []string {
	if env == nil {
		return os.Environ()
	}
	return env
}

// IsName reports whether a shell can read a variable of this name.
func IsName(name string) bool {
	for i, c := range []byte(name) {
		if letter := c|0x20 >= 'a' && c|0x20 <= 'z'; !letter && c != '_' && (i == 0 || c < '0' || c > '9') {
			return false
		}
	}
	return name != ""
}
