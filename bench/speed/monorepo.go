//go:build linux || darwin

package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

const (
	filesInPackage = 100
	// buildScript first marks that it has started, beside the repository.
	buildScript = ": > ../../../started && mkdir -p dist && cp -R src/. dist"
)

type object = map[string]any

// monorepo is a git repository of npm packages, each of which needs two earlier ones.
type monorepo struct {
	dir      string
	packages int
	err      error
}

func packageName(i int) string { return fmt.Sprintf("p%d", i) }

func needs(i int, format string) (names []string) {
	for _, earlier := range slices.Compact([]int{i / 3, i / 2}) {
		if earlier < i {
			names = append(names, fmt.Sprintf(format, packageName(earlier)))
		}
	}
	return names
}

func (m *monorepo) path(i int, name string) string {
	return filepath.Join(m.dir, "packages", packageName(i), name)
}

func (m *monorepo) writeJSON(path string, value object) {
	text, err := json.Marshal(value)
	m.err = cmp.Or(m.err, err, writeText(path, string(text)))
}

// monorepoTool is a runner's part of a monorepo: what it adds to the root and to each package.json, and its command.
type monorepoTool struct {
	name        string
	argv, watch []string
	root        func(m *monorepo, manifest object)
	each        func(i int, manifest object)
}

func (b *bench) monorepoTools() []monorepoTool {
	tools := []monorepoTool{{
		name: "dagrun", argv: []string{b.dagrun, "exec"}, watch: []string{b.dagrun, "watch"}, each: func(int, object) {},
		root: func(m *monorepo, _ object) {
			var tasks []object
			for i := range m.packages {
				tasks = append(tasks, object{
					"id": packageName(i), "dir": "packages/" + packageName(i), "dependencies": append([]string{}, needs(i, "%s")...),
					"run": buildScript, "sources": []string{"src"}, "generates": []string{"dist"},
				})
			}
			m.writeJSON(filepath.Join(m.dir, "plan.json"), object{"cache": true, "tasks": tasks})
		},
	}, {
		name: "turbo", argv: []string{"turbo", "run", "build"},
		root: func(m *monorepo, _ object) {
			build := object{"dependsOn": []string{"^build"}, "inputs": []string{"src/**"}, "outputs": []string{"dist/**"}}
			m.writeJSON(filepath.Join(m.dir, "turbo.json"), object{"tasks": object{"build": build}})
			m.writeJSON(filepath.Join(m.dir, "package-lock.json"), object{"lockfileVersion": 3, "packages": object{}})
		},
		each: func(_ int, manifest object) { manifest["scripts"] = object{"build": buildScript} },
	}, {
		name: "wireit", argv: []string{"npm", "run", "build"}, watch: []string{"npm", "run", "build", "--watch"},
		root: func(m *monorepo, manifest object) {
			var all []string
			for i := range m.packages {
				all = append(all, "./packages/"+packageName(i)+":build")
			}
			manifest["scripts"], manifest["wireit"] = object{"build": "wireit"}, object{"build": object{"dependencies": all}}
		},
		each: func(i int, manifest object) {
			manifest["scripts"], manifest["wireit"] = object{"build": "wireit"}, object{"build": object{
				"command": buildScript, "dependencies": append([]string{}, needs(i, "../%s:build")...),
				"files": []string{"src/**"}, "output": []string{"dist/**"},
			}}
		},
	}}
	return slices.DeleteFunc(tools, func(t monorepoTool) bool {
		_, err := exec.LookPath(t.name)
		if missing := err != nil && t.name != ours.name; !missing {
			return false
		}
		fmt.Printf("%s is not on PATH, and is left out\n", t.name)
		return true
	})
}

// newMonorepo writes one for a tool, and builds it once.
func (b *bench) newMonorepo(tool monorepoTool, packages int) (*monorepo, contender, error) {
	parent, err := b.folder()
	m := &monorepo{dir: filepath.Join(parent, "repo"), packages: packages, err: err}
	for i := range packages {
		dependencies := object{}
		for _, name := range needs(i, "%s") {
			dependencies[name] = "*"
		}
		manifest := object{"name": packageName(i), "version": "1.0.0", "dependencies": dependencies}
		tool.each(i, manifest)
		m.writeJSON(m.path(i, "package.json"), manifest)
		for n := range filesInPackage {
			text := strings.Repeat(fmt.Sprintf("export const value%d = %d;\n", n, i), 40)
			m.err = cmp.Or(m.err, writeText(m.path(i, fmt.Sprintf("src/f%d.js", n)), text))
		}
	}
	manifest := object{"name": "root", "private": true, "packageManager": "npm@10.0.0", "workspaces": []string{"packages/*"}}
	tool.root(m, manifest)
	m.writeJSON(filepath.Join(m.dir, "package.json"), manifest)
	m.err = cmp.Or(m.err, writeText(filepath.Join(m.dir, ".gitignore"), "dist\n.turbo\n.wireit\n"))

	commit := "git init -q && git add -A && git -c gc.auto=0 -c user.name=bench -c user.email=bench@example.com commit -qm start"
	for _, argv := range [][]string{{"sh", "-c", commit}, tool.argv} {
		command := exec.Command(argv[0], argv[1:]...)
		command.Dir = m.dir
		if out, err := command.CombinedOutput(); err != nil {
			m.err = cmp.Or(m.err, fmt.Errorf("%s: %w: %s", argv[0], err, out[max(0, len(out)-400):]))
		}
	}
	return m, contender{name: tool.name, dir: m.dir, argv: tool.argv}, m.err
}

