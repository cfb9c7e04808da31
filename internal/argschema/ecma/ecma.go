// Package ecma lets schemas have patterns with lookarounds and backreferences, in a program that imports it.
// It is apart because its engine is a large part of a small program.
package ecma

import (
	"time"

	"github.com/dlclark/regexp2/v2"

	"example.com/dagrun/internal/argschema"
)

// matchLimit bounds a pattern that backtracks.
const matchLimit = time.Second

func init() { argschema.CompileECMA = compile }

func compile(pattern string) (func(string) bool, error) {
	ecma, err := regexp2.Compile(pattern, regexp2.ECMAScript|regexp2.Unicode)
	if err != nil {
		ecma, err = regexp2.Compile(pattern, regexp2.ECMAScript) // a schema does not say which flags its pattern had
	}
	if err != nil {
		return nil, err
	}
	ecma.MatchTimeout = matchLimit
	return func(text string) bool {
		matches, _ := ecma.MatchString(text) // running out of time is no match
		return matches
	}, nil
}
