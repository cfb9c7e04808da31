package sandbox

import (
	"path"
	"slices"
	"strings"

	"example.com/dagrun/internal/secret"
)

// isCredentialFile knows the files that builds need, and that only sometimes hold credentials. text is the file's start.
func isCredentialFile(it item, text string) bool {
	switch name := path.Base(it.path); {
	case name == ".npmrc" || name == ".yarnrc" || name == ".yarnrc.yml" || name == "pip.conf" || name == "gradle.properties" ||
		name == "credentials" || path.Ext(name) == ".tfvars":
		return slices.ContainsFunc(strings.Split(text, "\n"), setsSecret)
	case it.dependency || isFixture(it.path):
		return false
	case path.Ext(name) == ".json":
		return strings.Contains(text, "PRIVATE KEY-----") || strings.Contains(text, `"auths"`) && strings.Contains(text, `"auth"`)
	case slices.Contains([]string{".p12", ".pfx", ".jks"}, path.Ext(name)):
		return true
	}
	return strings.HasPrefix(text, "-----BEGIN ") && strings.Contains(text, "PRIVATE KEY")
}

func setsSecret(line string) bool {
	name, value, found := strings.Cut(line, "=")
	if !found {
		name, value, _ = strings.Cut(line, ":")
	}
	return secret.Likely(name, value) && !strings.Contains(value, "${") || secret.WithoutPasswords(line) != ""
}

// isFixture reports whether a key at this path is a test's, which the test needs.
func isFixture(name string) bool {
	return slices.ContainsFunc(strings.Split(name, "/"), func(folder string) bool {
		return folder == "testdata" || folder == "fixtures" || folder == "__fixtures__"
	})
}
