package toolbox

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

const (
	maxHintLines  = 12
	maxHintPlaces = 10
)

type editArgs struct {
	Path    string `json:"path" jsonschema:"Relative path of the file."`
	OldText string `json:"old_text" jsonschema:"The exact text to replace, without line numbers. It must occur once."`
	NewText string `json:"new_text" jsonschema:"What to put in its place."`
}

// changing is held while a file is changed. A model's calls run at once, and two edits of one file must both last.
var changing sync.Mutex

func (f folder) edit(ctx context.Context, args editArgs) (string, error) {
	p, err := f.open(ctx, args.Path)
	if err != nil {
		return "", err
	}
	defer p.root.Close()
	line, err := f.editAt(p, args)
	if err != nil {
		return "", fmt.Errorf("cannot edit %s: %w", args.Path, withoutPath(err))
	}
	return fmt.Sprintf("edited %s at line %d", args.Path, line), nil
}

func (f folder) editAt(p *place, args editArgs) (line int, err error) {
	changing.Lock()
	defer changing.Unlock()
	old, err := f.writable(p)
	if err != nil {
		return 0, err
	}
	file, err := openRegular(p.root, p.path)
	if err != nil {
		return 0, err
	}
	content, err := readText(file, "it")
	file.Close()
	if err != nil {
		return 0, err
	}
	content, line, err = replaceOnce(content, args.OldText, args.NewText)
	if err != nil {
		return 0, err
	}
	return line, p.replace(content, old)
}

// replaceOnce replaces the one occurrence of oldText, and returns its line. LF and CRLF match each other,
// and new lines end as the line that they replace does, unless the edit itself spells out a CRLF.
func replaceOnce(content, oldText, newText string) (edited string, line int, err error) {
	switch oldText {
	case "":
		return "", 0, errors.New("old_text is empty; to add text, give a line beside it as old_text and repeat that line in new_text")
	case newText:
		return "", 0, errors.New("old_text and new_text are the same, so nothing would change")
	}
	plain, wanted := withLF(content), withLF(oldText)
	switch found := occurrences(plain, wanted); len(found) {
	case 0:
		return "", 0, fmt.Errorf("old_text is not in the file%s", nearMiss(plain, wanted))
	case 1:
		start, end := offsetIn(content, found[0]), offsetIn(content, found[0]+len(wanted))
		if !strings.Contains(oldText, "\r\n") && usesCRLF(content, start) {
			newText = strings.ReplaceAll(withLF(newText), "\n", "\r\n")
		}
		return content[:start] + newText + content[end:], lineAt(plain, found[0]), nil
	default:
		var lines []string
		for _, at := range found[:min(len(found), maxHintPlaces)] {
			lines = append(lines, strconv.Itoa(lineAt(plain, at)))
		}
		if len(found) > maxHintPlaces {
			lines = append(lines, "and more")
		}
		return "", 0, fmt.Errorf("old_text occurs more than once, at lines %s; add the lines around the one that you mean", strings.Join(lines, ", "))
	}
}

func withLF(text string) string { return strings.ReplaceAll(text, "\r\n", "\n") }

func lineAt(text string, offset int) int { return 1 + strings.Count(text[:offset], "\n") }

// occurrences returns the first offsets of part in text, overlapping ones too.
func occurrences(text, part string) (found []int) {
	for from := 0; len(found) <= maxHintPlaces; {
		i := strings.Index(text[from:], part)
		if i < 0 {
			break
		}
		found, from = append(found, from+i), from+i+1
	}
	return found
}

// offsetIn turns an offset in withLF(content) into one in content.
func offsetIn(content string, plain int) (offset int) {
	for range plain {
		if strings.HasPrefix(content[offset:], "\r\n") {
			offset++
		}
		offset++
	}
	return offset
}

// usesCRLF looks at the end of the line at offset, or of the one before an unended last line.
func usesCRLF(content string, offset int) bool {
	end := strings.LastIndexByte(content, '\n')
	if next := strings.IndexByte(content[offset:], '\n'); next >= 0 {
		end = offset + next
	}
	return end > 0 && content[end-1] == '\r'
}

// nearMiss says what was probably meant by a text that is not in content.
func nearMiss(content, wanted string) string {
	if bare := regexp.MustCompile(`(?m)^ *\d+\t`).ReplaceAllString(wanted, ""); bare != "" && strings.Contains(content, bare) {
		return "; leave out the line numbers that read_file puts before each line"
	}
	squeeze := func(text string) string { return strings.Join(strings.Fields(text), "") }
	lines, wantedLines := strings.Split(content, "\n"), strings.Split(strings.TrimSpace(wanted), "\n")
	squeezed := make([]string, len(lines))
	for i, line := range lines {
		squeezed[i] = squeeze(line)
	}
	// The longest line that is there says the most about the place.
	anchor, first := "", 0
	for i, line := range wantedLines[:min(len(wantedLines), maxHintLines)] {
		line = squeeze(line)
		if at := slices.IndexFunc(squeezed, func(have string) bool { return strings.Contains(have, line) }); at >= 0 && len(line) > len(anchor) {
			anchor, first = line, max(at-i, 0)
		}
	}
	if anchor == "" {
		return "; read the file again, and copy the text exactly"
	}
	end := min(first+len(wantedLines), first+maxHintLines, len(lines))
	return "; copy it exactly, with its spaces and tabs. The nearest text is:\n" + numbered(lines[first:end], first+1)
}
