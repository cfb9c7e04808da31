// Package private lists the file names that a model is never shown.
package private

import (
	"slices"
	"strings"
	"unicode"
)

var (
	names = []string{
		".git", ".dagrun", ".ssh", ".aws", ".azure", ".kube", ".gnupg", ".netrc", "_netrc", ".pgpass", ".pypirc", ".git-credentials",
		".vault-token", ".dockercfg", ".htpasswd", "id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "kubeconfig", "master.key", "credentials.toml",
	}
	prefixes = []string{".env", "gha-creds-"}
	suffixes = []string{".env", ".tfstate", ".tfstate.backup"}
)

// IsName reports whether a file or folder of this name may hold credentials or dagrun's state.
// It allows for file systems that ignore case, invisible characters, or dots and spaces at the end.
func IsName(name string) bool {
	name = strings.Map(func(r rune) rune {
		if unicode.Is(unicode.Cf, r) {
			return -1
		}
		return unicode.ToLower(r)
	}, name)
	name = strings.TrimRight(name, ". ")
	return slices.Contains(names, name) ||
		slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) ||
		slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(name, suffix) })
}
