//go:build unix

package histories

import (
	"bufio"
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"example.com/dagrun/internal/modeltest"
	"example.com/dagrun/internal/must"
)

//go:embed testdata/probes.bash
var probes string

// secretMark is in every secret, and nowhere else.
const secretMark = "Zq7LEAK"

// patience ends a command that hangs.
const patience = 2 * time.Minute

var productFolders = []string{generatedFolder, effectFolder, temporaryFolder, verdictFolder, receiptFolder}

// A project is a real checkout, with a home folder and the probes' control folder beside it.
type project struct {
	root      string
	dir       string
	written   map[string]string // the plans, scripts and sources that are on disk
	consumed  int               // bytes of the trace
	cacheSize string            // the limit, or "" for the default
	held      *os.File
	release   *os.File

	server     *modeltest.Server
	stopServer func()
	proposal   atomic.Pointer[edit] // what the model answers with
}

// check stops the test for a fault of the machine, which no history could explain.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

func newProject(root string) *project {
	p := &project{root: root, dir: filepath.Join(root, "checkout")}
	for _, folder := range productFolders {
		check(os.MkdirAll(p.path(folder), 0o755))
	}
	check(os.Mkdir(filepath.Join(root, "home"), 0o755))
	write(p.control("probes.bash"), probes)
	write(p.control("trace"), "")
	p.held, p.release = openFIFO(p.control("held")), openFIFO(p.control("release"))
	p.server = modeltest.New(p, p.reply)
	return p
}

// Cleanup is for modeltest.New.
func (p *project) Cleanup(stopServer func()) { p.stopServer = stopServer }

func (p *project) remove() {
	p.stopServer()
	check(errors.Join(p.held.Close(), p.release.Close(), os.RemoveAll(p.root)))
}

// openFIFO opens both ends, so that no other opening blocks.
func openFIFO(file string) *os.File {
	check(syscall.Mkfifo(file, 0o600))
	return must.Get(os.OpenFile(file, os.O_RDWR, 0))
}

func (p *project) path(file string) string    { return filepath.Join(p.dir, file) }
func (p *project) control(file string) string { return filepath.Join(p.root, "control", file) }

func write(file, text string) {
	// A process that is forked while a script is open for writing makes that script "busy".
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	check(os.MkdirAll(filepath.Dir(file), 0o755))
	check(os.WriteFile(file, []byte(text), 0o755))
}

// sync makes the hand-written files equal to these, and touches only those that differ.
// It leaves the scripts of removed tasks, which their undo may need.
func (p *project) sync(files map[string]string) {
	for file, text := range files {
		if p.written[file] != text {
			write(p.path(file), text)
		}
	}
	for file := range p.written {
		if _, kept := files[file]; !kept && strings.HasPrefix(file, "src/") {
			check(os.Remove(p.path(file)))
		}
	}
	p.written = files
}

// products reads every file that tasks have left.
func (p *project) products() map[string]string {
	files := map[string]string{}
	for _, folder := range productFolders {
		for _, entry := range must.Get(os.ReadDir(p.path(folder))) {
			file := folder + "/" + entry.Name()
			files[file] = strings.TrimSpace(string(must.Get(os.ReadFile(p.path(file)))))
		}
	}
	return files
}

func (p *project) runIDs() (ids []string) {
	for _, journal := range must.Get(filepath.Glob(p.path(".dagrun/runs/*/journal.jsonl"))) {
		ids = append(ids, filepath.Base(filepath.Dir(journal)))
	}
	return ids
}

// leaks lists the files with a secret in them, wherever dagrun may keep state.
func (p *project) leaks() (files []string) {
	for _, folder := range []string{p.dir, filepath.Join(p.root, "home")} {
		check(filepath.WalkDir(folder, func(file string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() && bytes.Contains(must.Get(os.ReadFile(file)), []byte(secretMark)) {
				files = append(files, strings.TrimPrefix(file, p.root))
			}
			return err
		}))
	}
	return files
}

