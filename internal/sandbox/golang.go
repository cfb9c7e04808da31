package sandbox

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"

	"example.com/dagrun/internal/environ"
)

// goSettings says where the go command's caches are, without which its builds are unusably slow.
type goSettings struct{ modules, builds string }

// goEnvFile is where go env -w writes.
func goEnvFile(env []string, home string) string {
	config := cmp.Or(environ.Get(env, "XDG_CONFIG_HOME"), filepath.Join(home, ".config"))
	return cmp.Or(environ.Get(env, "GOENV"), filepath.Join(config, "go", "env"))
}

func findGo(env []string, home string) goSettings {
	text, _ := os.ReadFile(goEnvFile(env, home))
	saved := strings.Split(string(text), "\n")
	get := func(name string) string { return cmp.Or(environ.Get(env, name), environ.Get(saved, name)) }
	gopath, _, _ := strings.Cut(cmp.Or(get("GOPATH"), filepath.Join(home, "go")), string(filepath.ListSeparator))
	return goSettings{
		modules: cmp.Or(get("GOMODCACHE"), filepath.Join(gopath, "pkg", "mod")),
		builds:  cmp.Or(get("GOCACHE"), filepath.Join(cmp.Or(get("XDG_CACHE_HOME"), filepath.Join(home, ".cache")), "go-build")),
	}
}

func (g goSettings) environ(home string, network bool) []string {
	own := filepath.Join(home, ".cache", "go-build")
	env := []string{"GOPATH=" + filepath.Join(home, "go"), "GOCACHE=" + own, "GOCACHEPROG="}
	if self, err := os.Executable(); err == nil && exists(self) {
		words := []string{goQuote(self), helperFlag, goCacheRole, goQuote(own), goQuote(g.builds)}
		env = append(env, "GOCACHEPROG="+strings.Join(words, " "))
	}
	if network || !exists(g.modules) {
		return append(env, "GOMODCACHE="+filepath.Join(home, "go", "pkg", "mod"))
	}
	// The modules were checked against the checksum database when they were downloaded. With this, go mod tidy works offline.
	return append(env, "GOMODCACHE="+g.modules, "GOPROXY=file://"+filepath.Join(g.modules, "cache", "download"), "GONOSUMDB=*")
}

// goQuote quotes a word of GOCACHEPROG, which has no escapes.
func goQuote(word string) string {
	if strings.Contains(word, "'") {
		return `"` + word + `"`
	}
	return "'" + word + "'"
}
