//go:build linux || darwin

package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

func (b *bench) versus(title string, runs int, g graph, args func(runner) []string) error {
	contenders, err := b.contenders(g, args)
	if err != nil {
		return err
	}
	return compare(title, runs, contenders...)
}

// trueProgram is named by its path, so that no runner takes it for a builtin.
func trueProgram() string {
	path, _ := exec.LookPath("true")
	return path
}

func (b *bench) commands() error {
	return b.versus("2,000 plain commands, 4 at a time", b.runs, randomGraph(2000, trueProgram()), atJobs(4))
}

func (b *bench) scripts() error {
	g := randomGraph(2000, `x=1; test "$x" = 1 && `+trueProgram())
	g.bash = true
	return b.versus("2,000 one-line scripts, 4 at a time (Task interprets them itself)", b.runs, g, atJobs(4))
}

func (b *bench) five() error {
	return b.versus("Five tasks, whole process", 8*b.runs, randomGraph(5, trueProgram()), atJobs(4))
}

func (b *bench) validate() error {
	return b.versus("Validate 100,000 tasks", b.runs, randomGraph(100_000, trueProgram()), func(r runner) []string { return r.check })
}

func (b *bench) upToDate() error {
	g := randomGraph(5000, "")
	for i := range g.tasks {
		t := &g.tasks[i]
		t.source = fmt.Sprintf("src/%d/%s.txt", i%50, t.id)
		t.command = "cp " + t.source + " " + t.id
	}
	contenders, err := b.contenders(g, atJobs(4), "just") // it has no notion of up to date
	if err != nil {
		return err
	}
	for _, c := range contenders {
		if _, err := c.once(); err != nil {
			return err
		}
	}
	time.Sleep(3 * time.Second) // the modification time of a file that is this new is not trusted
	return compare("5,000 tasks, all up to date", 3*b.runs, contenders...)
}

// alone returns a dagrun command with these arguments, in a new folder that holds the given files.
func (b *bench) alone(name string, files map[string]func(*bufio.Writer), args ...string) (c contender, err error) {
	c = contender{name: name, argv: append([]string{b.dagrun}, args...)}
	c.dir, err = b.folder()
	for file, write := range files {
		if err == nil {
			err = writeFile(filepath.Join(c.dir, file), write)
		}
	}
	return c, err
}

func planOf(format string, args ...any) files {
	return files{"plan.yaml": func(w *bufio.Writer) { fmt.Fprintf(w, format, args...) }}
}

func (b *bench) output() error {
	data := filepath.Join(b.scratch, "lines.txt")
	defer os.Remove(data)
	err := writeFile(data, func(w *bufio.Writer) {
		line := strings.Repeat("output of a build ", 6)[:99] + "\n"
		for range 10_000_000 {
			_, _ = w.WriteString(line) // Flush reports it
		}
	})
	if err != nil {
		return err
	}
	c, err := b.alone("dagrun", planOf("tasks: [{id: print, run: [cat, %q], env: {API_TOKEN: a-secret-to-look-for}}]", data), "exec")
	if err != nil {
		return err
	}
	// What earlier runs wrote is deleted first, or the kernel would be writing it out during this one.
	copied := filepath.Join(b.scratch, "copy.txt")
	remove := func() error {
		defer syscall.Sync()
		return errors.Join(os.RemoveAll(copied), os.RemoveAll(filepath.Join(c.dir, ".dagrun")))
	}
	c.before = remove
	defer func() { _ = remove() }()
	return compare("1 GB of task output: masked, logged, and prefixed to /dev/null", b.runs, c,
		contender{name: "cat > file", dir: c.dir, argv: []string{"cat", data}, stdout: copied, before: remove},
		contender{name: "cat | cat > file", dir: c.dir, argv: []string{"sh", "-c", `cat "$0" | cat`, data}, stdout: copied, before: remove})
}

// resume times the continuation of a run whose last task failed. Its other tasks are Go functions, so that the record is made quickly.
func (b *bench) resume() error {
	c, err := b.alone("dagrun resume", nil, "resume")
	if err == nil {
		err = recordFailedRun(c.dir, 100_000)
	}
	if err != nil {
		return err
	}
	state, pristine := filepath.Join(c.dir, ".dagrun"), c.dir+".state"
	if err := os.Rename(state, pristine); err != nil {
		return err
	}
	c.before = func() error {
		if err := os.RemoveAll(state); err != nil {
			return err
		}
		return os.CopyFS(state, os.DirFS(pristine))
	}
	if err := writeText(filepath.Join(c.dir, "mended"), ""); err != nil {
		return err
	}
	return compare("Resume a run of 100,000 tasks", b.runs, c)
}
