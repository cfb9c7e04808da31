//go:build unix

package e2e

import (
	"bytes"
	"testing"

	"example.com/dagrun/internal/must"
)

func TestAGeneratedDotenvFileThatHoldsASecretIsNotStored(t *testing.T) {
	c := newCheckout(t, `tasks:
- {id: settings, sources: [src], generates: [app.env], run: cp src app.env}
- {id: app, dependencies: [settings], dotenv: [app.env], run: "true"}`)
	c.with("DB_PASSWORD=correct-horse-9").builds("app", "settings")
	must.Contain(t, c.told(), "app.env holds a secret")
	if bytes.Contains(storedIn(c.cacheDir), []byte("correct-horse-9")) {
		t.Error("the cache holds the password")
	}
	c.with("PORT=8080").builds("app", "settings").clone().builds("app")
}
