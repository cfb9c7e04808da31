package cache

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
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
	client   *http.Client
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
	s.client = &http.Client{
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, MaxIdleConnsPerHost: 32, IdleConnTimeout: 30 * time.Second},
		CheckRedirect: func(_ *http.Request, via []*http.Request) error {
			if via[0].Method == http.MethodPut || len(via) > 5 { // a PUT would go on as a GET, and seem to succeed
				return http.ErrUseLastResponse
			}
			return nil
		},
	}
	return s
}

// get copies an object to w, up to limit bytes, and reports whether it could.
func (s *server) get(ctx context.Context, name string, w io.Writer, limit int64) (found bool) {
	s.request(ctx, http.MethodGet, name, nil, 0, func(response *http.Response, timer *transfer) error {
		switch response.StatusCode {
		case http.StatusNotFound:
			return nil
		case http.StatusOK:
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
	s.request(ctx, http.MethodPut, name, body, size, func(response *http.Response, _ *transfer) error {
		if stored = response.StatusCode/100 == 2; !stored {
			s.problems.report(sharedProblem, "cannot upload to the shared cache at %s: %v", s.base.Host, refusal(response))
		}
		return nil
	})
	return stored
}

func refusal(response *http.Response) error {
	code := response.StatusCode
	if code == http.StatusUnauthorized || code == http.StatusForbidden {
		return fmt.Errorf("it answered %d %s; check %s", code, http.StatusText(code), TokenVariable)
	}
	return fmt.Errorf("it answered %d %s", code, http.StatusText(code))
}

// request makes one request, within the patience that is left. An error, also from handle, gives the server up.
func (s *server) request(ctx context.Context, method, name string, body io.Reader, size int64, handle func(*http.Response, *transfer) error) {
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
	request, err := http.NewRequestWithContext(bounded, method, s.base.JoinPath(name).String(), body)
	if err == nil {
		request.ContentLength = size
		err = s.exchange(request, func(response *http.Response) error { return handle(response, timer) })
	}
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

func (s *server) exchange(request *http.Request, handle func(*http.Response) error) error {
	if s.token != "" {
		request.Header.Set("Authorization", "Bearer "+s.token)
	}
	response, err := s.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	err = handle(response)
	_, _ = io.CopyN(io.Discard, response.Body, 4<<10) // an error page that is left unread costs the connection
	return err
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
