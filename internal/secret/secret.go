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
	labels map[string]string   // by value
}

// Add masks value however short it is, and the forms that it takes when it is quoted or encoded.
// Line breaks around the value are no part of it.
func (m *Masker) Add(name, value string) {
	value = strings.Trim(value, "\r\n")
	if value == "" {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if slices.Contains(m.values[name], value) {
		return
	}
	if m.values == nil {
		m.values, m.labels = map[string][]string{}, map[string]string{}
	}
	m.values[name] = append(m.values[name], value)
	if m.labels[value] == "" && name != "" {
		m.labels[value] = label(name, len(m.values[name]))
	}
	eachForm(value, m.index.add)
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
