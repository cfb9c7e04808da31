package fresh

import (
	"encoding/binary"
	"slices"

	"github.com/zeebo/xxh3"
)

// recordFormat seeds the checksum, so that a record in any other format reads as none.
const recordFormat = 1

// record is what a task's last success depended on and made.
type record struct {
	definition      []part
	inputs, outputs []file
	// flaw says why this success cannot make the task up to date.
	flaw      string
	output    string
	hasOutput bool
}

func sameStamps(a, b *record) bool {
	return slices.Equal(a.inputs, b.inputs) && slices.Equal(a.outputs, b.outputs)
}

func (r *record) encode() string {
	b := make([]byte, 8, 256)
	b = appendCount(b, len(r.definition))
	for _, p := range r.definition {
		b = appendHash(appendText(b, p.name), p.hash)
	}
	for _, files := range [][]file{r.inputs, r.outputs} {
		b = appendCount(b, len(files))
		for _, f := range files {
			b = binary.LittleEndian.AppendUint64(appendHash(appendText(b, f.name), f.hash), uint64(f.stamp))
		}
	}
	b = appendText(b, r.flaw)
	if r.hasOutput {
		b = appendText(b, r.output)
	}
	binary.LittleEndian.PutUint64(b, xxh3.HashSeed(b[8:], recordFormat))
	return string(b)
}

func appendCount(b []byte, n int) []byte { return binary.LittleEndian.AppendUint32(b, uint32(n)) }

func appendText(b []byte, text string) []byte { return append(appendCount(b, len(text)), text...) }

func appendHash(b []byte, h xxh3.Uint128) []byte {
	return binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(b, h.Hi), h.Lo)
}

// decodeRecord reports false for an empty or damaged record.
func decodeRecord(text string) (r record, ok bool) {
	d := decoder{rest: text}
	if sum := d.number(8); d.short || sum != xxh3.HashStringSeed(d.rest, recordFormat) {
		return record{}, false
	}
	r.definition = make([]part, d.count())
	for i := range r.definition {
		r.definition[i] = part{d.text(), d.hash()}
	}
	r.inputs, r.outputs, r.flaw = d.files(), d.files(), d.text()
	if r.hasOutput = d.rest != ""; r.hasOutput {
		r.output = d.text()
	}
	return r, !d.short
}

// decoder reads the fields of a record. Past the end it gives zeros, and sets short.
type decoder struct {
	rest  string
	short bool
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
	n := d.number(4)
	if n > uint64(len(d.rest)) {
		d.short = true
		return 0
	}
	return int(n)
}

func (d *decoder) text() string { return d.take(d.count()) }

func (d *decoder) hash() xxh3.Uint128 { return xxh3.Uint128{Hi: d.number(8), Lo: d.number(8)} }

func (d *decoder) files() []file {
	files := make([]file, d.count())
	for i := range files {
		files[i] = file{name: d.text(), hash: d.hash(), stamp: stamp(d.number(8))}
	}
	return files
}
