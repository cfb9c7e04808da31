// Package must has the assertions that tests share.
package must

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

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

// Equal reports a difference between two values.
func Equal[T comparable](t testing.TB, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

// Contain reports a value whose text lacks want.
func Contain(t testing.TB, got any, want string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(got), want) {
		t.Errorf("got %.500q, want it to hold %q", fmt.Sprint(got), want)
	}
}

// Eventually waits for a condition that another process brings about.
func Eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting until " + what)
		}
	}
}

// Fail reports an error that is nil, or lacks one of the parts.
func Fail(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got error %v, want one with %q", err, part)
		}
	}
}
