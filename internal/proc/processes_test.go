//go:build linux || darwin

package proc

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/dagrun/internal/must"
	"example.com/dagrun/internal/proc/proctest"
)

func with(c Command, edit func(*Command)) Command {
	edit(&c)
	return c
}

func TestRun(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	proctest.WriteFiles(t, dir, map[string]string{
		"bin/hello": "#!/bin/sh\necho hello", "bare": "echo bare", "orphan": "#!/no/such/interpreter\n",
		"startup": "uname() { echo from startup; }", "link": "-> bin",
	})
	const hostile = `a "b" 'c' * $(touch x) ` + "`id`\n\\"
	padding := "# " + strings.Repeat("x", 300<<10) + "\n"
	args := func(c *Command) { c.Args = []string{"-a b", "c"} }
	p := newProcesses(t, 0)
	for name, c := range map[string]struct {
		Command
		out, err string
	}{
		"stops at a failure":     {script("false; echo no"), "", "exit status 1"},
		"pipefail":               {script("(exit 3) | cat"), "", "exit status 3"},
		"killed by a signal":     {script("kill -KILL $$"), "", "killed by signal SIGKILL"},
		"stdin is empty":         {script("cat"), "", ""},
		"value in env":           {script(`printf %s "$V"`, "V="+hostile), hostile, ""},
		"value in argv":          {argv("printf", "%s", hostile), hostile, ""},
		"later entries win":      {script("printenv V", "V=caller", "V=task"), "task\n", ""},
		"run id":                 {script("printenv DAGRUN_RUN_ID", "DAGRUN_RUN_ID=outer"), "run-1\n", ""},
		"PWD":                    {with(script("printenv PWD", "PWD=/"), func(c *Command) { c.Dir = "link" }), dir + "/link\n", ""},
		"script arguments":       {with(script(`printf '<%s>' "$@"`), args), "<-a b><c>", ""},
		"unused arguments":       {with(script(`basename x`), args), "x\n", ""},
		"argv arguments":         {with(argv("printf", "<%s>"), args), "<-a b><c>", ""},
		"large script":           {with(script(padding+`cat; printf '<%s>' "$@"; false; echo no`), args), "<-a b><c>", "exit status 1"},
		"relative PATH":          {script("hello", "PATH=bin"), "hello\n", ""},
		"narrow PATH":            {script("echo $((1+1))", "PATH=/nowhere"), "2\n", ""},
		"no #! goes to bash":     {script("./bare"), "bare\n", ""},
		"unknown command":        {script("no-such-program 2>/dev/null"), "", "exit status 127"},
		"BASH_ENV":               {script("uname", "BASH_ENV=./startup"), "from startup\n", ""},
		"exported function":      {script("uname", "BASH_FUNC_uname%%=() { echo function; }"), "function\n", ""},
		"process substitution":   {script("echo late > >(cat)"), "late\n", ""},
		"sh stops at a failure":  {with(script("false; echo no"), func(c *Command) { c.Shell = "sh" }), "", "exit status 1"},
		"flags replace defaults": {with(script("false; echo yes"), func(c *Command) { c.Shell = "bash -u -c" }), "yes\n", ""},
		"any interpreter":        {with(script("BEGIN { print 1+2 }"), func(c *Command) { c.Shell = "awk -f" }), "3\n", ""},
		"missing interpreter":    {with(script("x"), func(c *Command) { c.Shell = "no-such-shell" }), "", `program "no-such-shell" is not on PATH`},
		"missing program":        {argv("no-such-program"), "", `program "no-such-program" is not on PATH`},
		"missing file":           {argv("./gone"), "", `program "./gone" does not exist`},
		"missing #! program":     {argv("./orphan"), "", "its interpreter is missing"},
		"no #!":                  {argv("./bare"), "", "needs a #! line"},
		"not executable":         {argv("./bin"), "", "must be an executable file"},
		"missing folder":         {with(script("uname"), func(c *Command) { c.Dir = "gone" }), "", "gone does not exist"},
		"file as folder":         {with(script("uname"), func(c *Command) { c.Dir = "bare" }), "", "bare is not a folder"},
		"large value":            {script("uname", "BIG="+strings.Repeat("x", 4<<20)), "", "environment variable BIG, at 4194304 bytes"},
		"NUL in env":             {script("uname", "V=a\x00b"), "", `environment variable "V" holds a NUL`},
		"NUL in argv":            {argv("echo", "a\x00"), "", "argument 1 holds a NUL"},
	} {
		t.Run(name, func(t *testing.T) {
			c.Dir = filepath.Join(dir, c.Dir)
			out, err := printed(t, p, c.Command)
			if out != c.out {
				t.Errorf("printed %q, want %q", out, c.out)
			}
			if c.err == "" {
				must.Pass(t, err)
			} else {
				must.Fail(t, err, c.err)
			}
		})
	}
}

