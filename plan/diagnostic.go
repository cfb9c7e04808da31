package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Severity says whether a Diagnostic stops a plan from running.
type Severity string

// The severities.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
)

// Diagnostic is one problem in a plan. The position is zero for a plan built in code.
type Diagnostic struct {
	Severity Severity `json:"severity"`
	Code     string   `json:"code"`
	Task     string   `json:"task"`
	Message  string   `json:"message"`
	File     string   `json:"file"`
	Line     int      `json:"line"`
	Column   int      `json:"column"`
	// Source is the text of that line.
	Source string `json:"-"`
	Notes  []Note `json:"notes,omitempty"`
}

// Note points at another place that a Diagnostic involves.
type Note struct {
	Message string `json:"message"`
	File    string `json:"file"`
	Line    int    `json:"line"`
	Column  int    `json:"column"`
	Source  string `json:"-"`
}

func (d Diagnostic) String() string {
	switch {
	case d.Line > 0:
		return fmt.Sprintf("%s:%d:%d: %s", d.File, d.Line, d.Column, d.Message)
	case d.File != "":
		return d.File + ": " + d.Message
	}
	return d.Message
}

// Diagnostics is the error for a bad plan.
type Diagnostics []Diagnostic

// MaxDiagnostics is how many problems are collected. Finding a position has a cost, and nobody reads more.
const MaxDiagnostics = 1000

const tooMany = "there are more problems, which are not listed"

func (ds Diagnostics) Error() string {
	const shown = 20
	var lines []string
	for _, d := range ds[:min(len(ds), shown)] {
		lines = append(lines, d.String())
	}
	if len(ds) > shown {
		lines = append(lines, fmt.Sprintf("and %d more", len(ds)-shown))
	}
	return strings.Join(lines, "\n")
}

// Err returns ds if any of them is an error, and otherwise nil.
func (ds Diagnostics) Err() error {
	if slices.ContainsFunc(ds, func(d Diagnostic) bool { return d.Severity == Error }) {
		return ds
	}
	return nil
}

// Sorted orders ds by position. Tasks made from one definition share their
// problems, so only the first of a kind at a place is kept.
func (ds Diagnostics) Sorted() Diagnostics {
	last := func(d Diagnostic) int {
		if d.Message == tooMany {
			return 1
		}
		return 0
	}
	slices.SortStableFunc(ds, func(a, b Diagnostic) int {
		return cmp.Or(last(a)-last(b), cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column))
	})
	type key struct {
		file, code, message string
		line, column        int
	}
	seen := map[key]bool{}
	return slices.DeleteFunc(ds, func(d Diagnostic) bool {
		k := key{d.File, d.Code, strings.Replace(d.Message, fmt.Sprintf("%q", d.Task), "", 1), d.Line, d.Column}
		repeated := seen[k] && d.Line > 0
		seen[k] = true
		return repeated
	})
}

// Add records a problem at a place, and returns it so that notes can be added.
func (ds *Diagnostics) Add(severity Severity, code string, at Place, format string, args ...any) *Diagnostic {
	// Warnings may fill only half of the list, so that they cannot crowd out an error.
	if len(*ds) > MaxDiagnostics || severity == Warning && len(*ds) >= MaxDiagnostics/2 {
		return &Diagnostic{}
	}
	if len(*ds) == MaxDiagnostics {
		*ds = append(*ds, Diagnostic{Severity: Error, Code: "limit", Message: tooMany})
		return &Diagnostic{}
	}
	note := at.Note(fmt.Sprintf(format, args...))
	*ds = append(*ds, Diagnostic{
		Severity: severity, Code: code, Task: at.task, Message: note.Message,
		File: note.File, Line: note.Line, Column: note.Column, Source: note.Source,
	})
	return &(*ds)[len(*ds)-1]
}
