//go:build linux || darwin

package main

import (
	"bufio"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// task is a node as every runner can express it. With a source, its id is the file that it generates.
type task struct {
	id, command, source string
	deps                []string
}

type graph struct {
	tasks []task
	// bash says that the commands need a shell, which every runner then starts with dagrun's flags.
	bash bool
}

// randomGraph gives each task three dependencies among the few hundred before it.
func randomGraph(size int, command string) graph {
	random := rand.New(rand.NewPCG(uint64(size), 0))
	tasks := make([]task, size)
	for i := range tasks {
		tasks[i] = task{id: "t" + strconv.Itoa(i), command: command}
		for len(tasks[i].deps) < 3 && i >= max(3, min(size/50, 100)) {
			if dep := tasks[i-1-random.IntN(min(i, 300))].id; !slices.Contains(tasks[i].deps, dep) {
				tasks[i].deps = append(tasks[i].deps, dep)
			}
		}
	}
	return graph{tasks: tasks}
}

// sinks are the tasks that nothing needs, in order.
func (g graph) sinks() (ids []string) {
	needed := map[string]bool{}
	for _, t := range g.tasks {
		for _, dep := range t.deps {
			needed[dep] = true
		}
	}
	for _, t := range g.tasks {
		if !needed[t.id] {
			ids = append(ids, t.id)
		}
	}
	return ids
}

// runner is a program, the file that it reads, and how to call it.
type runner struct {
	name, file string
	write      func(w *bufio.Writer, g graph)
	// jobs returns the arguments for a run at a concurrency, and check those that read the graph and run nothing.
	jobs  func(n string) []string
	check []string
}

var (
	ours  = runner{"dagrun", "plan.json", writePlan, func(n string) []string { return []string{"exec", "-j", n} }, []string{"validate"}}
	peers = []runner{
		{"make", "Makefile", writeMakefile, func(n string) []string { return []string{"-r", "-j", n} }, []string{"-r", "-n"}},
		{"ninja", "build.ninja", writeNinja, func(n string) []string { return []string{"-j", n} }, []string{"-n"}},
		// Task only lists: its dry run of 100,000 tasks goes on for minutes.
		{"task", "Taskfile.yml", writeTaskfile, func(n string) []string { return []string{"-C", n} }, []string{"--list-all"}},
		// just has no limit on jobs, so it runs one recipe at a time.
		{"just", "justfile", writeJustfile, func(string) []string { return nil }, []string{"--summary"}},
	}
)

func writeFile(path string, write func(*bufio.Writer)) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	w := bufio.NewWriter(file)
	write(w)
	return errors.Join(w.Flush(), file.Close())
}

func writeText(path, text string) error {
	return writeFile(path, func(w *bufio.Writer) { fmt.Fprint(w, text) })
}

func quoted(words []string, format string) string {
	items := make([]string, len(words))
	for i, word := range words {
		items[i] = fmt.Sprintf(format, word)
	}
	return strings.Join(items, ", ")
}

func writePlan(w *bufio.Writer, g graph) {
	fmt.Fprint(w, `{"tasks": [`)
	for i, t := range g.tasks {
		if i > 0 {
			fmt.Fprint(w, ",")
		}
		fmt.Fprintf(w, "\n"+`{"id": %q, "run": %q, "dependencies": [%s]`, t.id, t.command, quoted(t.deps, "%q"))
		if t.source != "" {
			fmt.Fprintf(w, `, "sources": [%q], "generates": [%q]`, t.source, t.id)
		}
		fmt.Fprint(w, "}")
	}
	fmt.Fprintln(w, "]}")
}

func writeMakefile(w *bufio.Writer, g graph) {
	if g.bash {
		fmt.Fprintln(w, "SHELL := bash\n.SHELLFLAGS := -e -o pipefail -c")
	}
	fmt.Fprintf(w, "all: %s\n", strings.Join(g.sinks(), " "))
	for _, t := range g.tasks {
		fmt.Fprintf(w, "%s: %s %s\n\t%s\n", t.id, t.source, strings.Join(t.deps, " "), strings.ReplaceAll(t.command, "$", "$$"))
	}
}

func writeNinja(w *bufio.Writer, g graph) {
	fmt.Fprintln(w, "rule run\n  command = $script")
	for _, t := range g.tasks {
		script := t.command
		if g.bash {
			script = "exec bash -e -o pipefail -c '" + script + "'"
		}
		fmt.Fprintf(w, "build %s: run %s %s\n  script = %s\n", t.id, t.source, strings.Join(t.deps, " "), strings.ReplaceAll(script, "$", "$$"))
	}
}

func writeTaskfile(w *bufio.Writer, g graph) {
	fmt.Fprintf(w, "version: '3'\nrun: once\ntasks:\n  default:\n    deps: [%s]\n", strings.Join(g.sinks(), ", "))
	for _, t := range g.tasks {
		fmt.Fprintf(w, "  %s:\n    deps: [%s]\n    cmds: [%q]\n", t.id, strings.Join(t.deps, ", "), t.command)
		if t.source != "" {
			fmt.Fprintf(w, "    sources: [%s]\n    generates: [%s]\n", t.source, t.id)
		}
	}
}

func writeJustfile(w *bufio.Writer, g graph) {
	if g.bash {
		fmt.Fprintln(w, `set shell := ["bash", "-e", "-o", "pipefail", "-c"]`)
	}
	fmt.Fprintf(w, "all: %s\n", strings.Join(g.sinks(), " "))
	for _, t := range g.tasks {
		fmt.Fprintf(w, "%s: %s\n  %s\n", t.id, strings.Join(t.deps, " "), t.command)
	}
}

// contenders writes a graph for dagrun and for each peer that is not left out, each in a folder of its own.
func (b *bench) contenders(g graph, args func(runner) []string, without ...string) (contenders []contender, err error) {
	for _, r := range append([]runner{ours}, b.peers...) {
		if slices.Contains(without, r.name) {
			continue
		}
		c := contender{name: r.name, argv: append([]string{r.name}, args(r)...)}
		if r.name == ours.name {
			c.argv[0] = b.dagrun
		}
		if c.dir, err = b.folder(); err != nil {
			return nil, err
		}
		err = writeFile(filepath.Join(c.dir, r.file), func(w *bufio.Writer) { r.write(w, g) })
		for _, t := range g.tasks {
			if t.source != "" && err == nil {
				err = writeText(filepath.Join(c.dir, t.source), strings.Repeat(t.id+"\n", 200))
			}
		}
		if err != nil {
			return nil, err
		}
		contenders = append(contenders, c)
	}
	return contenders, nil
}

func atJobs(n int) func(runner) []string {
	return func(r runner) []string { return r.jobs(strconv.Itoa(n)) }
}
