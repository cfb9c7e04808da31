package cache

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"sync"
	"time"
)

const (
	parallelUploads = 4
	// maxDrain is how long a run that has ended waits for uploads which are making good progress.
	maxDrain = 2 * time.Minute
)

// server is the shared cache. Once it has failed or been too slow, it is left alone.
type server struct {
	base     *url.URL
	token    string
	writable bool
	client   Client
	problems *problems
	patience patience

	// alive ends when the server is given up, and every request with it.
	alive   context.Context
	abandon context.CancelFunc
	turns   chan struct{}
	uploads sync.WaitGroup
	// uploaded holds, by digest, the function that uploads that content.
	uploaded sync.Map
}

func newServer(cfg Config, problems *problems) *server {
	s := &server{base: cfg.URL, token: cfg.Token, writable: cfg.Write, problems: problems, turns: make(chan struct{}, parallelUploads)}
	s.alive, s.abandon = context.WithCancel(context.Background())
	s.client = NewClient()
	return s
}

// get copies an object to w, up to limit bytes, and reports whether it could.
func (s *server) get(ctx context.Context, name string, w io.Writer, limit int64) (found bool) {
	s.request(ctx, "GET", name, nil, 0, func(response *Response, timer *transfer) error {
		switch response.StatusCode {
		case statusNotFound:
			return nil
		case statusOK:
			_, err := io.Copy(w, timer.watch(io.LimitReader(response.Body, limit)))
			found = err == nil
			return timer.readError
		}
		return refusal(response)
	})
	return found
}

// put uploads an object, and reports whether it could. A refusal may be for this object alone, so others are still tried.
func (s *server) put(ctx context.Context, name string, body io.Reader, size int64) (stored bool) {
	s.request(ctx, "PUT", name, body, size, func(response *Response, _ *transfer) error {
		if stored = response.StatusCode/100 == 2; !stored {
			s.problems.report(sharedProblem, "cannot upload to the shared cache at %s: %v", s.base.Host, refusal(response))
		}
		return nil
	})
	return stored
}

func refusal(response *Response) error {
	code := response.StatusCode
	if code == statusUnauthorized || code == statusForbidden {
		return fmt.Errorf("it answered %d %s; check %s", code, response.StatusText, TokenVariable)
	}
	return fmt.Errorf("it answered %d %s", code, response.StatusText)
}

// request makes one request, within the patience that is left. An error, also from handle, gives the server up.
func (s *server) request(ctx context.Context, method, name string, body io.Reader, size int64, handle func(*Response, *transfer) error) {
	if s.alive.Err() != nil {
		return
	}
	bounded, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(s.alive, func() { cancel(nil) })()
	timer := s.patience.begin(func() { cancel(errSlow) })
	defer timer.end()
	if body != nil {
		body = timer.watch(body)
	}
	request := Request{Method: method, URL: s.base.JoinPath(name).String(), Token: s.token, Body: body, Size: size}
	err := s.client.Exchange(bounded, request, func(response *Response) error { return handle(response, timer) })
	if err == nil || ctx.Err() != nil {
		return
	}
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err // without the address, whose query may hold a secret
	}
	if errors.Is(context.Cause(bounded), errSlow) {
		err = errSlow
	}
	s.giveUp(err)
}

func (s *server) giveUp(cause error) {
	if s.alive.Err() == nil {
		s.problems.report(sharedProblem, "going on without the shared cache at %s: %v", s.base.Host, cause)
		s.abandon()
	}
}

// inBackground starts an upload, once it is its turn.
func (s *server) inBackground(upload func(context.Context)) (wait func()) {
	done := make(chan struct{})
	s.uploads.Go(func() {
		defer close(done)
		s.turns <- struct{}{}
		defer func() { <-s.turns }()
		if s.alive.Err() == nil {
			upload(s.alive)
		}
	})
	return func() { <-done }
}

// once uploads the content that several results may have in common a single time.
func (s *server) once(digest Key, upload func() bool) bool {
	first, _ := s.uploaded.LoadOrStore(digest, sync.OnceValue(upload))
	return first.(func() bool)()
}

func (s *server) drain(ctx context.Context) {
	defer s.client.CloseIdleConnections()
	defer context.AfterFunc(ctx, s.abandon)()
	defer time.AfterFunc(maxDrain, func() { s.giveUp(fmt.Errorf("the uploads took more than %v after the run", maxDrain)) }).Stop()
	s.uploads.Wait()
}
