package secret

import (
	"bytes"
	"io"
	"slices"
	"strings"
	"unicode/utf8"
)

const maxLine = 1 << 20

// Lines returns a writer that masks a stream and passes it to emit in chunks of whole lines.
// A chunk lacks its final newline only if it is a piece of a line over 1 MiB, or the end of the
// stream, which Close emits. A chunk is valid only during the call. The writer is for one goroutine at a time.
func (m *Masker) Lines(emit func(text []byte)) io.WriteCloser {
	return &lines{masker: m, emit: emit}
}

type lines struct {
	masker  *Masker
	emit    func([]byte)
	pending []byte
	covered int // how much of what comes next belongs to a mask that has been emitted
	spans   []span
	masked  []byte
}

func (l *lines) Write(data []byte) (int, error) {
	size := len(data)
	// Only the line that an earlier write began is copied.
	for first := true; len(l.pending) > 0 && len(data) > 0; first = false {
		take := min(len(data), maxLine)
		newline := bytes.IndexByte(data[:take], '\n')
		if newline >= 0 && first {
			take = newline + 1
		}
		l.pending, data = append(l.pending, data[:take]...), data[take:]
		if newline >= 0 || len(l.pending) > maxLine {
			l.keep(l.drain(l.pending, false))
		}
	}
	if len(data) > 0 {
		l.keep(l.drain(data, false))
	}
	return size, nil
}

func (l *lines) Close() error {
	l.keep(l.drain(l.pending, true))
	return nil
}

func (l *lines) keep(rest []byte) { l.pending = append(l.pending[:0], rest...) }

// drain emits what it safely can of data, and returns the rest.
func (l *lines) drain(data []byte, final bool) []byte {
	for len(data) > 0 {
		cut := l.nextCut(view(data), final)
		if cut == 0 {
			break
		}
		chunk := data[:cut]
		l.covered = 0
		if len(l.spans) > 0 {
			l.covered = max(0, l.spans[len(l.spans)-1].end-cut)
			l.masked = appendMasked(l.masked[:0], view(chunk), l.spans)
			chunk = l.masked
		}
		if len(chunk) > 0 {
			l.emit(chunk)
		}
		data = data[cut:]
	}
	return data
}

// nextCut returns the length of the next chunk of text, or 0 if more is needed, and leaves its secrets in l.spans.
func (l *lines) nextCut(text string, final bool) int {
	l.masker.mu.RLock()
	defer l.masker.mu.RUnlock()
	index := &l.masker.index

	// Any secret that begins in the longest chunk ends within this much text.
	enough := maxLine + 1 + index.longest
	text = text[:min(len(text), enough)]
	limit := min(len(text), maxLine+1)
	if !final {
		limit = min(limit, index.settled(text))
	}
	cut, mustCut := endOfLines(text[:limit]), final || len(text) == enough
	if cut == 0 && !mustCut {
		return 0
	}

	l.spans = l.spans[:0]
	if l.covered > 0 {
		l.spans = append(l.spans, span{-1, l.covered})
	}
	l.spans = index.find(text, l.spans)
	for _, s := range slices.Backward(l.spans) {
		if s.start < cut && cut <= s.end {
			cut = endOfLines(text[:max(s.start, 0)])
		}
	}
	if cut == 0 && mustCut {
		cut = min(len(text), maxLine)
		for back := 1; back < utf8.UTFMax && cut < len(text) && !utf8.RuneStart(text[cut]); back++ {
			cut--
		}
	}
	l.spans = slices.DeleteFunc(l.spans, func(s span) bool { return s.start >= cut })
	return cut
}

func endOfLines(text string) int {
	// The forward search is much the faster on text with no newline at all.
	if strings.IndexByte(text, '\n') < 0 {
		return 0
	}
	return strings.LastIndexByte(text, '\n') + 1
}
