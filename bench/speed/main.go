//go:build linux || darwin

// Command speed writes the same graphs for dagrun, make, ninja, Task, just, Turborepo and wireit, runs them
// in turn, and prints medians, peak memory and ratios.
//
//	go run ./bench/speed [-runs N] [-plans FOLDER] [CASE...]
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// bench is one invocation: its settings, and a scratch folder.
type bench struct {
	runs    int
	plans   string
	dagrun  string
	scratch string
	peers   []runner
}

type benchCase struct {
	name string
	run  func(*bench) error
}

var cases = []benchCase{
	{"commands", (*bench).commands}, {"scripts", (*bench).scripts}, {"five", (*bench).five},
	{"validate", (*bench).validate}, {"uptodate", (*bench).upToDate}, {"workflows", (*bench).workflows},
	{"library", (*bench).library}, {"million", (*bench).million}, {"output", (*bench).output},
	{"repair", (*bench).repair}, {"resume", (*bench).resume}, {"wide", (*bench).wide},
	{"monorepo", func(b *bench) error { return b.monorepoOf(60) }}, {"monorepo600", func(b *bench) error { return b.monorepoOf(600) }},
}

func main() {
	var err error
	switch {
	case len(os.Args) > 2 && os.Args[1] == timeChild:
		err = timeCommand(os.Args[2:])
	case len(os.Args) > 2 && os.Args[1] == libraryChild:
		err = runLibrary(os.Args[2:])
	default:
		err = run()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "speed:", err)
		os.Exit(1)
	}
}

func run() (err error) {
	var b bench
	var names []string
	for _, c := range cases {
		names = append(names, c.name)
	}
	flag.IntVar(&b.runs, "runs", 5, "timed runs of each command")
	flag.StringVar(&b.plans, "plans", "", "a folder of plans whose tasks are \"sleep SECONDS\", for the workflows case")
	flag.StringVar(&b.dagrun, "dagrun", "", "the binary to time (default: build this checkout)")
	flag.Usage = func() {
		fmt.Fprintf(os.Stderr, "usage: speed [flags] [CASE...]\ncases: %s\n", strings.Join(names, " "))
		flag.PrintDefaults()
	}
	flag.Parse()
	for _, name := range flag.Args() {
		if !slices.Contains(names, name) {
			return fmt.Errorf("there is no case %q, only %s", name, strings.Join(names, ", "))
		}
	}
	if b.scratch, err = os.MkdirTemp("", "dagrun-speed-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(b.scratch)) }()
	if err := b.prepare(); err != nil {
		return err
	}
	for _, c := range cases {
		if flag.NArg() == 0 || slices.Contains(flag.Args(), c.name) {
			if err := c.run(&b); err != nil {
				return fmt.Errorf("%s: %w", c.name, err)
			}
		}
	}
	return nil
}

func (b *bench) prepare() (err error) {
	if b.dagrun == "" {
		b.dagrun = filepath.Join(b.scratch, "dagrun")
		build := exec.Command("go", "build", "-o", b.dagrun, "example.com/dagrun/cmd/dagrun")
		build.Env = append(os.Environ(), "CGO_ENABLED=0") // as a release is built
		if out, err := build.CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, out)
		}
	}
	if b.dagrun, err = filepath.Abs(b.dagrun); err != nil {
		return err
	}
	fmt.Printf("%s/%s, %d cores, median of %d runs\n", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), b.runs)
	for _, peer := range peers {
		version, err := exec.Command(peer.name, "--version").Output()
		if err != nil {
			fmt.Printf("%s is not on PATH, and is left out\n", peer.name)
			continue
		}
		line, _, _ := strings.Cut(string(version), "\n")
		fmt.Printf("%s: %s\n", peer.name, line)
		b.peers = append(b.peers, peer)
	}
	return nil
}

// folder makes an empty folder for one case.
func (b *bench) folder() (string, error) { return os.MkdirTemp(b.scratch, "") }
