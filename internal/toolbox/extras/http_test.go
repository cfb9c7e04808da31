package extras

import (
	"net/url"
	"testing"

	"example.com/dagrun/internal/must"
)

func TestHostMatches(t *testing.T) {
	for _, c := range []struct {
		listed, target string
		want           bool
	}{
		{"a.test", "https://A.test:8443/x", true},
		{"a.test:443", "https://a.test", true},
		{"a.test:443", "http://a.test", false},
		{"a.test", "https://a.test.b.test", false},
		{"a.test", "https://a.test@b.test", false},
		{"*.a.test", "https://x.y.a.test", true},
		{"*.a.test", "https://a.test", false},
		{"*.a.test", "https://xa.test", false},
		{"*.a.test", "https://[::1%25.a.test]", false},
		{"[::1]:80", "http://[::1]", true},
	} {
		target, err := url.Parse(c.target)
		if must.Pass(t, err); hostMatches(c.listed, target) != c.want {
			t.Errorf("%s allows %s: want %v", c.listed, c.target, c.want)
		}
	}
}
