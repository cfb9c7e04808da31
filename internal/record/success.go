// Package record is what a run keeps of a task beyond its status: what a success rests on, and what takes it back.
package record

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"strconv"

	"github.com/zeebo/xxh3"
)

// Hash identifies a piece of state. Equal states have equal hashes.
type Hash uint64

// Of hashes texts.
func Of(texts ...string) (h Hash) {
	for _, text := range texts {
		h = Hash(xxh3.HashStringSeed(text, uint64(h)+1))
	}
	return h
}

// And returns the hash of h followed by more.
func (h Hash) And(more ...Hash) Hash {
	var word [8]byte
	for _, next := range more {
		binary.LittleEndian.PutUint64(word[:], uint64(next))
		h = Hash(xxh3.HashSeed(word[:], uint64(h)+1))
	}
	return h
}

// MarshalText writes h in hexadecimal, since many readers of JSON round a large number.
func (h Hash) MarshalText() ([]byte, error) { return strconv.AppendUint(nil, uint64(h), 16), nil }

// UnmarshalText reads what MarshalText writes.
func (h *Hash) UnmarshalText(text []byte) error {
	number, err := strconv.ParseUint(string(text), 16, 64)
	*h = Hash(number)
	return err
}

func (h Hash) String() string { return strconv.FormatUint(uint64(h), 16) }

// Success is the record of a task's success. A skip, and a failure that the plan makes up for, have one too, with no result.
type Success struct {
	// Execution is the start of the task that did the work. A task that is up to date keeps the one that it had.
	Execution Hash
	// Fingerprint covers its inputs. Files and Output cover its result.
	Fingerprint, Files, Output Hash
	// Portable is what the task itself adds to the cache keys of its dependents, or zero if that is not known.
	Portable Hash
	// Detail lists the inputs and files one by one, in a form that package fresh knows. It is empty if history has them.
	Detail string
	// Failed marks the record of a failure.
	Failed bool
	// Judged says that a model has found the task's "expect" met.
	Judged bool
	// Assumed marks a dry run's guess that the task will run, and give the result that it gave last time.
	Assumed bool
}

const (
	judgedBit = 1 << iota
	failedBit
	portableBit
	headBytes = 4*8 + 1
)

// MarshalText writes s as one piece of base64, which is quicker to write and to read than an object.
func (s *Success) MarshalText() ([]byte, error) {
	data := make([]byte, 0, headBytes+len(s.Detail))
	for _, h := range [...]Hash{s.Execution, s.Fingerprint, s.Files, s.Output} {
		data = binary.LittleEndian.AppendUint64(data, uint64(h))
	}
	var flags byte
	if s.Judged {
		flags |= judgedBit
	}
	if s.Failed {
		flags |= failedBit
	}
	if s.Portable == 0 {
		data = append(data, flags)
	} else {
		data = binary.LittleEndian.AppendUint64(append(data, flags|portableBit), uint64(s.Portable))
	}
	return base64.RawStdEncoding.AppendEncode(nil, append(data, s.Detail...)), nil
}

// UnmarshalText reads what MarshalText writes.
func (s *Success) UnmarshalText(text []byte) error {
	data, err := base64.RawStdEncoding.AppendDecode(nil, text)
	if err != nil || len(data) < headBytes {
		return errors.New("the record of a success is damaged")
	}
	for i, h := range [...]*Hash{&s.Execution, &s.Fingerprint, &s.Files, &s.Output} {
		*h = Hash(binary.LittleEndian.Uint64(data[8*i:]))
	}
	flags, rest := data[headBytes-1], data[headBytes:]
	if flags&portableBit != 0 && len(rest) >= 8 {
		s.Portable, rest = Hash(binary.LittleEndian.Uint64(rest)), rest[8:]
	}
	s.Judged, s.Failed, s.Detail = flags&judgedBit != 0, flags&failedBit != 0, string(rest)
	return nil
}

// Upstream is what one dependency contributes to a task's inputs.
type Upstream struct {
	Task string `json:"task"`
	Hash Hash   `json:"hash"`
	// Why explains a change of Hash, if this run knows of a task behind it that ran.
	Why string `json:"why,omitzero"`
	// Assumed names a task behind it whose result a dry run had to guess.
	Assumed string `json:"-"`
	// Unknown says that there was nothing to guess that result from, so that Hash means nothing.
	Unknown bool `json:"-"`
}
