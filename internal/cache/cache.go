// Package cache keeps the results of tasks: in a folder that all of a user's checkouts share, and on an HTTP server.
//
// Both hold two kinds of object. KEY.result describes one result, and SHA256.content is its files, end to end.
// Nothing is changed in place, and every object is verified when it is read.
package cache

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync"
)

// Store is a cache of results. It is safe for concurrent use, also by several processes, any of which may be killed.
//
// A store may forget a result at any time, but never gives one that differs from what was put. So a failure is a miss,
// and no fault of a run: it is reported once, by Problems.
type Store interface {
	// Get returns the result that was put under key, or nil. It asks the shared cache if the local one has none.
	Get(ctx context.Context, key Key) *Result
	// Local is Get without the shared cache, and gives a result whose content is gone too.
	Local(key Key) *Result
	// Open returns the verified content of a result from Get, or nil. What came from the shared cache is then kept locally.
	Open(ctx context.Context, result *Result) io.ReadCloser
	// Draft starts the content of a new result, or returns nil. Nobody sees it before Put.
	Draft() *Draft
	// Put stores a result locally, in place of any with its key. content is nil if it has none, or that is stored already.
	Put(result *Result, content *Draft)
	// Share uploads a result that has been put, if the shared cache may be written. It does not wait, but wait does.
	Share(result *Result) (wait func())
	// Drain waits for the uploads. It gives up those that are left when ctx ends, or after a bounded time.
	Drain(ctx context.Context)
	// Problems returns what has gone wrong since the last call, for the user. Each kind is told once.
	Problems() []string
}

// Open returns the store that cfg describes. It touches nothing until it is used.
func Open(cfg Config) Store {
	s := &store{readOnly: cfg.ReadOnly, disk: &disk{dir: cfg.Dir, limit: cfg.Limit}}
	if cfg.URL != nil && NewClient != nil {
		s.server = newServer(cfg, &s.problems)
	}
	return s
}

type store struct {
	problems
	readOnly bool
	disk     *disk
	// server is nil without a shared cache.
	server *server
}

func (s *store) Get(ctx context.Context, key Key) *Result {
	local := s.Local(key)
	if local != nil && (local.Rejected || local.Size == 0 || s.disk.has(local.Content.contentName())) {
		if !s.readOnly {
			s.disk.touch(key.resultName())
		}
		return local
	}
	if s.server == nil {
		return nil
	}
	var text bytes.Buffer
	if !s.server.get(ctx, key.resultName(), &text, maxResultBytes) {
		return nil
	}
	result := decode(key, text.Bytes())
	if result == nil {
		s.damaged(key.resultName())
		return nil
	}
	result.Shared = true
	return result
}

func (s *store) Local(key Key) *Result { return decode(key, s.disk.read(key.resultName())) }

func (s *store) damaged(name string) {
	s.report(sharedProblem, "the shared cache holds a damaged %s, which is ignored", name)
}

func (s *store) Open(ctx context.Context, result *Result) io.ReadCloser {
	content := s.openContent(ctx, result)
	if content != nil && result.Shared {
		s.Put(result, nil)
	}
	return content
}

func (s *store) openContent(ctx context.Context, result *Result) io.ReadCloser {
	if result.Size == 0 {
		return io.NopCloser(&bytes.Buffer{})
	}
	if file := s.disk.openVerified(result.Content); file != nil {
		return file
	}
	if s.server == nil {
		return nil
	}
	draft := s.Draft()
	if draft == nil {
		return nil
	}
	defer draft.Discard()
	name := result.Content.contentName()
	if !s.server.get(ctx, name, draft, result.Size) {
		s.check(draft.out.Flush())
		return nil
	}
	if draft.digest() != result.Content {
		s.damaged(name)
		return nil
	}
	file, err := draft.reopen()
	if err != nil {
		s.check(err)
		return nil
	}
	s.check(s.disk.adopt(draft, name))
	return file
}

func (s *store) Draft() *Draft {
	if s.readOnly {
		return nil
	}
	draft, err := s.disk.draft()
	if err != nil {
		s.unwritable(err)
	}
	return draft
}

func (s *store) Put(result *Result, content *Draft) {
	if content != nil {
		defer content.Discard()
		result.Content, result.Size = content.digest(), content.size
	}
	text, err := result.encode()
	if err == nil && content != nil && content.size > 0 {
		err = s.disk.adopt(content, result.Content.contentName())
	}
	if err == nil && !s.readOnly {
		err = s.disk.write(result.Key.resultName(), text)
	}
	s.check(err)
}

func (s *store) check(err error) {
	if errors.Is(err, errTooLarge) {
		s.report(sizeProblem, "a result is larger than the whole cache, and is not kept; raise %s", SizeVariable)
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) { // the cache has been emptied meanwhile
		s.unwritable(err)
	}
}

func (s *store) unwritable(err error) {
	s.report(localProblem, "cannot write to the cache (%v); set %s to a folder that has room and may be written", err, DirVariable)
}

func (s *store) Share(result *Result) (wait func()) {
	text, err := result.encode()
	if s.server == nil || !s.server.writable || s.readOnly || err != nil {
		return func() {}
	}
	return s.server.inBackground(func(ctx context.Context) {
		// The content goes first, so that nobody finds a result without it.
		if result.Size == 0 || s.uploadContent(ctx, result) {
			s.server.put(ctx, result.Key.resultName(), bytes.NewReader(text), int64(len(text)))
		}
	})
}

func (s *store) uploadContent(ctx context.Context, result *Result) bool {
	return s.server.once(result.Content, func() bool {
		file := s.disk.openVerified(result.Content)
		if file == nil {
			return false
		}
		defer file.Close()
		return s.server.put(ctx, result.Content.contentName(), file, result.Size)
	})
}

func (s *store) Drain(ctx context.Context) {
	if s.server != nil {
		s.server.drain(ctx)
	}
}

// Key is a SHA-256: of the inputs of a task, or of content.
type Key [sha256.Size]byte

func (k Key) resultName() string { return k.String() + resultSuffix }

func (k Key) contentName() string { return k.String() + contentSuffix }

const (
	resultSuffix  = ".result"
	contentSuffix = ".content"
)

type problemKind uint8

const (
	localProblem problemKind = iota
	sizeProblem
	sharedProblem
)

// problems keeps the first of each kind until it is asked for.
type problems struct {
	mu     sync.Mutex
	seen   [sharedProblem + 1]bool
	untold []string
}

func (p *problems) report(kind problemKind, format string, args ...any) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.seen[kind] {
		p.seen[kind], p.untold = true, append(p.untold, fmt.Sprintf(format, args...))
	}
}

func (p *problems) Problems() (untold []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	untold, p.untold = p.untold, nil
	return untold
}
