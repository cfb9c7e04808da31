//go:build linux || darwin

package toolbox

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"example.com/dagrun/internal/must"
	"example.com/dagrun/plan"
)

func TestHTTP(t *testing.T) {
	t.Parallel()
	serve := func(handler http.HandlerFunc) *httptest.Server {
		server := httptest.NewServer(handler)
		t.Cleanup(server.Close)
		return server
	}
	site := func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/to":
			http.Redirect(w, r, r.URL.RawQuery, http.StatusFound)
		case "/loop":
			http.Redirect(w, r, "/loop", http.StatusFound)
		case "/large":
			fmt.Fprint(w, strings.Repeat("x", maxContentBytes+1))
		case "/gone":
			http.Error(w, "moved away", http.StatusGone)
		default:
			body, _ := io.ReadAll(r.Body)
			fmt.Fprintf(w, "%s|%s|%s|%s", r.Method, r.Header.Get("Content-Type"), r.Header.Get("X-Key"), body)
		}
	}
	first, second := serve(site), serve(site)
	unlisted := serve(func(http.ResponseWriter, *http.Request) { t.Error("an unlisted host was reached") })
	box := openBox(t, Config{Plan: &plan.Plan{Builtins: []string{"http"}, Hosts: []string{first.Listener.Addr().String(), second.Listener.Addr().String()}}})

	key := map[string]any{"X-Key": "k"}
	wantResult(t, box, "http", plan.Args{"url": first.URL, "body": `{"a":1}`}, `POST|application/json||{"a":1}`)
	wantResult(t, box, "http", plan.Args{"url": first.URL, "method": "put", "body": "a"}, "PUT|||a")
	wantResult(t, box, "http", plan.Args{"url": first.URL + "/to?/", "headers": key}, "GET||k|")
	wantResult(t, box, "http", plan.Args{"url": first.URL + "/to?" + second.URL, "headers": key}, "GET|||")
	for target, want := range map[string]string{
		unlisted.URL: "not among the plan's hosts", first.URL + "/to?" + unlisted.URL: "refused a redirect",
		first.URL + "/loop": "10 redirects", first.URL + "/large": "larger than", "no/scheme": "not a URL",
	} {
		wantFailure(t, box, "http", plan.Args{"url": target}, want)
	}
	body, err := result(t, box, Call{Name: "http", Args: plan.Args{"url": first.URL + "/gone"}})
	if must.Fail(t, err, "410 Gone"); body != "moved away\n" {
		t.Errorf("got body %q", body)
	}
	wantFailure(t, openBox(t, Config{Plan: &plan.Plan{Builtins: []string{"http"}}}), "http", plan.Args{"url": unlisted.URL}, "hosts (none)")
}