func (p *project) baseEnvironment() []string {
	// The sandbox of a repair can read the probes because their folder is on PATH.
	return []string{"PATH=" + os.Getenv("PATH") + ":" + p.control(""), "HOME=" + filepath.Join(p.root, "home"), "GIT_CONFIG_NOSYSTEM=1"}
}

func (p *project) shell(script string) {
	command := exec.Command("sh", "-ec", script)
	command.Dir, command.Env = p.dir, p.baseEnvironment()
	if output, err := command.CombinedOutput(); err != nil {
		panic(fmt.Sprintf("%s: %v\n%s", script, err, output))
	}
}

func (p *project) commit() {
	write(p.path(".gitignore"), strings.Join(productFolders, "\n"))
	p.shell("git init -q --template=; git add -A; " +
		"git -c user.name=t -c user.email=t@example.com -c maintenance.auto=false commit -qm start --allow-empty")
}

// An event is a line of the probes' trace.
type event struct{ verb, name, detail string }

// newEvents gives what was traced since the last call.
func (p *project) newEvents() (events []event) {
	trace := must.Get(os.ReadFile(p.control("trace")))
	for line := range strings.Lines(string(trace[p.consumed:])) {
		words := append(strings.Fields(line), "")
		events = append(events, event{words[0], words[1], words[2]})
	}
	p.consumed = len(trace)
	return events
}

// A process is a dagrun command that has started.
type process struct {
	command        *exec.Cmd
	stdout, stderr bytes.Buffer
	family         *os.File // reaches its end when dagrun and all that it started have gone
	ended          chan struct{}
}

func (p *project) start(in inputs, args []string) *process {
	write(p.control("generation"), fmt.Sprintln(in.generation))
	secret := fmt.Sprint(secretMark, in.generation, "x")
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	command := exec.CommandContext(ctx, program(), args...)
	command.Dir = p.dir
	command.Env = append(p.baseEnvironment(), asCommandVar+"=1", "GORACE=atexit_sleep_ms=0", "BASH_ENV="+p.control("probes.bash"),
		"OPENAI_BASE_URL="+p.server.URL, "DAGRUN_MODEL=scripted", "DAGRUN_CACHE_DIR="+p.cacheDir(), "DAGRUN_CACHE_SIZE="+p.cacheSize,
		declaredSecret+"="+secret+"phrase", "STRIPE_KEY="+secret+"stripe", "DATABASE_URL=postgres://app:"+secret+"db@db.invalid/app")
	for name, value := range in.variables {
		command.Env = append(command.Env, name+"="+value)
	}
	reader, writer, err := os.Pipe()
	check(err)
	defer writer.Close()
	started := &process{command: command, family: reader, ended: make(chan struct{})}
	command.Stdout, command.Stderr = &started.stdout, &started.stderr
	command.ExtraFiles = append(make([]*os.File, 20), writer) // above the descriptors that dagrun gives its children
	check(command.Start())
	go func() {
		defer close(started.ended)
		defer cancel()
		_ = command.Wait() // wait reads the status from ProcessState
	}()
	return started
}

// awaitHold reports whether a script of the process reached a hold before the process ended.
func (p *project) awaitHold(running *process) bool {
	lines := make(chan string, 1)
	go func() { lines <- must.Get(bufio.NewReader(p.held).ReadString('\n')) }()
	select {
	case <-lines:
		return true
	case <-running.ended:
		must.Get(p.held.WriteString("\n"))
		<-lines
		return false
	}
}

// wait gives the exit status, which is -1 after a kill.
func (r *process) wait() int {
	<-r.ended
	defer r.family.Close()
	check(r.family.SetReadDeadline(time.Now().Add(patience)))
	must.Get(io.Copy(io.Discard, r.family))
	return r.command.ProcessState.ExitCode()
}

// kill ends dagrun as a crash would, unless it has ended already.
func (r *process) kill() {
	if err := r.command.Process.Kill(); !errors.Is(err, os.ErrProcessDone) {
		check(err)
	}
	<-r.ended
}
