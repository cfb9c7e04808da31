// Package secret masks secret values in text and in streams.
package secret

import (
	"slices"
	"strings"
	"sync"
	"unsafe"
)

const mask = "***"

// Masker hides the secrets that it has been given. The zero value is ready, and is safe for concurrent use.
type Masker struct {
	mu     sync.RWMutex
	index  index
	values map[string][]string // by name, in the order added
	labels map[string]string   // by masked text; empty for a secret with no name
}

// Add masks value however short it is, the Passwords in it, and the forms that these take when quoted or encoded.
// Line breaks around the value are no part of it.
func (m *Masker) Add(name, value string) { m.add(name, value, true) }

// AddPasswords masks the Passwords in value, and leaves the rest of it, such as the host, readable.
func (m *Masker) AddPasswords(name, value string) { m.add(name, value, false) }

func (m *Masker) add(name, value string, whole bool) {
	value = strings.Trim(value, "\r\n")
	inside := parts(value)
	if value == "" || !whole && len(inside) == 0 {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.values == nil {
		m.values, m.labels = map[string][]string{}, map[string]string{}
	}
	if !slices.Contains(m.values[name], value) {
		m.values[name] = append(m.values[name], value)
	}
	nth := slices.Index(m.values[name], value) + 1
	if whole {
		m.hide(value, label{name, nth, 0})
	}
	for i, p := range inside {
		if p.masked {
			m.hide(p.text, label{name, nth, i + 1})
		}
	}
}

func (m *Masker) hide(text string, l label) {
	known, indexed := m.labels[text]
	if !indexed {
		eachForm(text, m.index.add)
	}
	if known == "" {
		m.labels[text] = l.String()
	}
}

// Empty reports whether there is nothing to mask.
func (m *Masker) Empty() bool {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return len(m.values) == 0
}

// Contains reports whether Mask would hide any of text.
func (m *Masker) Contains(text string) bool {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return len(m.index.find(text, nil)) > 0
}

// Mask replaces each secret in text, or each run of overlapping secrets, with "***".
func (m *Masker) Mask(text string) string {
	m.mu.RLock()
	spans := m.index.find(text, nil)
	m.mu.RUnlock()
	if len(spans) == 0 {
		return text
	}
	return string(appendMasked(nil, text, spans))
}

// appendMasked takes a span that starts before text as the rest of one that is already masked.
func appendMasked(out []byte, text string, spans []span) []byte {
	done := 0
	for _, s := range spans {
		if s.start >= 0 {
			out = append(append(out, text[done:s.start]...), mask...)
		}
		done = min(s.end, len(text))
	}
	return append(out, text[done:]...)
}

// view spares a stream a copy of all its bytes. The result must not outlive the call that was given data.
func view(data []byte) string { return unsafe.String(unsafe.SliceData(data), len(data)) }
