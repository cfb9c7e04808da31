package excerpt

import (
	"maps"
	"slices"
	"strings"
)

const (
	// An error line is kept with this many lines before and after it.
	contextBefore, contextAfter = 4, 8
	maxShapes                   = 1024
	// lateErrors is how many of the latest errors of a rank are kept, beside the earliest.
	lateErrors = 2
)

// Collector makes an excerpt of a log as it is written, in memory proportional to the excerpt.
type Collector struct {
	maxLines int
	// count is the position of the last line, cuts included.
	count  int
	start  []entry
	recent ring
	ends   [2]ring // of stdout and stderr
	errors [ranks][]*match
	// open are the matches that still lack lines after them.
	open   []*match
	shapes map[uint64]*int
}

// entry is a line and its position in the log.
type entry struct {
	Line
	at int
}

// match is an error line, at index in its context.
type match struct {
	context []entry
	index   int
	// alike counts the lines of the log that differ from it only in their numbers.
	alike *int
}

// NewCollector returns a Collector whose excerpt has at most maxLines lines, not counting the marks of cuts.
func NewCollector(maxLines int) *Collector {
	maxLines = max(maxLines, 1)
	return &Collector{
		maxLines: maxLines, recent: ring{size: max(maxLines, contextBefore+1)}, ends: [2]ring{{size: maxLines}, {size: maxLines}},
	}
}

// AddText adds each line of text.
func (c *Collector) AddText(text string, stderr bool) {
	// Of a long stretch with no error, only the end can matter.
	if len(c.start) == c.maxLines && len(c.open) == 0 && !mayBeError(text) {
		text = c.skipToEnd(text)
	}
	for line := range strings.Lines(text) {
		c.Add(Line{Text: strings.TrimSuffix(line, "\n"), Stderr: stderr})
	}
}

// skipToEnd counts the lines of text that are too far from its end to be shown as such, and returns the rest.
func (c *Collector) skipToEnd(text string) string {
	from := len(text)
	for range c.recent.size + 1 {
		from = max(strings.LastIndexByte(text[:from], '\n'), 0)
	}
	if from == 0 {
		return text
	}
	c.count += strings.Count(text[:from+1], "\n")
	return text[from+1:]
}

// Add adds the next line of the log.
func (c *Collector) Add(line Line) {
	if line.Cut > 0 {
		c.count += line.Cut
		return
	}
	c.count++
	e := entry{line, c.count}
	if len(c.start) < c.maxLines {
		c.start = append(c.start, e.detached())
	}
	c.recent.add(e)
	if line.Stderr {
		c.ends[1].add(e)
	} else {
		c.ends[0].add(e)
	}
	if len(c.open) > 0 {
		kept := e.detached()
		for _, m := range c.open {
			m.context = append(m.context, kept)
		}
		c.open = slices.DeleteFunc(c.open, func(m *match) bool { return len(m.context) > m.index+contextAfter })
	}
	if r := rankOf(line.Text); r != harmless {
		c.addMatch(r, c.countShape(line.Text))
	}
}

// detached lets go of the larger string that the line may be a part of.
func (e entry) detached() entry {
	e.Text = strings.Clone(clip(e.Text))
	return e
}

// countShape counts the line, ignoring its digits, and returns the counter.
func (c *Collector) countShape(text string) *int {
	var shape uint64
	for i := range min(len(text), maxLineBytes) {
		if !isDigit(text[i]) {
			shape = shape*131 + uint64(text[i])
		}
	}
	if c.shapes == nil || len(c.shapes) >= maxShapes {
		c.shapes = map[uint64]*int{}
	}
	if c.shapes[shape] == nil {
		c.shapes[shape] = new(int)
	}
	*c.shapes[shape]++
	return c.shapes[shape]
}

func (c *Collector) addMatch(r rank, alike *int) {
	// Lines that differ only in their numbers may fill a small part of the excerpt.
	if *alike > max(2, c.maxLines/20) {
		return
	}
	m := &match{context: c.recent.last(contextBefore + 1), alike: alike}
	for i, e := range m.context {
		m.context[i], m.index = e.detached(), i
	}
	if len(c.errors[r]) == c.maxLines+lateErrors {
		c.errors[r] = slices.Delete(c.errors[r], c.maxLines, c.maxLines+1)
	}
	c.errors[r], c.open = append(c.errors[r], m), append(c.open, m)
}

// Lines returns the excerpt of what has been added so far.
func (c *Collector) Lines() (lines []Line) {
	chosen, previous := c.choose(), 0
	for _, at := range slices.Sorted(maps.Keys(chosen)) {
		if cut := at - previous - 1; cut > 0 {
			lines = append(lines, Line{Cut: cut})
		}
		line := chosen[at]
		if line.Number == 0 {
			line.Number = at
		}
		line.Text = clip(line.Text)
		lines, previous = append(lines, line), at
	}
	if cut := c.count - previous; cut > 0 {
		lines = append(lines, Line{Cut: cut})
	}
	return lines
}

// ring holds the latest size entries.
type ring struct {
	entries    []entry
	size, next int
}

func (r *ring) add(e entry) {
	if len(r.entries) < r.size {
		r.entries = append(r.entries, e)
		return
	}
	r.entries[r.next] = e
	if r.next++; r.next == r.size {
		r.next = 0
	}
}

// last returns a copy of the latest n entries, oldest first.
func (r *ring) last(n int) []entry {
	last := make([]entry, min(n, len(r.entries)))
	for i := range last {
		last[i] = r.entries[(r.next+len(r.entries)-len(last)+i)%len(r.entries)]
	}
	return last
}
