// Package must ends a test on an error that the test does not expect.
package must

import "testing"

// Pass fails the test on an error.
func Pass(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// Get returns a call's value, and panics on its error.
func Get[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
