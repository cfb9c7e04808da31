package fresh

import (
	"encoding/binary"
	"slices"

	"github.com/zeebo/xxh3"

	"example.com/dagrun/internal/record"
)

// A record's checksum is seeded with its format, so that one of an unknown format reads as none.
const (
	firstFormat  = 1
	recordFormat = 2
)

// state is what a task depends on and has made: now, or when it last succeeded.
type state struct {
	parts []part
	// produced are the files of its dependencies that are not among its sources.
	sources, produced, outputs []file
	// flaw says why a success cannot make the task up to date. With doubt, it cannot even stand in a resume.
	flaw  string
	doubt bool
	// older marks a record of the first format.
	older bool
}

// stored is a task's last success, as history has it.
type stored struct {
	record.Success
	state
	output    string
	hasOutput bool
}

func (s *state) lists() [3]*[]file { return [...]*[]file{&s.sources, &s.produced, &s.outputs} }

func (s *state) sameStamps(other *state) bool {
	return slices.Equal(s.sources, other.sources) && slices.Equal(s.produced, other.produced) && slices.Equal(s.outputs, other.outputs)
}

func (s *state) encode(b []byte) []byte {
	b = binary.AppendUvarint(b, uint64(len(s.parts)))
	for _, p := range s.parts {
		b = appendWords(append(appendText(b, p.name), byte(p.kind)), uint64(p.hash))
	}
	for _, files := range s.lists() {
		b = binary.AppendUvarint(b, uint64(len(*files)))
		for _, f := range *files {
			b = appendWords(appendText(b, f.name), f.hash.Hi, f.hash.Lo, uint64(f.stamp))
		}
	}
	return appendFlag(appendText(b, s.flaw), s.doubt)
}

func (s *stored) encode() string {
	b := appendWords(make([]byte, 8, 512), uint64(s.Execution), uint64(s.Fingerprint), uint64(s.Files), uint64(s.Output))
	b = s.state.encode(appendFlag(b, s.Judged))
	if s.hasOutput {
		b = appendText(b, s.output)
	}
	binary.LittleEndian.PutUint64(b, xxh3.HashSeed(b[8:], recordFormat))
	return string(b)
}

func appendText(b []byte, text string) []byte {
	return append(binary.AppendUvarint(b, uint64(len(text))), text...)
}

func appendFlag(b []byte, flag bool) []byte {
	if flag {
		return append(b, 1)
	}
	return append(b, 0)
}

func appendWords(b []byte, words ...uint64) []byte {
	for _, word := range words {
		b = binary.LittleEndian.AppendUint64(b, word)
	}
	return b
}

// begun is what stands in history for a task while an execution is under way, and stays if that does not succeed.
func begun(execution record.Hash) string { return string(appendWords(nil, uint64(execution))) }

// decodeStored reports false for anything but a whole record.
func decodeStored(text string) (s stored, ok bool) {
	d := decoder{rest: text}
	switch sum := d.number(8); {
	case d.rest == "":
		return s, false
	case sum == xxh3.HashStringSeed(d.rest, recordFormat):
		s.Execution, s.Fingerprint, s.Files, s.Output, s.Judged = d.hash(), d.hash(), d.hash(), d.hash(), d.number(1) == 1
		s.state = d.state()
	case sum == xxh3.HashStringSeed(d.rest, firstFormat):
		d.firstFormat = true
		s.state = d.state()
		s.Execution, s.Fingerprint, s.Files = record.Hash(sum), s.fingerprint(), hashFiles(s.outputs)
	default:
		return s, false
	}
	s.hasOutput = d.rest != ""
	if s.hasOutput {
		s.output = d.text()
	}
	return s, !d.short
}

func decodeState(text string) (state, bool) {
	d := decoder{rest: text}
	s := d.state()
	return s, !d.short
}

// decoder reads the fields of a record. Past the end it gives zeros, and sets short.
type decoder struct {
	rest               string
	short, firstFormat bool
}

func (d *decoder) state() (s state) {
	s.parts = make([]part, d.count())
	for i := range s.parts {
		p := &s.parts[i]
		p.name = d.text()
		if d.firstFormat {
			d.take(8) // the high half of a longer hash
		} else {
			p.kind = partKind(d.number(1))
		}
		p.hash = d.hash()
	}
	if d.firstFormat {
		s.sources, s.outputs, s.flaw = d.files(), d.files(), d.text()
		s.older = true
	} else {
		s.sources, s.produced, s.outputs, s.flaw, s.doubt = d.files(), d.files(), d.files(), d.text(), d.number(1) == 1
	}
	return s
}

func (d *decoder) take(n int) (taken string) {
	if n > len(d.rest) {
		d.short = true
		return ""
	}
	taken, d.rest = d.rest[:n], d.rest[n:]
	return taken
}

func (d *decoder) number(size int) uint64 {
	var b [8]byte
	copy(b[:], d.take(size))
	return binary.LittleEndian.Uint64(b[:])
}

func (d *decoder) count() int {
	var n uint64
	if d.firstFormat {
		n = d.number(4)
	} else {
		var size int
		n, size = binary.Uvarint([]byte(d.rest[:min(len(d.rest), binary.MaxVarintLen64)]))
		d.rest, d.short = d.rest[max(size, 0):], d.short || size <= 0
	}
	if n > uint64(len(d.rest)) {
		d.short = true
		return 0
	}
	return int(n)
}

func (d *decoder) text() string { return d.take(d.count()) }

func (d *decoder) hash() record.Hash { return record.Hash(d.number(8)) }

func (d *decoder) files() []file {
	files := make([]file, d.count())
	for i := range files {
		files[i] = file{name: d.text(), hash: xxh3.Uint128{Hi: d.number(8), Lo: d.number(8)}, stamp: stamp(d.number(8))}
	}
	return files
}