func (m *monorepo) marker() string { return filepath.Join(m.dir, "..", "started") }

func (m *monorepo) removeOutputs() (err error) {
	for i := range m.packages {
		err = cmp.Or(err, os.RemoveAll(m.path(i, "dist")))
	}
	return err
}

// checkRestored makes sure that the timed runs brought the files back and built nothing.
func (m *monorepo) checkRestored() error {
	if _, err := os.Stat(m.marker()); err == nil {
		return fmt.Errorf("a package in %s was built again", m.dir)
	}
	_, err := os.Stat(m.path(m.packages-1, "dist/f0.js"))
	return err
}

func (b *bench) monorepoOf(packages int) error {
	settings := map[string]string{
		"DAGRUN_CACHE_DIR": filepath.Join(b.scratch, fmt.Sprint("cache", packages)), "TURBO_TELEMETRY_DISABLED": "1",
		"TURBO_NO_UPDATE_NOTIFIER": "1", "npm_config_update_notifier": "false", "WIREIT_CACHE": "local",
	}
	for name, value := range settings {
		if err := os.Setenv(name, value); err != nil {
			return err
		}
	}
	tools := b.monorepoTools()
	repos, contenders := make([]*monorepo, len(tools)), make([]contender, len(tools))
	for i, tool := range tools {
		var err error
		if repos[i], contenders[i], err = b.newMonorepo(tool, packages); err != nil {
			return err
		}
		if err := os.Remove(repos[i].marker()); err != nil {
			return err
		}
	}
	time.Sleep(3 * time.Second) // the modification time of a file that is this new is not trusted
	title := fmt.Sprintf("%d packages of %d files", packages, filesInPackage)
	err := compare(title+", nothing changed", 2*b.runs, contenders...)
	for i := range contenders {
		contenders[i].before = repos[i].removeOutputs
	}
	err = cmp.Or(err, compare(title+", all restored from the local cache", b.runs, contenders...))
	fmt.Printf("\n%s, watched: from a save to the task's start\n", title)
	for i, tool := range tools {
		if err = cmp.Or(err, repos[i].checkRestored()); err == nil && tool.watch != nil {
			err = repos[i].timeWatch(tool, b.runs)
		}
	}
	return err
}

// timeWatch saves a source of the last package, again and again.
func (m *monorepo) timeWatch(tool monorepoTool, runs int) (err error) {
	command := exec.Command(tool.watch[0], tool.watch[1:]...)
	command.Dir, command.SysProcAttr = m.dir, &syscall.SysProcAttr{Setpgid: true}
	if err := command.Start(); err != nil {
		return err
	}
	defer func() {
		err = errors.Join(err, syscall.Kill(-command.Process.Pid, syscall.SIGKILL))
		_ = command.Wait()
	}()
	settle := time.Duration(m.packages) * 30 * time.Millisecond
	time.Sleep(2 * settle)
	var times []time.Duration
	for run := range runs + 1 {
		time.Sleep(min(settle, 5*time.Second))
		_ = os.Remove(m.marker())
		saved := time.Now()
		if err := writeText(m.path(m.packages-1, "src/f0.js"), fmt.Sprintln("// edit", run)); err != nil {
			return err
		}
		for _, err := os.Stat(m.marker()); err != nil; _, err = os.Stat(m.marker()) {
			if time.Sleep(500 * time.Microsecond); time.Since(saved) > time.Minute {
				return fmt.Errorf("%s did not notice a save", tool.name)
			}
		}
		times = append(times, time.Since(saved))
	}
	fmt.Printf("  %-22s %10.1f ms\n", tool.name, milliseconds(median(times[1:], func(d time.Duration) time.Duration { return d })))
	return nil
}
