package cache

import (
	"fmt"
	"math"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"unicode"

	"github.com/dustin/go-humanize"

	"example.com/dagrun/internal/environ"
	"example.com/dagrun/internal/option"
)

// The variables that Configure reads.
const (
	DirVariable   = "DAGRUN_CACHE_DIR"
	SizeVariable  = "DAGRUN_CACHE_SIZE"
	URLVariable   = "DAGRUN_CACHE_URL"
	TokenVariable = "DAGRUN_CACHE_TOKEN"
)

const defaultLimit = 10_000_000_000

// WriteOption is the setting behind Config.Write.
var WriteOption = option.New("Options.CacheWrite", "--cache-write")

// Config says where results are kept.
type Config struct {
	// Dir is the local cache, which keeps to Limit bytes.
	Dir   string
	Limit int64
	// URL is the shared cache, or nil. It is only read, unless Write is set.
	URL   *url.URL
	Token string
	Write bool
	// ReadOnly creates no file, and uploads nothing.
	ReadOnly bool
}

// Configure reads the settings from an environment.
func Configure(env []string, write bool) (Config, error) {
	cfg := Config{Dir: Folder(env), Limit: defaultLimit, Token: strings.TrimSpace(environ.Get(env, TokenVariable)), Write: write}
	if text := environ.Get(env, SizeVariable); text != "" {
		limit, err := humanize.ParseBytes(text)
		if err != nil || limit == 0 || limit > math.MaxInt64 {
			return cfg, fmt.Errorf("%s is %q; write a size such as 500MB or 20GB", SizeVariable, text)
		}
		cfg.Limit = int64(limit)
	}
	address := strings.TrimSpace(environ.Get(env, URLVariable))
	if address == "" {
		if write {
			return cfg, fmt.Errorf("%s needs a shared cache; set %s", WriteOption, URLVariable)
		}
		return cfg, nil
	}
	parsed, err := url.Parse(address)
	if err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Host == "" {
		return cfg, fmt.Errorf("%s is not an HTTP address; write it like https://HOST/FOLDER", URLVariable) // it may hold a password
	}
	if strings.ContainsFunc(cfg.Token, unicode.IsControl) {
		return cfg, fmt.Errorf("%s holds a control character; give only the token", TokenVariable)
	}
	cfg.URL = parsed
	return cfg, nil
}

// Folder returns the local cache's folder, or "" for a user who has no cache folder.
func Folder(env []string) string {
	dir := environ.Get(env, DirVariable)
	if dir == "" {
		user, err := os.UserCacheDir()
		if err != nil {
			return ""
		}
		dir = filepath.Join(user, "dagrun")
	}
	dir, _ = filepath.Abs(dir) // it fails only where no task could run
	return dir
}
