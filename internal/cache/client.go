package cache

import (
	"context"
	"io"
)

// Client speaks HTTP to a shared cache.
type Client interface {
	// Exchange makes a request, and returns its failure or else what handle makes of the response.
	Exchange(ctx context.Context, request Request, handle func(*Response) error) error
	CloseIdleConnections()
}

// NewClient is set by importing package httpclient, which a program whose tasks are never cached does without.
var NewClient func() Client

// Request is a GET or a PUT. Token may be empty.
type Request struct {
	Method, URL, Token string
	Body               io.Reader
	Size               int64
}

// Response is the answer to a Request.
type Response struct {
	StatusCode int
	StatusText string
	Body       io.Reader
}

// The statuses that the cache tells apart.
const (
	statusOK           = 200
	statusUnauthorized = 401
	statusForbidden    = 403
	statusNotFound     = 404
)
