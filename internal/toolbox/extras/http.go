package extras

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"example.com/dagrun/internal/toolbox"
)

const maxRedirects = 10

type httpArgs struct {
	URL     string            `json:"url" jsonschema:"The whole URL, starting http:// or https://."`
	Method  string            `json:"method,omitempty" jsonschema:"Default: GET, or POST when there is a body."`
	Body    string            `json:"body,omitempty" jsonschema:"What to send."`
	Headers map[string]string `json:"headers,omitempty" jsonschema:"Request headers, by name."`
}

// web reaches the listed hosts and no others.
type web struct {
	hosts  []string
	client http.Client
}

func newWeb(hosts []string) *web {
	w := &web{hosts: hosts}
	w.client.Transport = &http.Transport{
		Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, IdleConnTimeout: time.Minute, MaxResponseHeaderBytes: 1 << 20,
	}
	w.client.CheckRedirect = func(next *http.Request, earlier []*http.Request) error {
		if len(earlier) > maxRedirects {
			return fmt.Errorf("stopped after %d redirects", maxRedirects)
		}
		if err := w.allow(next.URL); err != nil {
			return fmt.Errorf("refused a redirect: %w", err)
		}
		// Any header may hold a key that was meant for the first server only.
		if first := earlier[0].URL; next.URL.Host != first.Host || next.URL.Scheme != first.Scheme {
			next.Header = http.Header{"Content-Type": next.Header["Content-Type"]}
		}
		return nil
	}
	return w
}

func (w *web) hostList() string { return cmp.Or(strings.Join(w.hosts, ", "), "none") }

func (w *web) allow(target *url.URL) error {
	if target.Scheme != "http" && target.Scheme != "https" || target.Hostname() == "" {
		return fmt.Errorf("%q is not a URL that starts http:// or https://", target.Redacted())
	}
	if !slices.ContainsFunc(w.hosts, func(host string) bool { return hostMatches(host, target) }) {
		return fmt.Errorf("host %s is not among the plan's hosts (%s); add it there to allow it", target.Host, w.hostList())
	}
	return nil
}

// hostMatches takes HOST, HOST:PORT and *.DOMAIN.
func hostMatches(listed string, target *url.URL) bool {
	allowed := url.URL{Host: strings.ToLower(listed)}
	port := cmp.Or(target.Port(), map[string]string{"http": "80", "https": "443"}[target.Scheme])
	if allowed.Port() != "" && allowed.Port() != port {
		return false
	}
	host := strings.ToLower(target.Hostname())
	if domain, wild := strings.CutPrefix(allowed.Hostname(), "*."); wild {
		return strings.HasSuffix(host, "."+domain) && !strings.ContainsAny(host, ":%")
	}
	return host == allowed.Hostname()
}

func (w *web) request(ctx context.Context, args httpArgs) (string, error) {
	method := strings.ToUpper(args.Method)
	if method == "" && args.Body != "" {
		method = http.MethodPost
	}
	request, err := http.NewRequestWithContext(ctx, method, args.URL, strings.NewReader(args.Body))
	if err != nil {
		return "", err
	}
	if err := w.allow(request.URL); err != nil {
		return "", err
	}
	if jsontext.Value(args.Body).IsValid() {
		request.Header.Set("Content-Type", "application/json")
	}
	for name, value := range args.Headers {
		request.Header.Set(name, value)
	}
	reply, err := w.client.Do(request)
	if err != nil {
		return "", err
	}
	defer reply.Body.Close()
	body, err := toolbox.ReadContent(reply.Body, "the reply")
	if err != nil {
		return "", err
	}
	if reply.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s %s: %s", request.Method, request.URL.Redacted(), reply.Status)
	}
	return string(body), err
}
