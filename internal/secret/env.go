package secret

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
)

const minEnvBytes = 8

// AddEnv masks an environment variable that nobody declared, if both its name and its value look secret.
func (m *Masker) AddEnv(name, value string) {
	if Likely(name, value) {
		m.Add(name, value)
	}
}

// Likely reports whether both the name and the value of a variable look secret.
func Likely(name, value string) bool {
	return TellTale(name) && !trivial(strings.TrimSpace(value), minEnvBytes) && !isPath(value)
}

// TellTale reports whether a variable of this name is likely to hold a secret.
func TellTale(name string) bool {
	words := strings.FieldsFunc(strings.ToUpper(name), func(r rune) bool { return !unicode.IsLetter(r) })
	if len(words) == 0 || describesSecret(words[len(words)-1]) {
		return false
	}
	if slices.Contains(words, "TOKENS") && slices.ContainsFunc(words, counts) {
		return false
	}
	for i, word := range words {
		word = strings.TrimSuffix(word, "S")
		for _, ending := range [...]string{"TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASSPHRASE", "CREDENTIAL", "APIKEY", "SECRETKEY", "ACCESSKEY", "PRIVATEKEY"} {
			if strings.HasSuffix(word, ending) {
				return true
			}
		}
		if i > 0 && (word == "KEY" && opens(words[i-1]) || i == len(words)-1 && abbreviates(words[i])) {
			return true
		}
	}
	return false
}

// describesSecret reports whether a name that ends in word says where or what a secret is.
func describesSecret(word string) bool {
	switch word {
	case "FILE", "PATH", "DIR", "NAME", "TYPE", "ENDPOINT", "HELPER", "TTL", "TIMEOUT", "LENGTH", "LIMIT", "COUNT":
		return true
	}
	return false
}

func counts(word string) bool {
	return word == "MAX" || word == "MIN" || word == "NUM" || word == "TOTAL"
}

// opens tells the KEY of API_KEY from that of CACHE_KEY.
func opens(word string) bool {
	switch word {
	case "API", "ACCESS", "PRIVATE", "AUTH", "SIGNING", "ENCRYPTION", "MASTER", "DEPLOY", "SSH", "LICENSE", "ACCOUNT":
		return true
	}
	return false
}

func abbreviates(word string) bool { return word == "PASS" || word == "PWD" || word == "PAT" }

// isPath asks the file system, because a key in base64 may begin with a slash too.
func isPath(value string) bool {
	if !filepath.IsAbs(value) {
		return false
	}
	_, err := os.Lstat(value)
	return err == nil
}
