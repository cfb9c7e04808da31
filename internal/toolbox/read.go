package toolbox

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"unicode/utf8"
)

const (
	// maxRangeBytes is below what a model is shown of one result, so that a range reaches it whole.
	maxRangeBytes = 24 << 10
	// maxLineBytes is the piece of a longer line that one read shows.
	maxLineBytes = 16 << 10
)

type readArgs struct {
	Path        string `json:"path" jsonschema:"Relative path of the file."`
	StartLine   *int   `json:"start_line,omitempty" jsonschema:"First line to show, from 1."`
	EndLine     *int   `json:"end_line,omitempty" jsonschema:"Last line to show. Default: as many as fit."`
	StartColumn *int   `json:"start_column,omitempty" jsonschema:"Only to go on in a very long line: the byte of start_line to begin at."`
}

func (f folder) read(ctx context.Context, args readArgs) (string, error) {
	p, err := f.open(ctx, args.Path)
	if err != nil {
		return "", err
	}
	defer p.root.Close()
	file, err := openRegular(p.root, p.path)
	if err != nil {
		return "", fmt.Errorf("cannot read %s: %w", args.Path, withoutPath(err))
	}
	defer file.Close()
	if args.StartLine != nil || args.EndLine != nil || args.StartColumn != nil {
		return readRange(ctx, file, args)
	}
	content, err := readText(file, args.Path)
	if errors.Is(err, errTooLarge) {
		err = fmt.Errorf("%w, or read it in pieces with start_line", err)
	}
	return content, err
}

var errNotRegular = errors.New("it is a folder or a special file; name an ordinary file")

func openRegular(root *os.Root, path string) (*os.File, error) {
	file, err := root.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0) // opening a named pipe would wait
	if err != nil {
		return nil, err
	}
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		file.Close()
		return nil, errNotRegular
	}
	return file, nil
}

func readText(file io.Reader, name string) (string, error) {
	content, err := ReadContent(file, name)
	if err == nil {
		err = checkText(content, name)
	}
	if err != nil {
		return "", err
	}
	return string(content), nil
}

func checkText(content []byte, name string) error {
	if !utf8.Valid(content) || bytes.IndexByte(content, 0) >= 0 {
		return fmt.Errorf("%s is not UTF-8 text; use a command for it", name)
	}
	return nil
}

// readRange returns numbered lines, and a last line that says what is left. It holds one line's piece in memory at a time.
func readRange(ctx context.Context, file io.Reader, args readArgs) (string, error) {
	first, column := fromOne(args.StartLine), fromOne(args.StartColumn)
	if args.EndLine != nil && *args.EndLine < first {
		return "", fmt.Errorf("end_line (%d) is before start_line (%d); lines count from 1", *args.EndLine, first)
	}
	var out bytes.Buffer
	var total, last, nextColumn int
	for lines, full := bufio.NewReader(file), false; ctx.Err() == nil; {
		wanted := !full && total+1 >= first && (args.EndLine == nil || total < *args.EndLine)
		skip, keep := 0, 0
		if wanted {
			keep = maxLineBytes
		}
		if total+1 == first {
			skip = column - 1
		}
		piece, more, err := readLine(lines, skip, keep)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return "", fmt.Errorf("cannot read %s: %w", args.Path, withoutPath(err))
		}
		total++
		if !wanted {
			continue
		}
		if full = out.Len()+len(piece) > maxRangeBytes; full {
			continue
		}
		fmt.Fprintf(&out, "%d\t%s\n", total, piece)
		last = total
		if more {
			full, nextColumn = true, skip+len(piece)+1
		}
	}
	switch err := checkText(out.Bytes(), args.Path); {
	case ctx.Err() != nil:
		return "", context.Cause(ctx)
	case err != nil:
		return "", err
	case total == 0 && first == 1:
		return "[the file is empty]", nil
	case last == 0:
		return "", fmt.Errorf("%s has no line %d: its last is %d", args.Path, first, total)
	}
	fmt.Fprintf(&out, "[lines %d-%d of %d", first, last, total)
	if nextColumn > 0 {
		fmt.Fprintf(&out, "; line %d is cut, so go on with start_line %[1]d and start_column %d", last, nextColumn)
	} else if last < total {
		fmt.Fprintf(&out, "; %d more, so go on with start_line %d", total-last, last+1)
	}
	return out.String() + "]", nil
}

// fromOne takes 0 for the beginning too, as models often write it.
func fromOne(position *int) int {
	if position == nil {
		return 1
	}
	return max(*position, 1)
}

// readLine reads past a line. It returns whole characters, at most keep bytes of them after the first skip, and whether more follow.
func readLine(lines *bufio.Reader, skip, keep int) (piece []byte, more bool, err error) {
	for goesOn, started := true, false; goesOn; started = true {
		var part []byte
		part, goesOn, err = lines.ReadLine()
		if err != nil && (!started || !errors.Is(err, io.EOF)) {
			return nil, false, err
		}
		skipped := min(skip, len(part))
		part, skip = part[skipped:], skip-skipped
		piece = append(piece, part[:min(len(part), keep+1-len(piece))]...)
	}
	if len(piece) <= keep {
		return piece, false, nil
	}
	for end := max(keep-utf8.UTFMax, 0); keep > end && !utf8.RuneStart(piece[keep]); {
		keep--
	}
	return piece[:keep], true, nil
}

// numbered shows the lines of text as read_file does, counting from first.
func numbered(lines []string, first int) string {
	shown := make([]string, len(lines))
	for i, line := range lines {
		shown[i] = fmt.Sprintf("%d\t%s", first+i, excerpt(strings.TrimSuffix(line, "\r"), 0))
	}
	return strings.Join(shown, "\n")
}
