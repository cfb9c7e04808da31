package secret

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
)

func masking(values ...string) *Masker {
	m := new(Masker)
	for i, value := range values {
		m.Add(fmt.Sprint("S", i), value)
	}
	return m
}

func TestMask(t *testing.T) {
	const awkward = `p/é<"😀 w`
	for _, c := range []struct {
		name       string
		secrets    []string
		text, want string
	}{
		{"none", nil, "plain", "plain"},
		{"empty value", []string{"", "\n"}, "a\nb", "a\nb"},
		{"one letter", []string{"x"}, "a x b", "a *** b"},
		{"in an error", []string{"hunter2hunter2"}, `login "hunter2hunter2": denied`, `login "***": denied`},
		{"overlap", []string{"abcdefgh12", "gh12345678"}, "<abcdefgh12345678>", "<***>"},
		{"overlap with itself", []string{"abab"}, "<ababab>", "<***>"},
		{"one inside another", []string{"cde", "abcdefghij"}, "<abcdefghij>", "<***>"},
		{"final newline stays", []string{"token\n"}, "token\nnext", "***\nnext"},
		{"JSON", []string{awkward}, `"p/é<\"😀 w"`, `"***"`},
		{"JSON from Go", []string{awkward}, `"p/é\u003c\"😀 w"`, `"***"`},
		{"JSON from Python", []string{awkward}, `"p/\u00e9<\"\ud83d\ude00 w"`, `"***"`},
		{"JSON from PHP", []string{awkward}, `"p\/\u00e9<\"\ud83d\ude00 w"`, `"***"`},
		{"URL", []string{"a b/c&d"}, "a+b%2Fc%26d a%20b%2Fc%26d a%20b/c%26d", "*** *** ***"},
		{"base64", []string{"hunter2"}, "aHVudGVyMg== aHVudGVyMgo=", "*** ***"},
		{"lines", []string{"first line\n}\n  second line"}, "second line } first line", "*** } ***"},
		{"short lines together", []string{"ab\ncd"}, "ab\ncd ab\\ncd ab\r\ncd ab", "*** *** *** ab"},
		{"JSON leaves", []string{`{"password":"s3cretpw","more":[{"k":"deep one"}],"on":"true"}`}, "password s3cretpw, deep one, true", "password ***, ***, true"},
	} {
		t.Run(c.name, func(t *testing.T) {
			m := masking(c.secrets...)
			if got := m.Mask(c.text); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
			if got := m.Contains(c.text); got != (c.text != c.want) {
				t.Errorf("Contains = %v", got)
			}
		})
	}
}

func TestMaskInsideBase64(t *testing.T) {
	const value = "ghp_0123456789abcdefghij"
	for _, user := range []string{"a:", "ab:", "abc:"} {
		encoded := base64.StdEncoding.EncodeToString([]byte(user + value + "@host"))
		if got := masking(value).Mask(encoded); len(got) > len(encoded)-len(value) {
			t.Errorf("%s: %s is left of %s", user, got, encoded)
		}
	}
}

func TestAddEnv(t *testing.T) {
	const value = "s3cr3t-value"
	for name, want := range map[string]bool{
		"GITHUB_TOKEN": true, "npm_config_authToken": true, "AWS_SECRET_ACCESS_KEY": true, "PGPASSWORD": true, "OPENAI_API_KEY": true,
		"DB_PASS": true, "MYSQL_PWD": true, "TOKEN_2": true, "API_TOKENS": true, "SECRET_KEY_BASE": true,
		"STRIPE_KEY": true, "OPENAI_KEY": true, "COSMOS_PRIMARY_KEY": true, "REDIS_AUTH": true, "npm_config__auth": true,
		"SLACK_WEBHOOK_URL": true, "DISCORD_WEBHOOK": true, "DOCKER_AUTH_CONFIG": true,
		"SORT_KEY": false, "PUBLIC_KEY": false, "NEXT_PUBLIC_MAPS_KEY": false, "PRIMARY_KEY": false, "S3_KEY": false, "KEY": false,
		"SONAR_PROJECT_KEY": false, "XAUTHORITY": false, "GIT_AUTHOR_NAME": false, "AUTH_URL": false, "WEBHOOK_PORT": false,
		"DB_DSN": false, "DB_CONNECTION_STRING": false,
		"TOKENIZERS_PARALLELISM": false, "MAX_TOKENS": false, "TOKEN_FILE": false, "PWD": false, "OLDPWD": false,
		"CACHE_KEY": false, "SSH_AUTH_SOCK": false, "SSH_ASKPASS": false, "SECRET_NAME": false, "PATH": false, "_": false,
	} {
		var m Masker
		if m.AddEnv(name, value); m.Contains(value) != want || m.Empty() == want {
			t.Errorf("%s masked: %v, want %v", name, !want, want)
		}
	}
	for value, want := range map[string]bool{
		"true": false, "short": false, "disabled": false, "1234567890": false, "********": false, t.TempDir(): false,
		"/K7MDENG/bPxRfiCY": true, "12345678901234567890": true,
	} {
		var m Masker
		if m.AddEnv("TOKEN", value); m.Contains(value) != want {
			t.Errorf("%q masked: %v, want %v", value, !want, want)
		}
	}
}

func TestSeal(t *testing.T) {
	var m Masker
	m.Add("KEY", "first")
	m.Add("KEY", "second")
	m.Add("KEY", "first")
	m.Add("task (a)", "third")
	const text = "first second third ***(KEY) *first("
	sealed := m.Seal(text)
	if want := "***(KEY) ***(KEY#2) ***(task+%28a%29) ***()KEY) ****(KEY)("; sealed != want {
		t.Fatalf("sealed %q, want %q", sealed, want)
	}
	if got, missing := m.Unseal(sealed); got != text || missing != nil {
		t.Errorf("restored %q, missing %q", got, missing)
	}

	var later Masker
	later.Add("KEY", "rotated")
	got, missing := later.Unseal(sealed)
	if !strings.HasPrefix(got, "rotated ***(KEY#2) ") || !slices.Equal(missing, []string{"KEY", "task (a)"}) {
		t.Errorf("restored %q, missing %q", got, missing)
	}
	if got, missing := m.Unseal(m.Seal("Zmlyc3Q=(KEY)")); got != "***(KEY)" || missing != nil {
		t.Errorf("a plain mask before a bracket was taken for a label: %q, missing %q", got, missing)
	}
}

func FuzzSeal(f *testing.F) {
	f.Add("a ***(S0) ***( ) ***()", "a")
	f.Add("**pass(", "pass")
	f.Fuzz(func(t *testing.T, text, value string) {
		m := masking(value)
		want := m.Mask(text)
		restored, missing := m.Unseal(m.Seal(text))
		whole := !slices.ContainsFunc(m.index.find(text, nil), func(s span) bool { return m.labels[text[s.start:s.end]] == "" })
		if missing != nil || whole && restored != text {
			t.Errorf("%q (masked %q) came back as %q, missing %q", text, want, restored, missing)
		}
	})
}

func TestConcurrentUse(t *testing.T) {
	var m Masker
	var users sync.WaitGroup
	for i := range 30 {
		users.Go(func() {
			value := strings.Repeat(string(rune('A'+i)), 35-i)
			if m.Add("S", value); m.Mask(value) != mask {
				t.Errorf("%s is not masked", value)
			}
		})
	}
	users.Wait()
}
