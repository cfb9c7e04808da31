// Package httpclient lets a program that imports it reach a shared cache. It is apart because net/http is a large part of a small program.
package httpclient

import (
	"context"
	"io"
	"net/http"
	"time"

	"example.com/dagrun/internal/cache"
)

func init() { cache.NewClient = newClient }

type client struct{ *http.Client }

func newClient() cache.Client {
	c := &http.Client{
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, MaxIdleConnsPerHost: 32, IdleConnTimeout: 30 * time.Second},
		CheckRedirect: func(_ *http.Request, via []*http.Request) error {
			if via[0].Method == http.MethodPut || len(via) > 5 { // a PUT would go on as a GET, and seem to succeed
				return http.ErrUseLastResponse
			}
			return nil
		},
	}
	return client{c}
}

func (c client) Exchange(ctx context.Context, r cache.Request, handle func(*cache.Response) error) error {
	request, err := http.NewRequestWithContext(ctx, r.Method, r.URL, r.Body)
	if err != nil {
		return err
	}
	request.ContentLength = r.Size
	if r.Token != "" {
		request.Header.Set("Authorization", "Bearer "+r.Token)
	}
	response, err := c.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	err = handle(&cache.Response{StatusCode: response.StatusCode, StatusText: http.StatusText(response.StatusCode), Body: response.Body})
	_, _ = io.CopyN(io.Discard, response.Body, 4<<10) // an error page that is left unread costs the connection
	return err
}
