package secret

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
)

const minEnvBytes = 8

// AddEnv masks a variable that nobody declared: all of it if it is Likely, and otherwise only its Passwords.
func (m *Masker) AddEnv(name, value string) {
	if Likely(name, value) {
		m.Add(name, value)
	} else {
		m.AddPasswords(name, value)
	}
}

// Likely reports whether both the name and the value of a variable look secret.
func Likely(name, value string) bool {
	if TellTale(name) {
		return !trivial(strings.TrimSpace(value), minEnvBytes) && !isPath(value)
	}
	return len(locate(value)) > 0 && namesConnection(name)
}

func namesConnection(name string) bool {
	name = strings.ReplaceAll(strings.ToUpper(name), "_", "")
	return strings.HasSuffix(name, "DSN") || strings.Contains(name, "CONNECTIONSTRING") || strings.Contains(name, "CONNSTR")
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
	if endsInSecret(words) {
		return true
	}
	for i, word := range words {
		word = strings.TrimSuffix(word, "S")
		for _, ending := range secretEndings {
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

var secretEndings = [...]string{
	"TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASSPHRASE", "CREDENTIAL", "APIKEY", "SECRETKEY", "ACCESSKEY", "PRIVATEKEY", "ACCOUNTKEY",
}

// endsInSecret knows the words that mean a secret only at the end of a name: REDIS_AUTH, but not SSH_AUTH_SOCK.
func endsInSecret(words []string) bool {
	last, previous := words[len(words)-1], ""
	if len(words) > 1 {
		previous = words[len(words)-2]
	}
	switch last {
	case "KEY":
		// Any vendor's name may come first, so it is the harmless keys that are listed.
		return previous != "" && !identifies(previous) && !slices.Contains(words, "PUBLIC") && (previous != "PRIMARY" || len(words) > 2)
	case "AUTH", "AUTHORIZATION", "WEBHOOK", "CREDS":
		return true
	case "CONFIG", "HEADER", "JSON", "STRING":
		return previous == "AUTH" || previous == "AUTHORIZATION"
	case "URL", "URI":
		return previous == "WEBHOOK" || previous == "HOOK"
	}
	return false
}

// identifies reports whether a key of this kind names or orders something. S is what is left of S3.
func identifies(word string) bool {
	switch word {
	case "CACHE", "RESTORE", "SORT", "PARTITION", "RANGE", "HASH", "SHARD", "FOREIGN", "UNIQUE", "INDEX", "ROW", "LOOKUP", "ID",
		"PUB", "PUBLISHABLE", "HOST", "SITE", "OBJECT", "S", "BUCKET", "STATE", "FILE", "ARTIFACT", "ROUTING", "IDEMPOTENCY", "DEDUP",
		"LOCK", "CONCURRENCY", "PROJECT", "ISSUE", "TICKET", "SPACE", "REPO", "BUILD", "PLAN", "JOB", "STEP", "GROUP", "RESULT",
		"MATRIX", "TAG", "LABEL", "FLAG", "FEATURE", "METRIC", "MESSAGE", "TRANSLATION", "HOT", "PREFIX", "LEADER":
		return true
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
