package llm

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func hang(_ http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	<-r.Context().Done()
}

func TestHangingAndDrippingServersTimeOut(t *testing.T) {
	drip := func(piece string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			for r.Context().Err() == nil {
				_, _ = io.WriteString(w, piece)
				_ = http.NewResponseController(w).Flush()
				select {
				case <-time.After(7 * time.Second):
				case <-r.Context().Done():
				}
			}
		}
	}
	for _, handler := range []http.HandlerFunc{hang, drip(" "), drip(": alive\n\n"), drip(firstEvent)} {
		for _, request := range []Request{question(), streamed(new(strings.Builder))} {
			synctest.Test(t, func(t *testing.T) {
				client, start := inBubble(t, handler), time.Now()
				_, err := client.Complete(t.Context(), request)
				wantError(t, err, "no complete reply within 5m0s")
				if took := time.Since(start); took != defaultTimeout || errors.Is(err, context.DeadlineExceeded) {
					t.Errorf("%v after %s", err, took)
				}
			})
		}
	}
}

func TestCancellationGivesItsCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cause := errors.New("stopped")
		ctx, cancel := context.WithTimeoutCause(t.Context(), time.Second, cause)
		defer cancel()
		if _, err := inBubble(t, hang).Complete(ctx, question()); !errors.Is(err, cause) {
			t.Errorf("got %v", err)
		}
	})
}

func TestServerThatDiesIsRetried(t *testing.T) {
	for _, sent := range []string{"", wholeReply[:20], firstEvent} {
		synctest.Test(t, func(t *testing.T) {
			var calls atomic.Int32
			client := inBubble(t, func(w http.ResponseWriter, r *http.Request) {
				_, _ = io.Copy(io.Discard, r.Body)
				if calls.Add(1) > 1 {
					_, _ = io.WriteString(w, firstEvent+lastEvent)
					return
				}
				if sent != "" {
					_, _ = io.WriteString(w, sent)
					_ = http.NewResponseController(w).Flush()
				}
				panic(http.ErrAbortHandler)
			})
			var seen strings.Builder
			request := streamed(&seen)
			request.OnRestart = seen.Reset
			wantHello(t, client, request)
			if seen.String() != "hello" {
				t.Errorf("streamed %q", seen.String())
			}
		})
	}
}

func TestRetryAfterIsObeyed(t *testing.T) {
	for _, test := range []struct {
		header, value string
		wait          time.Duration
	}{
		{"Retry-After", "7", 7 * time.Second},
		{"Retry-After-Ms", "1500", 1500 * time.Millisecond},
		{"Retry-After", "Sat, 01 Jan 2000 00:00:30 GMT", 30 * time.Second},
		{"Retry-After", "3600", 0}, // too long to wait for
	} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			client := inBubble(t, func(w http.ResponseWriter, r *http.Request) {
				_, _ = io.Copy(io.Discard, r.Body)
				if time.Since(start) == 0 {
					w.Header().Set(test.header, test.value)
					w.WriteHeader(http.StatusTooManyRequests)
				}
				_, _ = io.WriteString(w, wholeReply)
			})
			_, err := client.Complete(t.Context(), streamed(new(strings.Builder)))
			if took := time.Since(start); took != test.wait || (err == nil) != (test.wait > 0) {
				t.Errorf("%s: %v after %s", test.value, err, took)
			}
		})
	}
}
