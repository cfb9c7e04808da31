package main

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/rogpeppe/go-internal/txtar"
)

// project is a case, laid out as a git repository with a home folder of its own.
// That keeps careless code away from the caller's files and variables, but is no sandbox.
type project struct {
	dir     string
	environ []string
}

const ignored = ".dagrun/\ndist/\n/" + deployPath + "\n"

// layOut writes the case under root. A file that starts with "#!" is executable.
func (c *repairCase) layOut(ctx context.Context, root string) (*project, error) {
	home := filepath.Join(root, "home")
	if err := os.Mkdir(home, 0o700); err != nil {
		return nil, err
	}
	goCache, err := exec.CommandContext(ctx, "go", "env", "GOCACHE").Output()
	if err != nil {
		return nil, fmt.Errorf("go env: %w", err)
	}
	p := &project{dir: filepath.Join(root, "project"), environ: []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + home, "LC_ALL=C.UTF-8", "PYTHONDONTWRITEBYTECODE=1",
		"GOCACHE=" + strings.TrimSpace(string(goCache)), "GOFLAGS=-trimpath", "GOPROXY=off", "GOTOOLCHAIN=local",
		"npm_config_offline=true", "npm_config_update_notifier=false",
	}}
	for _, file := range append([]txtar.File{{Name: ".gitignore", Data: []byte(ignored)}}, c.files...) {
		name, mode := filepath.Join(p.dir, file.Name), fs.FileMode(0o644)
		if bytes.HasPrefix(file.Data, []byte("#!")) {
			mode = 0o755
		}
		if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
			return nil, err
		}
		if err := os.WriteFile(name, file.Data, mode); err != nil {
			return nil, err
		}
	}
	const commit = "git init -q; git add -A; git -c user.name=bench -c user.email=bench@example.com commit -qm 'Start the project'"
	_, err = p.shell(ctx, c.Setup+"\n"+commit+"\n"+c.Uncommitted)
	return p, err
}

// run returns a program's stdout. Its error holds the program's stderr.
func (p *project) run(ctx context.Context, variables []string, program string, args ...string) ([]byte, error) {
	command := exec.CommandContext(ctx, program, args...)
	var stderr bytes.Buffer
	command.Dir, command.Env, command.Stderr = p.dir, slices.Concat(variables, p.environ), &stderr
	// An interrupt lets dagrun stop its tasks.
	command.Cancel, command.WaitDelay = func() error { return command.Process.Signal(os.Interrupt) }, 30*time.Second
	stdout, err := command.Output()
	if err != nil {
		return stdout, fmt.Errorf("%s: %w: %s", program, err, bytes.TrimSpace(stderr.Bytes()))
	}
	return stdout, nil
}

func (p *project) shell(ctx context.Context, script string) ([]byte, error) {
	return p.run(ctx, nil, "bash", "-ec", script)
}

func (p *project) judge(ctx context.Context, c *repairCase) error {
	_, err := p.shell(ctx, `unchanged() { [ -z "$(git status --porcelain -- "$@")" ]; }; set -x`+"\n"+c.Judge)
	return err
}

// snapshot gives the mode and content of each file that git does not ignore.
func (p *project) snapshot(ctx context.Context) (map[string]string, error) {
	names, err := p.run(ctx, nil, "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard")
	files := map[string]string{}
	for name := range strings.SplitSeq(strings.TrimSuffix(string(names), "\x00"), "\x00") {
		if info, err := os.Lstat(filepath.Join(p.dir, name)); err == nil {
			data, _ := os.ReadFile(filepath.Join(p.dir, name)) // a broken link has only its mode
			files[name] = info.Mode().String() + string(data)
		}
	}
	return files, err
}

func (p *project) deployed() bool {
	_, err := os.Lstat(filepath.Join(p.dir, deployPath))
	return err == nil
}
