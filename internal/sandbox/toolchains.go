package sandbox

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"

	"example.com/dagrun/internal/environ"
	"example.com/dagrun/internal/paths"
)

var (
	systemFolders = []string{
		"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store", "/gnu/store", "/snap", "/opt/hostedtoolcache",
		"/home/linuxbrew/.linuxbrew", "/sys/devices/system/cpu", "/sys/fs/cgroup", "/sys/kernel/mm/transparent_hugepage",
		"/proc/cpuinfo", "/proc/meminfo", "/proc/stat", "/proc/loadavg", "/proc/uptime", "/proc/version", "/proc/filesystems",
		"/proc/sys/kernel/osrelease", "/proc/sys/kernel/pid_max", "/proc/sys/kernel/random", "/proc/sys/vm", "/proc/sys/net/core",
		"/dev/random", "/dev/urandom", "/etc/resolv.conf",
	}
	// Of these, only what every user may read is readable, which matters when the user is root.
	settingsFolders = []string{"/etc", "/usr/local/etc"}
	systemSecrets   = []string{"/etc/environment", "/usr/src"}

	// homeToolchains and homeCaches are below the home folder. None has a tool's settings, where its tokens are.
	homeToolchains = []string{
		".pyenv", ".rbenv", ".nvm", ".volta", ".asdf", ".tool-versions", ".rustup", ".cargo/bin", ".sdkman/candidates", ".bun/bin",
		".deno/bin", "sdk", "go/bin", ".local/bin", ".local/lib", ".local/pipx", ".local/share/pipx", ".local/share/mise",
		".local/share/fnm", ".local/share/uv/python", ".local/share/uv/tools", ".local/share/virtualenvs",
		".cache/pypoetry/virtualenvs", ".cache/node/corepack", ".cache/ms-playwright",
	}
	homeCaches = []string{
		".cargo/registry", ".cargo/git/checkouts", ".m2/repository", ".npm/_cacache/content-v2",
		".cache/yarn", ".yarn/berry/cache", ".nuget/packages",
	}
	toolchainVariables = []string{
		"GOROOT", "JAVA_HOME", "RUSTUP_HOME", "PYENV_ROOT", "NVM_DIR", "ASDF_DATA_DIR", "MISE_DATA_DIR", "ANDROID_HOME",
		"DOTNET_ROOT", "SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT",
	}
	// prefixParts are what a program needs from the folder above its own bin.
	prefixParts = []string{"lib", "lib64", "libexec", "include", "share", "conf", "release", "ssl", "pyvenv.cfg"}
)

// toolchains is what a command may read outside the copy, and where it finds that.
type toolchains struct {
	readable []string
	// The home folders stand in for the user's. Offline the package caches are linked in; online they must be writable.
	offlineHome, onlineHome string
	golang                  goSettings
}

func (c *Copy) findToolchains() (*toolchains, error) {
	env := c.options.Environ
	t := &toolchains{offlineHome: c.scratch.path("home"), onlineHome: c.scratch.path("home-online")}
	homes := homeFolders(env)
	t.golang = findGo(env, homes[0])
	wanted, caches := slices.Clone(systemFolders), []string{t.golang.modules, t.golang.builds}
	err := errors.Join(c.installSettings(homes[0], t.offlineHome), c.installSettings(homes[0], t.onlineHome))
	for _, name := range slices.Concat(homeToolchains, homeCaches) {
		source := filepath.Join(homes[0], name)
		if rest, ok := strings.CutPrefix(name, ".cargo/"); ok {
			source = filepath.Join(cmp.Or(environ.Get(env, "CARGO_HOME"), filepath.Join(homes[0], ".cargo")), rest)
		}
		if !exists(source) {
			continue
		}
		caches = append(caches, source)
		err = errors.Join(err, link(source, filepath.Join(t.offlineHome, name)))
		if slices.Contains(homeToolchains, name) {
			err = errors.Join(err, link(source, filepath.Join(t.onlineHome, name)))
		}
	}
	if c.usesNpm {
		// npm rewrites its index even to read from it. What is not copied is a miss, which npm reports.
		const index = ".npm/_cacache/index-v5"
		_ = os.CopyFS(filepath.Join(t.offlineHome, index), os.DirFS(filepath.Join(homes[0], index)))
	}
	for _, name := range toolchainVariables {
		wanted = append(wanted, environ.Get(env, name))
	}
	for _, bin := range slices.Concat(filepath.SplitList(environ.Get(env, "PATH")), c.venvHomes) {
		wanted = append(wanted, installation(bin, homes)...)
	}

	hidden := slices.Concat(c.options.Omit, []string{c.options.Project, c.scratch.dir})
	// A toolchain may lie in one of these, but does not bring it along.
	enclosing := slices.Concat(homes, systemSecrets, settingsFolders, []string{filepath.Dir(c.scratch.dir)})
	t.grant(wanted, hidden, enclosing)
	t.grant(caches, c.options.Omit, slices.Concat(enclosing, hidden)) // CI often keeps these inside the project
	for _, dir := range settingsFolders {
		parts, _ := public(dir, slices.Concat(hidden, systemSecrets))
		t.readable = append(t.readable, parts...)
	}
	slices.Sort(t.readable)
	t.readable = slices.Compact(t.readable)
	return t, err
}

