// Package reading lets a model list, read and search a project in place, and later tells whether it would still see the same.
package reading

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"example.com/dagrun/internal/sandbox"
	"example.com/dagrun/internal/toolbox"
	"example.com/dagrun/plan"
)

// A result is cut to maxResultBytes before a model sees it, and maxBytes bounds all the results of one Reader.
const (
	maxResultBytes = 32 << 10
	maxBytes       = 128 << 10
)

var (
	errSpent = errors.New("you have read as much as you may; go on with what you know")
	builtins = &plan.Plan{Builtins: []string{"list_files", "read_file", "search"}}
)

// Tools describes what a Reader offers.
func Tools() map[string]plan.Tool { return toolbox.Describe(builtins, nil) }

// Look is one call, and a hash of what it rested on.
type Look struct {
	Tool string    `json:"tool"`
	Args plan.Args `json:"args,omitempty"`
	Hash string    `json:"hash"`
}

// Reader is safe for concurrent use.
type Reader struct {
	options sandbox.Options

	mu    sync.Mutex
	spent int
	looks []Look
}

// New returns a reader that shows no more than a copy made with these options would hold.
func New(options sandbox.Options) *Reader { return &Reader{options: options} }

// call asks git anew each time, since tasks may be at work in the project.
func (r *Reader) call(ctx context.Context, call toolbox.Call) error {
	hide, err := sandbox.Hidden(ctx, r.options)
	if err != nil {
		return fmt.Errorf("cannot tell which files git ignores: %w", err)
	}
	omitted := func() []string { return r.options.Omit }
	box, err := toolbox.Open(ctx, toolbox.Config{Plan: builtins, Dir: r.options.Project, Private: omitted, Hide: hide})
	if err != nil {
		return err
	}
	defer box.Close()
	return box.Call(ctx, call)
}

// Call uses one of Tools. Paths start in dir, which is absolute or relative to the project.
func (r *Reader) Call(ctx context.Context, dir, tool string, args plan.Args) (string, error) {
	result, look, err := r.look(ctx, dir, tool, args)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.spent >= maxBytes {
		return "", errSpent
	}
	r.spent += min(len(result), maxResultBytes)
	r.looks = append(r.looks, look)
	return result, err
}

// look hashes an error too, since a plan may rest on a file's being absent.
func (r *Reader) look(ctx context.Context, dir, tool string, args plan.Args) (string, Look, error) {
	var result strings.Builder
	err := r.call(ctx, toolbox.Call{Name: tool, Args: args, Dir: dir, Stdout: &result})
	hash := sha256.New()
	fmt.Fprintln(hash, result.String(), err)
	if path, _ := args["path"].(string); tool == "read_file" && err == nil {
		r.copyFile(hash, dir, path) // all of it counts, though only some lines were shown
	}
	return result.String(), Look{Tool: tool, Args: args, Hash: fmt.Sprintf("%x", hash.Sum(nil))}, err
}

func (r *Reader) copyFile(to io.Writer, dir, path string) {
	for _, above := range []string{dir, r.options.Project} {
		if !filepath.IsAbs(path) {
			path = filepath.Join(above, path)
		}
	}
	if file, err := os.Open(path); err == nil {
		defer file.Close()
		_, _ = io.Copy(to, file) // a failure gives another hash, which only costs a new plan
	}
}

// Looks returns the calls so far.
func (r *Reader) Looks() []Look {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.looks)
}

// Unchanged reports whether calls that were made in the project's top folder would all rest on the same again.
func (r *Reader) Unchanged(ctx context.Context, looks []Look) bool {
	return !slices.ContainsFunc(looks, func(then Look) bool {
		_, now, _ := r.look(ctx, "", then.Tool, then.Args)
		return now.Hash != then.Hash
	})
}
