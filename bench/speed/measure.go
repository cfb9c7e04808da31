//go:build linux || darwin

package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"syscall"
	"time"
)

// timeChild makes this program time one command. A child's peak memory counts
// that of its parent, so the parent has to be a fresh, small process.
const timeChild = "-time"

// contender is one command to time.
type contender struct {
	name, dir string
	argv      []string
	// before, if set, runs untimed before each run.
	before func() error
	// stdout is the file that gets the command's output. Empty discards it.
	stdout string
}

type sample struct {
	wall, cpu time.Duration
	peakBytes int64
}

func timeCommand(argv []string) error {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	command := exec.CommandContext(ctx, argv[0], argv[1:]...)
	command.Stdout, command.Stderr = os.Stdout, os.Stderr
	began := time.Now()
	err := command.Run()
	wall := time.Since(began)
	if command.ProcessState == nil {
		return err
	}
	state := command.ProcessState
	peak := state.SysUsage().(*syscall.Rusage).Maxrss
	if runtime.GOOS == "linux" {
		peak *= 1024
	}
	fmt.Fprintln(os.NewFile(3, "figures"), int64(wall), int64(state.UserTime()+state.SystemTime()), peak)
	return err
}

func (c *contender) once() (s sample, err error) {
	if c.before != nil {
		if err := c.before(); err != nil {
			return s, err
		}
	}
	self, err := os.Executable()
	if err != nil {
		return s, err
	}
	var files [3]*os.File
	for i, name := range []string{cmp.Or(c.stdout, os.DevNull), c.dir + ".stderr", c.dir + ".figures"} {
		if files[i], err = os.Create(name); err != nil {
			return s, err
		}
		defer files[i].Close()
	}
	command := exec.Command(self, append([]string{timeChild}, c.argv...)...)
	command.Dir, command.Stdout, command.Stderr, command.ExtraFiles = c.dir, files[0], files[1], files[2:]
	if err := command.Run(); err != nil {
		said, _ := os.ReadFile(files[1].Name())
		return s, fmt.Errorf("%s: %w: %s", c.name, err, said[max(0, len(said)-400):])
	}
	figures, err := os.ReadFile(files[2].Name())
	if err == nil {
		_, err = fmt.Fscan(bytes.NewReader(figures), &s.wall, &s.cpu, &s.peakBytes)
	}
	return s, err
}

// slow is the time above which a peer is timed once, since more runs would not change the verdict.
const slow = 5 * time.Second

// race runs the contenders in turn, so that a change in the machine's load falls on all of them, and returns their medians.
func race(runs int, contenders ...contender) ([]sample, error) {
	samples := make([][]sample, len(contenders))
	for run := range runs + 1 {
		for i := range contenders {
			if run > 1 && i > 0 && samples[i][0].wall > slow {
				continue
			}
			s, err := contenders[i].once()
			if err != nil {
				return nil, err
			}
			if run > 0 { // the first warms caches
				samples[i] = append(samples[i], s)
			}
		}
	}
	medians := make([]sample, len(contenders))
	for i, all := range samples {
		medians[i] = sample{
			median(all, func(s sample) time.Duration { return s.wall }),
			median(all, func(s sample) time.Duration { return s.cpu }),
			median(all, func(s sample) int64 { return s.peakBytes }),
		}
	}
	return medians, nil
}

func median[S any, V cmp.Ordered](samples []S, value func(S) V) V {
	values := make([]V, len(samples))
	for i, s := range samples {
		values[i] = value(s)
	}
	slices.Sort(values)
	return values[len(values)/2]
}

// compare races contenders, and prints the first one's time as a ratio to each.
func compare(title string, runs int, contenders ...contender) error {
	medians, err := race(runs, contenders...)
	if err != nil {
		return err
	}
	fmt.Printf("\n%s\n", title)
	for i, m := range medians {
		fmt.Printf("  %-22s %10.1f ms  cpu %9.1f ms  %5d MB", contenders[i].name, milliseconds(m.wall), milliseconds(m.cpu), m.peakBytes/1e6)
		if i > 0 {
			fmt.Printf("  %s takes %.2fx", contenders[0].name, float64(medians[0].wall)/float64(m.wall))
		}
		fmt.Println()
	}
	return nil
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }
