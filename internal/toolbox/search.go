package toolbox

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

const (
	maxListed       = 2000
	maxMatches      = 200
	maxExcerptBytes = 400
	maxUnread       = 10
)

type listArgs struct {
	Path    string `json:"path,omitempty" jsonschema:"Relative path of the folder. Default: the current one."`
	Pattern string `json:"pattern,omitempty" jsonschema:"Only files that match this glob, such as *.md."`
}

type searchArgs struct {
	Pattern string `json:"pattern" jsonschema:"A regular expression. Start it with (?i) to ignore case."`
	Path    string `json:"path,omitempty" jsonschema:"Relative path of a file or folder. Default: the current folder."`
}

// findings are the lines of a result, and notes on what is missing from it.
type findings struct {
	limit  int
	lines  []string
	cut    bool
	unread []string
}

// add returns fs.SkipAll when there is no room.
func (r *findings) add(line string) error {
	if len(r.lines) == r.limit {
		r.cut = true
		return fs.SkipAll
	}
	r.lines = append(r.lines, line)
	return nil
}

func (r *findings) skip(name string, err error) {
	r.unread = append(r.unread, fmt.Sprintf("[could not read all of %s: %v]", name, withoutPath(err)))
}

func (r *findings) String() string {
	lines := slices.Concat(r.lines, r.unread[:min(len(r.unread), maxUnread)])
	if more := len(r.unread) - maxUnread; more > 0 {
		lines = append(lines, fmt.Sprintf("[nor of %d more]", more))
	}
	if r.cut {
		lines = append(lines, fmt.Sprintf("[cut after %d results; narrow the path or the pattern]", r.limit))
	}
	return strings.Join(lines, "\n")
}

// found is a file that a walk has reached.
type found struct {
	place
	below string // its path from where the walk began
	name  string // the path to give read_file
}

// walk visits the files at or below given that are not private, in order of name. It follows links to files, but not to folders.
func (f folder) walk(ctx context.Context, given string, result *findings, visit func(found) error) (string, error) {
	given = cmp.Or(given, ".")
	start, err := f.open(ctx, given)
	if err != nil {
		return "", err
	}
	defer start.root.Close()
	top := filepath.ToSlash(start.path)
	err = fs.WalkDir(start.root.FS(), top, func(at string, entry fs.DirEntry, err error) error {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		below, _ := filepath.Rel(top, at)
		file := found{*start, filepath.ToSlash(below), filepath.ToSlash(filepath.Join(given, below))}
		file.path = filepath.FromSlash(at)
		if err != nil && at == top {
			return fmt.Errorf("cannot read %s: %w", given, withoutPath(err))
		}
		if err != nil {
			result.skip(file.name, err)
			return nil
		}
		info, _ := entry.Info()
		switch hidden := start.hides(file.path, info); {
		case hidden && entry.IsDir():
			return fs.SkipDir
		case hidden:
			return nil
		case entry.Type() == fs.ModeSymlink:
			return f.visitLink(ctx, file, visit)
		case entry.Type().IsRegular():
			return visit(file)
		}
		return nil
	})
	if err != nil {
		return "", err
	}
	return result.String(), nil
}

func (f folder) visitLink(ctx context.Context, link found, visit func(found) error) error {
	if target, err := f.open(ctx, link.name); err == nil {
		defer target.root.Close()
		if info, err := target.root.Stat(target.path); err == nil && info.Mode().IsRegular() {
			link.place = *target
			return visit(link)
		}
	}
	return nil
}

func (f folder) list(ctx context.Context, args listArgs) (string, error) {
	glob := cmp.Or(args.Pattern, "*")
	if !doublestar.ValidatePattern(glob) {
		return "", fmt.Errorf("%q is not a glob; write one like *.md or src/**/*.go", glob)
	}
	result := &findings{limit: maxListed}
	return f.walk(ctx, args.Path, result, func(file found) error {
		if doublestar.MatchUnvalidated(glob, path.Base(file.name)) || doublestar.MatchUnvalidated(glob, file.below) {
			return result.add(file.name)
		}
		return nil
	})
}

func (f folder) search(ctx context.Context, args searchArgs) (string, error) {
	pattern, err := regexp.Compile(args.Pattern)
	if err != nil {
		return "", fmt.Errorf("the pattern is not a regular expression; put a backslash before any of .*+?()[]{}|^$ that stands for itself: %w", err)
	}
	result := &findings{limit: maxMatches}
	buffer := make([]byte, bufio.MaxScanTokenSize)
	return f.walk(ctx, args.Path, result, func(at found) error {
		file, err := openRegular(at.root, at.path)
		if err != nil {
			result.skip(at.name, err)
			return nil
		}
		defer file.Close()
		if n, _ := file.ReadAt(buffer[:4096], 0); bytes.IndexByte(buffer[:n], 0) >= 0 {
			return nil // not text
		}
		lines := bufio.NewScanner(file)
		lines.Buffer(buffer, maxContentBytes)
		for number := 1; lines.Scan() && ctx.Err() == nil; number++ {
			if match := pattern.FindIndex(lines.Bytes()); match != nil {
				if err := result.add(fmt.Sprintf("%s:%d:%s", at.name, number, excerpt(lines.Text(), match[0]))); err != nil {
					return err
				}
			}
		}
		if lines.Err() != nil {
			result.skip(at.name, lines.Err())
		}
		return context.Cause(ctx)
	})
}

// excerpt shortens a long line to the part around a match.
func excerpt(line string, match int) string {
	from := max(0, min(match-maxExcerptBytes/4, len(line)-maxExcerptBytes))
	to := min(len(line), from+maxExcerptBytes)
	text := strings.ToValidUTF8(line[from:to], "\uFFFD")
	if from > 0 {
		text = "…" + text
	}
	if to < len(line) {
		text += "…"
	}
	return text
}
