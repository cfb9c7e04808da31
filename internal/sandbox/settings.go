package sandbox

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"example.com/dagrun/internal/secret"
)

// installSettings gives a stand-in home folder the user's choice of registries and build flags. A package cache is
// keyed by registry, so it is useless without them. No line with a credential is taken.
func (c *Copy) installSettings(usersHome, home string) error {
	goSetting := func(key string) bool { return key != "GOTMPDIR" && key != "GOAUTH" }
	npmSetting := func(key string) bool { return key == "registry" || strings.HasSuffix(key, ":registry") }
	pipSetting := func(key string) bool { return strings.HasPrefix(key, "[") || key == "index-url" }
	const pipFile = ".config/pip/pip.conf"
	return errors.Join(
		c.copySettings(goEnvFile(c.options.Environ, usersHome), filepath.Join(home, ".config/go/env"), goSetting),
		c.copySettings(filepath.Join(usersHome, ".npmrc"), filepath.Join(home, ".npmrc"), npmSetting),
		c.copySettings(filepath.Join(usersHome, pipFile), filepath.Join(home, pipFile), pipSetting))
}

func (c *Copy) copySettings(from, to string, wanted func(key string) bool) error {
	text, _ := os.ReadFile(from) // most users have none
	var kept []byte
	for line := range strings.Lines(string(text)) {
		key, _, _ := strings.Cut(line, "=")
		if wanted(strings.TrimSpace(key)) && !c.options.HoldsSecret(line) && secret.WithoutPasswords(line) == "" {
			kept = append(kept, line...)
		}
	}
	return errors.Join(os.MkdirAll(filepath.Dir(to), 0o700), os.WriteFile(to, kept, 0o600))
}
