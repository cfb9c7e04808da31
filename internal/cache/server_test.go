package cache

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"example.com/dagrun/internal/cache/cachetest"
	"example.com/dagrun/internal/must"
)

func openShared(t *testing.T, url, token string, write bool) Store {
	return Open(must.Get(Configure([]string{DirVariable + "=" + t.TempDir(), URLVariable + "=" + url, TokenVariable + "=" + token}, write)))
}

func upload(t *testing.T, s Store, name, content string) {
	s.Share(put(s, name, content))
	s.Drain(t.Context())
}

func TestResultsTravelThroughNginx(t *testing.T) {
	server := cachetest.Nginx(t)
	large := strings.Repeat("0123456789", 300_000)
	writer := openShared(t, server.URL, cachetest.Token, true)
	upload(t, writer, "a", large)
	upload(t, writer, "none", "")

	reader := openShared(t, server.URL, "", false)
	must.Equal(t, reader.Get(t.Context(), keyOf("a")).Shared, true)
	must.Equal(t, fetch(t, reader, "a") == large, true)
	must.Equal(t, fetch(t, reader, "none")+fetch(t, reader, "b"), miss)
	must.Equal(t, reader.Get(t.Context(), keyOf("a")).Shared, false)
	must.Equal(t, fmt.Sprint(writer.Problems(), reader.Problems()), "[] []")
}

func TestNothingIsUploadedUnlessAsked(t *testing.T) {
	server := cachetest.Nginx(t)
	upload(t, openShared(t, server.URL, cachetest.Token, false), "a", "content")
	must.Equal(t, len(server.Objects("")), 0)

	refused := openShared(t, server.URL, "another-token", true)
	upload(t, refused, "a", "content")
	upload(t, refused, "b", "other")
	problems := refused.Problems()
	must.Equal(t, len(problems)+len(server.Objects("")), 1)
	must.Contain(t, problems, "403 Forbidden; check "+TokenVariable)
}

func TestDamageOnTheServerIsAMissThatAWriterMends(t *testing.T) {
	for _, suffix := range []string{resultSuffix, contentSuffix} {
		server := cachetest.Nginx(t)
		upload(t, openShared(t, server.URL, cachetest.Token, true), "a", "content")
		must.Pass(t, os.WriteFile(server.Objects(suffix)[0], []byte("CONTENT"), 0o600))
		s := openShared(t, server.URL, cachetest.Token, true)
		must.Equal(t, fetch(t, s, "a"), miss)
		must.Contain(t, s.Problems(), "damaged")

		upload(t, s, "a", "content")
		must.Equal(t, fetch(t, openShared(t, server.URL, "", false), "a"), "content")
	}
}

func TestARedirectedUploadIsNoSuccess(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/login" {
			http.Redirect(w, r, "/login", http.StatusFound)
		}
	}))
	defer server.Close()
	s := openShared(t, server.URL, "", true)
	upload(t, s, "a", "content")
	must.Contain(t, s.Problems(), "302 Found")
}

// scripted stands in for the network, so that a test can run on a virtual clock.
type scripted func(*http.Request) (*http.Response, error)

func (s scripted) RoundTrip(r *http.Request) (*http.Response, error) { return s(r) }

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// paced gives size bytes every second, for ever.
type paced struct {
	ctx  context.Context
	size int
}

func (p paced) Read(data []byte) (int, error) {
	n := min(p.size, len(data))
	return n, pause(p.ctx, time.Duration(n)*time.Second/time.Duration(p.size))
}

func scriptedStore(t *testing.T, script scripted) *store {
	s := openShared(t, "http://127.0.0.1/cache?signature=hidden", "", true).(*store)
	// This package's own tests cannot import httpclient, which imports it.
	reflect.ValueOf(s.server.client).FieldByName("Client").Interface().(*http.Client).Transport = script
	return s
}

func TestABadServerCostsOneProblemAndABoundedWait(t *testing.T) {
	answer := func(status int, body io.Reader) *http.Response {
		return &http.Response{StatusCode: status, Body: io.NopCloser(body)}
	}
	for want, script := range map[string]scripted{
		"connection refused": func(*http.Request) (*http.Response, error) { return nil, errors.New("connection refused") },
		"502 Bad Gateway":    func(*http.Request) (*http.Response, error) { return answer(502, http.NoBody), nil },
		"too slow (hangs)":   func(r *http.Request) (*http.Response, error) { return nil, pause(r.Context(), time.Hour) },
		"too slow (trickles)": func(r *http.Request) (*http.Response, error) {
			return answer(200, paced{r.Context(), 10}), nil
		},
		"too slow (always late)": func(r *http.Request) (*http.Response, error) {
			if err := pause(r.Context(), 3*time.Second); err != nil {
				return nil, err
			}
			return answer(map[string]int{http.MethodGet: 404, http.MethodPut: 201}[r.Method], http.NoBody), nil
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			s, began := scriptedStore(t, script), time.Now()
			for i := range 50 {
				name := fmt.Sprint(i)
				must.Equal(t, fetch(t, s, name), miss)
				s.Share(put(s, name, name))
			}
			s.Drain(t.Context())
			problems := s.Problems()
			cause, _, _ := strings.Cut(want, " (")
			if must.Contain(t, problems, cause); len(problems) != 1 || strings.Contains(problems[0], "hidden") || time.Since(began) > 8*time.Second {
				t.Errorf("%s: %q after %v", want, problems, time.Since(began))
			}
			must.Equal(t, fetch(t, s, "7"), "7")
		})
	}
}

func TestALargeFileMayTakeItsTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := scriptedStore(t, func(r *http.Request) (*http.Response, error) {
			return &http.Response{StatusCode: 200, Body: io.NopCloser(paced{r.Context(), 1 << 20})}, nil
		})
		must.Equal(t, s.server.get(t.Context(), "large", io.Discard, 100<<20), true)
		must.Equal(t, len(s.Problems()), 0)
	})
}

func TestTheWaitForUploadsEnds(t *testing.T) {
	for _, limit := range []time.Duration{time.Second, time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			s := scriptedStore(t, func(r *http.Request) (*http.Response, error) {
				if err := pause(r.Context(), requestTime-time.Millisecond); err != nil {
					return nil, err
				}
				return &http.Response{StatusCode: 201, Body: http.NoBody}, nil
			})
			began := time.Now()
			for i := range 600 {
				s.Share(&Result{Key: keyOf(fmt.Sprint(i))})
			}
			must.Equal(t, time.Since(began), 0)
			ctx, cancel := context.WithTimeout(t.Context(), limit)
			defer cancel()
			s.Drain(ctx)
			must.Equal(t, time.Since(began), min(limit, maxDrain))
		})
	}
}
