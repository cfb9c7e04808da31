package secret

import (
	"cmp"
	"math/bits"
	"slices"
	"strings"
)

const (
	gramBytes  = 4
	minWindow  = 8
	maxWindow  = 32
	filterBits = 18
)

// span is the part of a text from start up to end.
type span struct{ start, end int }

// index finds many strings in one pass that skips most of the text. Every indexed string is at
// least window bytes long, so it is enough to look at one 4-byte gram in each window.
type index struct {
	forms     map[string]bool
	short     []string // too short to skip over, so searched for one by one
	multiline []string
	longest   int

	window  int
	filter  *[1 << filterBits / 64]uint64 // a bit for the hash of each key of offsets
	offsets map[uint32]uint32             // by gram, a bit for each place that it has in some first window
	lengths map[string][]int              // by first window
}

func (x *index) add(form string) {
	if form == "" || x.forms[form] {
		return
	}
	if x.forms == nil {
		x.forms = map[string]bool{}
	}
	x.forms[form] = true
	x.longest = max(x.longest, len(form))
	if strings.Contains(form, "\n") {
		x.multiline = append(x.multiline, form)
	}
	switch {
	case len(form) < minWindow:
		x.short = append(x.short, form)
	case x.window == 0 || len(form) < x.window:
		x.rebuild(min(len(form), maxWindow))
	default:
		x.insert(form)
	}
}

func (x *index) rebuild(window int) {
	x.window, x.offsets, x.lengths = window, map[uint32]uint32{}, map[string][]int{}
	if x.filter == nil {
		x.filter = new([1 << filterBits / 64]uint64)
	}
	for form := range x.forms {
		if len(form) >= minWindow {
			x.insert(form)
		}
	}
}

func (x *index) insert(form string) {
	head := form[:x.window]
	if !slices.Contains(x.lengths[head], len(form)) {
		x.lengths[head] = append(x.lengths[head], len(form))
	}
	for offset := range x.window - gramBytes + 1 {
		g := gram(head[offset:])
		x.offsets[g] |= 1 << offset
		x.filter[hash(g)/64] |= 1 << (hash(g) % 64)
	}
}

func gram(s string) uint32 {
	_ = s[3]
	return uint32(s[0]) | uint32(s[1])<<8 | uint32(s[2])<<16 | uint32(s[3])<<24
}

func hash(gram uint32) uint32 { return gram * 0x9E3779B1 >> (32 - filterBits) }

// find adds every occurrence in text to spans, and returns them in order with overlaps joined.
func (x *index) find(text string, spans []span) []span {
	for _, form := range x.short {
		for from := 0; ; from++ {
			at := strings.Index(text[from:], form)
			if at < 0 {
				break
			}
			from += at
			spans = append(spans, span{from, from + len(form)})
		}
	}
	if x.window > 0 {
		stride := x.window - gramBytes + 1
		for at := x.skip(text, 0, stride); at >= 0; at = x.skip(text, at+stride, stride) {
			spans = x.match(text, at, spans)
		}
	}
	return join(spans)
}

// skip returns the first sampled place, from at on, that may be inside a secret, or -1.
func (x *index) skip(text string, at, stride int) int {
	filter := x.filter
	for ; at <= len(text)-gramBytes; at += stride {
		if h := hash(gram(text[at : at+gramBytes])); filter[h/64]&(1<<(h%64)) != 0 {
			return at
		}
	}
	return -1
}

func (x *index) match(text string, at int, spans []span) []span {
	for offsets := x.offsets[gram(text[at:])]; offsets != 0; offsets &= offsets - 1 {
		start := at - bits.TrailingZeros32(offsets)
		if start < 0 || start+x.window > len(text) {
			continue
		}
		for _, length := range x.lengths[text[start:start+x.window]] {
			if end := start + length; end <= len(text) && x.forms[text[start:end]] {
				spans = append(spans, span{start, end})
			}
		}
	}
	return spans
}

func join(spans []span) []span {
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	joined := spans[:0]
	for _, s := range spans {
		if last := len(joined) - 1; last >= 0 && s.start < joined[last].end {
			joined[last].end = max(joined[last].end, s.end)
		} else {
			joined = append(joined, s)
		}
	}
	return joined
}

// settled returns how much of text is certain not to begin a multi-line secret that later text completes.
func (x *index) settled(text string) int {
	settled := len(text)
	for _, form := range x.multiline {
		firstLine := form[:strings.IndexByte(form, '\n')+1]
		for from := max(0, len(text)-len(form)+1); from < settled; from++ {
			at := strings.Index(text[from:], firstLine)
			if at < 0 {
				break
			}
			if from += at; strings.HasPrefix(form, text[from:]) {
				settled = min(settled, from)
			}
		}
	}
	return settled
}