func (t *toolchains) grant(paths, hidden, enclosing []string) {
	for _, path := range paths {
		if filepath.IsAbs(path) && exists(path) && resolved(path) != "/" {
			t.readable = append(t.readable, without(resolved(path), hidden, enclosing)...)
		}
	}
}

// homeFolders returns $HOME first.
func homeFolders(env []string) []string {
	var homes []string
	if home := environ.Get(env, "HOME"); filepath.IsAbs(home) {
		homes = append(homes, resolved(home))
	}
	if account, err := user.Current(); err == nil {
		homes = append(homes, resolved(account.HomeDir))
	}
	return append(homes, "/root", "/home")
}

func link(target, name string) error {
	return errors.Join(os.MkdirAll(filepath.Dir(name), 0o700), os.Symlink(target, name))
}

// installation returns a folder of programs, and what they need beside it.
func installation(bin string, homes []string) []string {
	if !filepath.IsAbs(bin) {
		return nil
	}
	bin = resolved(bin)
	prefix := filepath.Dir(bin)
	paths := []string{bin}
	switch {
	case filepath.Base(bin) != "bin" || slices.Contains(homes, prefix) || filepath.Base(prefix) == ".local":
	case exists(prefix, "pkg", "tool") && exists(prefix, "src", "runtime"):
		paths = append(paths, prefix) // a GOROOT
	default:
		for _, part := range prefixParts {
			paths = append(paths, filepath.Join(prefix, part))
		}
	}
	return paths
}

// venvHome returns the folder of the interpreter that a Python virtual environment was made from.
func venvHome(venv string) string {
	text, _ := os.ReadFile(filepath.Join(venv, "pyvenv.cfg"))
	for line := range strings.Lines(string(text)) {
		home, ok := strings.CutPrefix(strings.TrimSpace(line), "home = ")
		if ok && (exists(home, "python3") || exists(home, "python")) {
			return home
		}
	}
	return ""
}

// without returns the parts of path that leave out the other folders. Landlock can only grant, so a folder
// that holds one of them is granted entry by entry. A path below an enclosing folder is kept; one below a hidden folder is not.
func without(path string, hidden, enclosing []string) []string {
	if slices.Contains(enclosing, path) || slices.ContainsFunc(hidden, func(dir string) bool { return paths.Within(dir, path) }) {
		return nil
	}
	if !slices.ContainsFunc(slices.Concat(hidden, enclosing), func(dir string) bool { return paths.Within(path, dir) }) {
		return []string{path}
	}
	var parts []string
	entries, _ := os.ReadDir(path)
	for _, entry := range entries {
		if entry.Type() != fs.ModeSymlink {
			parts = append(parts, without(filepath.Join(path, entry.Name()), hidden, enclosing)...)
		}
	}
	return parts
}

// public returns the parts of path that every user may read, and whether that is all of it.
func public(path string, hidden []string) (parts []string, whole bool) {
	info, err := os.Lstat(path)
	switch {
	case err != nil || slices.Contains(hidden, path) || info.Mode().Perm()&0o004 == 0:
		return nil, false
	case !info.IsDir():
		return []string{path}, true
	}
	entries, err := os.ReadDir(path)
	whole = err == nil
	for _, entry := range entries {
		if entry.Type() != fs.ModeSymlink { // what counts for a link is where it leads
			below, all := public(filepath.Join(path, entry.Name()), hidden)
			parts, whole = append(parts, below...), whole && all
		}
	}
	if whole {
		return []string{path}, true
	}
	return parts, false
}