func TestExitError(t *testing.T) {
	_, err := printed(t, newProcesses(t, 0), script("kill -TERM $$"))
	if exit, ok := errors.AsType[*ExitError](err); !ok || *exit != (ExitError{143, syscall.SIGTERM}) {
		t.Errorf("got %#v", err)
	}
}

func TestInterpreters(t *testing.T) {
	t.Parallel()
	for shell, text := range map[string]string{
		"python3": "import sys; print(sys.argv[1])", "node": "console.log(process.argv.at(-1))", "perl": `print "$ARGV[0]\n"`,
	} {
		t.Run(shell, func(t *testing.T) {
			if _, err := exec.LookPath(shell); err != nil {
				t.Skip(err)
			}
			c := script(text, os.Environ()...)
			c.Shell, c.Args = shell, []string{"--flag"}
			if out, err := printed(t, newProcesses(t, 0), c); err != nil || !strings.HasSuffix(out, "--flag\n") {
				t.Errorf("got %q, %v", out, err)
			}
		})
	}
}

func TestMissingBash(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	_, err := printed(t, newProcesses(t, 0), script("echo hi"))
	must.Fail(t, err, "bash is not on PATH")
}

func TestProgramShadowedByAnEarlierTask(t *testing.T) {
	dir, p := t.TempDir(), newProcesses(t, 0)
	c := script("basename old", "PATH="+dir+":"+os.Getenv("PATH"))
	before, _ := printed(t, p, c)
	proctest.WriteFiles(t, dir, map[string]string{"basename": "#!/bin/sh\necho new"})
	if after, _ := printed(t, p, c); before != "old\n" || after != "new\n" {
		t.Errorf("got %q, then %q", before, after)
	}
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(data []byte) (int, error) { return f(data) }

func TestNothingIsLostWithoutANewline(t *testing.T) {
	t.Parallel()
	var stdout, stderr bytes.Buffer
	calls := 0 // shared, so that the race detector sees calls that overlap
	c := script("head -c 3000000 /dev/zero & head -c 204800 /dev/zero >&2; wait")
	c.Stdout = writerFunc(func(data []byte) (int, error) { calls++; return stdout.Write(data) })
	c.Stderr = writerFunc(func(data []byte) (int, error) { calls++; return stderr.Write(data) })
	must.Pass(t, newProcesses(t, 0).Run(t.Context(), c))
	if stdout.Len() != 3000000 || stderr.Len() != 204800 {
		t.Errorf("got %d and %d bytes in %d calls", stdout.Len(), stderr.Len(), calls)
	}
}

func TestSlowWriterLosesNothing(t *testing.T) {
	t.Parallel()
	var out bytes.Buffer
	c := script("echo first; sleep 0.05; echo second")
	c.Stdout = writerFunc(func(data []byte) (int, error) { time.Sleep(3 * linger); return out.Write(data) })
	if err := newProcesses(t, 0).Run(t.Context(), c); err != nil || out.String() != "first\nsecond\n" {
		t.Errorf("got %q, %v", &out, err)
	}
}

func TestWriterErrorStopsTheCommand(t *testing.T) {
	t.Parallel()
	for _, text := range []string{"yes", "echo once"} {
		c := script(text)
		c.Stdout = writerFunc(func([]byte) (int, error) { return 0, syscall.ENOSPC })
		if err := newProcesses(t, 0).Run(t.Context(), c); !errors.Is(err, syscall.ENOSPC) {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

func TestBackgroundChildOutlivesTheRunner(t *testing.T) {
	t.Parallel()
	out := new(proctest.Transcript)
	cmd := runner(t, "runner", out, `(until [ -e go ]; do sleep 0.02; done; head -c 2000000 /dev/zero; echo late >&2; touch survived) & echo pid $!`)
	must.Pass(t, cmd.Run())
	out.PIDs(t, 1)
	proctest.WriteFiles(t, cmd.Dir, map[string]string{"go": ""})
	must.Eventually(t, "the child has printed", func() bool {
		_, err := os.Stat(filepath.Join(cmd.Dir, "survived"))
		return err == nil
	})
}

func TestNoisyBackgroundChildCannotHangRun(t *testing.T) {
	t.Parallel()
	out := new(proctest.Transcript)
	c := script("yes >&2 & echo pid $!")
	c.Stdout, c.Stderr = out, io.Discard
	must.Pass(t, newProcesses(t, 0).Run(t.Context(), c))
	if len(alive(out.PIDs(t, 1)...)) != 1 {
		t.Error("the child was not left alone")
	}
}

func TestTooFewDescriptors(t *testing.T) {
	t.Parallel()
	out := new(proctest.Transcript)
	if err := runner(t, "crowd", out, "basename ran", "30").Run(); err != nil || strings.Count(out.String(), "ran") != 100 {
		t.Errorf("with few descriptors: %v, %q", err, strings.ReplaceAll(out.String(), "ran\n", ""))
	}
	out = new(proctest.Transcript)
	if err := runner(t, "crowd", out, "basename ran", "10").Run(); err == nil || !strings.Contains(out.String(), "ulimit -n") {
		t.Errorf("with none: %v\n%s", err, out)
	}
}

func TestCloseLeavesNothing(t *testing.T) {
	must.Pass(t, newProcesses(t, 0).Run(t.Context(), with(script("uname"), func(c *Command) { c.Stdout = io.Discard })))
	descriptors := func() int {
		entries, _ := os.ReadDir("/dev/fd")
		return len(entries)
	}
	goroutines, files := runtime.NumGoroutine(), descriptors()
	p := newProcesses(t, 0)
	_, _ = printed(t, p, argv("./gone"))
	out, done := begin(t.Context(), p, script("echo pid $$; sleep 600"))
	pids := []int{0, 0} // not from PIDs, which would hold a descriptor
	must.Eventually(t, "it starts", func() bool { n, _ := fmt.Sscanf(out.String(), "pid %d", &pids[0]); return n == 1 })
	pids[1] = p.system.watchdog
	must.Pass(t, p.Close())
	if err := <-done; err == nil || len(alive(pids...)) > 0 || descriptors() > files {
		t.Errorf("got %v, with %d processes and %d descriptors left", err, len(alive(pids...)), descriptors()-files)
	}
	must.Eventually(t, "the goroutines end", func() bool { return runtime.NumGoroutine() <= goroutines })
}

func BenchmarkRun(b *testing.B) {
	for name, text := range map[string]string{"program": "/usr/bin/true", "script": "true && true"} {
		b.Run(name, func(b *testing.B) {
			p, c := newProcesses(b, 0), script(text, os.Environ()...)
			c.Stdout, c.Stderr = io.Discard, io.Discard
			var group errgroup.Group
			group.SetLimit(4)
			for range b.N {
				group.Go(func() error { return p.Run(b.Context(), c) })
			}
			must.Pass(b, group.Wait())
		})
	}
}
