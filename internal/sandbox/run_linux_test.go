package sandbox

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	seccomp "github.com/elastic/go-seccomp-bpf"
	"golang.org/x/sys/unix"

	"example.com/dagrun/internal/must"
	"example.com/dagrun/internal/proc"
	"example.com/dagrun/plan"
)

const noNamespacesVar = "SANDBOX_TEST_NO_NAMESPACES"

// acts are what this binary does when it is run as "$ACT name args", for the calls that no common program makes.
var acts = map[string]func(args []string) error{
	"dial": func(args []string) error {
		conn, err := net.Dial(args[0], args[1])
		if err == nil {
			_, err = conn.Write([]byte("hello"))
		}
		return err
	},
	"mptcp": func(args []string) error {
		var dialer net.Dialer
		dialer.SetMultipathTCP(true)
		_, err := dialer.Dial("tcp", args[0])
		return err
	},
	"pair": func(args []string) error {
		ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM, 0)
		if err != nil {
			return err
		}
		return unix.Sendto(ends[0], []byte("hello"), 0, &unix.SockaddrUnix{Name: args[0]})
	},
	"serve": func(args []string) error {
		server, err := net.Listen(args[0], args[1])
		if err != nil {
			return err
		}
		defer server.Close()
		_, err = net.Dial(args[0], server.Addr().String())
		return err
	},
	"xattr":  func(args []string) error { return unix.Setxattr(args[0], "user.test", []byte("x"), 0) },
	"fchmod": func(args []string) error { return must.Get(os.Open(args[0])).Chmod(0o755) },
	"chattr": func(args []string) error {
		fd := int(must.Get(os.Open(args[0])).Fd())
		flags, _ := unix.IoctlGetUint32(fd, unix.FS_IOC_GETFLAGS)
		return unix.IoctlSetPointerInt(fd, unix.FS_IOC_SETFLAGS, int(flags))
	},
	"limit": func(args []string) error {
		return unix.Prlimit(must.Get(strconv.Atoi(args[0])), unix.RLIMIT_CORE, &unix.Rlimit{}, nil)
	},
	"sigio": func(args []string) error {
		_, err := unix.FcntlInt(1, unix.F_SETOWN, must.Get(strconv.Atoi(args[0])))
		return err
	},
	"own": func(args []string) error {
		c := must.Get(New(context.Background(), Options{Project: args[0]}))
		command := proc.Command{Run: plan.Command{Script: args[1]}, Env: os.Environ(), Stdout: os.Stdout}
		return c.Run(context.Background(), proc.NewProcesses(proc.ProcessConfig{}), command, Limits{})
	},
}

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && acts[os.Args[1]] != nil {
		if err := acts[os.Args[1]](os.Args[2:]); err != nil {
			fmt.Println(err)
			syscall.Exit(1)
		}
		syscall.Exit(0)
	}
	if os.Getenv(noNamespacesVar) != "" {
		newUser := []seccomp.Condition{{Argument: 0, Operation: seccomp.BitsSet, Value: unix.CLONE_NEWUSER}}
		refused := seccomp.SyscallGroup{
			Action: seccomp.ActionErrno, NamesWithCondtions: []seccomp.NameWithConditions{{Name: "clone", Conditions: newUser}},
		}
		policy := seccomp.Policy{DefaultAction: seccomp.ActionAllow, Syscalls: []seccomp.SyscallGroup{refused}}
		if err := seccomp.LoadFilter(seccomp.Filter{NoNewPrivs: true, Flag: seccomp.FilterFlagTSync, Policy: policy}); err != nil {
			panic(err)
		}
	}
	m.Run()
}

// needSandbox skips only where the kernel is too old, so that a sandbox that is broken fails the tests.
func needSandbox(t testing.TB) Support {
	abi, _, _ := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	support, err := Available()
	if int(abi) < oldestABI {
		t.Skip(err)
	}
	must.Pass(t, err)
	return support
}

// onEachKernel runs a test as this machine is, and as older ones are.
func onEachKernel(t *testing.T, test func(*testing.T, Support)) {
	actual, original := needSandbox(t), available
	defer func() { available = original }()
	kernels := []Support{actual, {min(4, actual.Landlock), actual.Loopback}, {min(4, actual.Landlock), false}}
	if !testing.Short() {
		kernels = append(kernels, Support{min(scopeABI, actual.Landlock), false}, Support{oldestABI, false})
	}
	for _, support := range slices.Compact(kernels) {
		available = func() (Support, error) { return support, nil }
		t.Run(fmt.Sprintf("ABI %d loopback %v", support.Landlock, support.Loopback), func(t *testing.T) { test(t, support) })
	}
}

func runCommand(t testing.TB, c *Copy, command proc.Command, limits Limits) (string, error) {
	processes := proc.NewProcesses(proc.ProcessConfig{})
	defer processes.Close()
	var out strings.Builder
	command.Stdout, command.Stderr = &out, &out
	command.Env = append([]string{"PATH=" + os.Getenv("PATH"), "ACT=" + must.Get(os.Executable())}, command.Env...)
	err := c.Run(t.Context(), processes, command, limits)
	return out.String(), err
}

func run(t testing.TB, c *Copy, script string) (string, error) {
	return runCommand(t, c, proc.Command{Run: plan.Command{Script: script}}, Limits{})
}

func pass(t testing.TB, c *Copy, script string) string {
	t.Helper()
	out, err := run(t, c, script)
	if err != nil {
		t.Errorf("%s: %v\n%s", script, err, out)
	}
	return out
}

// refuse shows that each script fails in the sandbox, and that it is the sandbox that makes it fail.
func refuse(t *testing.T, c *Copy, limits Limits, variables string, scripts ...string) {
	t.Helper()
	for _, script := range scripts {
		out, err := runCommand(t, c, proc.Command{Run: plan.Command{Script: variables + "\necho started\n" + script}}, limits)
		if _, failed := errors.AsType[*proc.ExitError](err); !failed || !strings.Contains(out, "started\n") || strings.Contains(out, token) {
			t.Errorf("%s: %v\n%s", script, err, out)
		}
		shell(t, c.Dir, "ACT="+must.Get(os.Executable())+"; "+variables+"\n"+script)
	}
}

func TestConfinedReads(t *testing.T) {
	onEachKernel(t, func(t *testing.T, _ Support) {
		home := project(t, `mkdir -p .ssh .cargo/registry .local/bin .local/share tool/bin tool/lib/app
			echo $TOKEN | tee .ssh/id .cargo/credentials.toml .local/share/keys tool/settings > tool/lib/app/.env
			echo cached > .cargo/registry/crate; echo library > tool/lib/library; ln -s $PWD/.ssh/id tool/lib/app/link`)
		env := []string{"HOME=" + home, "PATH=" + home + ":" + home + "/tool/bin:" + home + "/.local/bin"}
		c := copyOf(t, Options{Project: home + "/tool/lib/app", Environ: env})
		other := exec.CommandContext(t.Context(), "sh", "-c", "read _", token)
		other.Env = []string{"SECRET=" + token}
		must.Get(other.StdinPipe())
		must.Pass(t, other.Start())
		t.Cleanup(func() { _ = other.Wait() })

		refuse(t, c, Limits{}, fmt.Sprintf("H=%s P=/proc/%d", home, other.Process.Pid),
			"cat $H/.ssh/id", "ls $H", "cat link", "ln $H/.ssh/id hard", "cat $H/.cargo/credentials.toml", "cat $H/.local/share/keys",
			"cat $H/tool/settings", "cat $H/tool/lib/app/.env", "cat $P/environ", "cat $P/cmdline",
			"cat /proc/self/../${P#/proc}/cmdline",
			"cat /proc/self/root$H/.ssh/id", "cat "+c.scratch.path("baseline"))
		must.Equal(t, pass(t, c, "cat ~/.cargo/registry/crate "+home+"/tool/lib/library /proc/self/comm"), "cached\nlibrary\ncat\n")

		inherited := must.Get(unix.Open(home+"/.ssh/id", unix.O_RDONLY, 0))
		defer unix.Close(inherited)
		refuse(t, c, Limits{}, "", fmt.Sprintf("cat <&%d", inherited))

		command := proc.Command{Run: plan.Command{Script: "env; cat " + home + "/.ssh/id"}}
		command.Env = []string{"A=" + token, "PATH=/bin:" + home + "/.ssh"}
		out, _ := runCommand(t, c, command, Limits{})
		must.Contain(t, out, "Permission denied")
		must.Equal(t, strings.Contains(out, token), false)
	})
}

func TestConfinedHome(t *testing.T) {
	needSandbox(t)
	home := project(t, `mkdir -p app/.go/pkg/mod .config/go; echo cached > app/.go/pkg/mod/module
		printf '%s\n' registry=http://127.0.0.1/ //127.0.0.1/:_authToken=unknown @a:registry=http://u:unknown@127.0.0.1/ > .npmrc
		printf '%s\n' GOPATH=$PWD/app/.go GOPROXY=http://u:unknown@127.0.0.1 > .config/go/env`)
	c := copyOf(t, Options{Project: home + "/app", Environ: []string{"HOME=" + home}})
	must.Equal(t, pass(t, c, "cat ~/.npmrc $GOMODCACHE/module; cut -d= -f1 ~/.config/go/env"),
		"registry=http://127.0.0.1/\ncached\nGOPATH\n")
}

func TestOnlyPublicSettingsAreReadable(t *testing.T) {
	dir := project(t, "umask 022; chmod 755 .; mkdir open mixed closed; touch open/a mixed/a mixed/shadow closed/a; chmod o= mixed/shadow closed")
	parts, _ := public(dir, nil)
	must.Equal(t, strings.ReplaceAll(strings.Join(parts, " "), dir, ""), "/mixed/a /open")
}

func TestConfinedWrites(t *testing.T) {
	onEachKernel(t, func(t *testing.T, _ Support) {
		// The folder is a toolchain, so that its files can be opened for reading.
		outside := project(t, "touch file moved removed")
		c := copyOf(t, Options{Project: project(t, "ln -s "+outside+" out; ln -s "+outside+"/file link"),
			Environ: []string{"PATH=" + outside}})
		scripts := []string{
			"echo x > $O/file", "echo x > $O/new", "echo x >> link", "mkdir out/folder", "mv $O/moved .", "rm $O/removed", "ln $O/file hard",
			"truncate -s 0 $O/file", "chmod 700 $O/file", "chmod 600 link", "chmod 700 out/.", "touch -c -d 2001-01-01 $O/file",
			"chown $(id -u) $O/file", "$ACT fchmod $O/file", "exec 5< $O/file; chmod 644 /proc/self/fd/5", "touch ../beside",
		}
		if acts["xattr"]([]string{outside}) == nil && acts["chattr"]([]string{outside}) == nil {
			scripts = append(scripts, "$ACT xattr $O/file", "$ACT chattr $O/file")
		}
		refuse(t, c, Limits{}, "O="+outside, scripts...)
		must.Equal(t, pass(t, c, `export TZ=UTC; mkdir -p a/b; echo x > a/f; chmod 751 a/f; touch -d 2001-02-03 a/f; touch -h link
			tar cf $TMPDIR/t a link; tar xpf $TMPDIR/t -C ~; cp -a ~/a/f a/b/g; mv a/b/g h; install -m 700 h i; sed -i s/x/y/ i
			stat -c '%a %y' h; cat <(cat i) > /dev/stdout`), "751 2001-02-03 00:00:00.000000000 +0000\ny\n")
	})
}

func TestConfinedSockets(t *testing.T) {
	onEachKernel(t, func(t *testing.T, support Support) {
		dir := must.Get(os.MkdirTemp("", "s")) //nolint:usetesting // a socket's path must be short
		defer os.RemoveAll(dir)
		tcp, udp := must.Get(net.Listen("tcp", "127.0.0.1:0")), must.Get(net.ListenPacket("udp", "127.0.0.1:0"))
		for _, server := range []io.Closer{
			tcp, udp, must.Get(net.Listen("unix", dir+"/s")), must.Get(net.Listen("unix", "@"+dir)),
			must.Get(net.ListenPacket("unixgram", dir+"/d")),
		} {
			defer server.Close()
		}
		c := copyOf(t, Options{Project: project(t, "ln -s "+dir+"/s link")})
		variables := fmt.Sprintf("D=%s TCP=%s", dir, tcp.Addr())
		local := []string{"$ACT dial unix $D/s", "$ACT dial unix link", "$ACT dial unix @$D", "$ACT dial unixgram $D/d", "$ACT pair $D/d"}
		refuse(t, c, Limits{}, variables, append(local, "$ACT dial tcp $TCP", "$ACT mptcp $TCP")...)
		refuse(t, c, Limits{Network: true}, variables, local...)

		// Nothing tells the sender of a datagram that it was lost. The first to arrive must be the one that was allowed.
		_, _ = run(t, c, "$ACT dial udp "+udp.LocalAddr().String())
		allowed := fmt.Sprintf("$ACT dial tcp %s; printf allowed > /dev/udp/127.0.0.1/%d", tcp.Addr(), udp.LocalAddr().(*net.UDPAddr).Port)
		_, err := runCommand(t, c, proc.Command{Run: plan.Command{Script: allowed}}, Limits{Network: true})
		if must.Pass(t, err); err == nil {
			data := make([]byte, 16)
			n, _, _ := udp.ReadFrom(data)
			must.Equal(t, string(data[:n]), "allowed")
		}

		pass(t, c, "$ACT serve unix own; $ACT serve unix $TMPDIR/own")
		_, err = run(t, c, "$ACT serve tcp 127.0.0.1:0")
		must.Equal(t, err == nil, support.Loopback)
	})
}

func TestConfinedSignals(t *testing.T) {
	onEachKernel(t, func(t *testing.T, _ Support) {
		other := exec.CommandContext(t.Context(), "sleep", "600")
		other.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		must.Pass(t, other.Start())
		t.Cleanup(func() { _ = other.Wait() })
		c := copyOf(t, Options{Project: t.TempDir()})
		refuse(t, c, Limits{}, fmt.Sprint("P=", other.Process.Pid),
			"kill -CONT $P", "kill -CONT -- -$P", "$ACT limit $P", "$ACT sigio $P", "renice -n 19 -p $P")
		out := pass(t, c, `exec 2> /dev/null; sleep 600 & kill -9 $!; wait $! || echo $?
			set -m; sleep 600 & kill -9 -- -$!; wait $! || echo $?`)
		must.Equal(t, out, "137\n137\n")
	})
}

// leaver starts a process that hides from its command, and prints its id.
const leaver = `(env -i setsid sh -c 'trap "" TERM; echo $$ > pid; exec sleep 600' > /dev/null 2>&1 &)
	until [ -s pid ]; do :; done; cat pid; `

func alive(pid string) bool {
	stat, err := os.ReadFile("/proc/" + strings.TrimSpace(pid) + "/stat")
	return err == nil && !strings.Contains(string(stat), ") Z ")
}

func TestConfinedTreeEnds(t *testing.T) {
	onEachKernel(t, func(t *testing.T, _ Support) {
		c := copyOf(t, Options{Project: t.TempDir()})
		must.Equal(t, alive(pass(t, c, leaver)), false)
		_, err := runCommand(t, c, proc.Command{Run: plan.Command{Script: "trap '' TERM; sleep 600"}}, Limits{Timeout: 200 * time.Millisecond})
		must.Equal(t, errors.Is(err, ErrTimeout), true)
	})
}

func TestConfinedOwnerIsKilled(t *testing.T) {
	needSandbox(t)
	temp := t.TempDir()
	owner := exec.Command(must.Get(os.Executable()), "own", t.TempDir(), "mkdir -p a/b; chmod 0 a; "+leaver+"sleep 600")
	owner.Env = append(os.Environ(), "TMPDIR="+temp)
	out := must.Get(owner.StdoutPipe())
	must.Pass(t, owner.Start())
	pid, _ := bufio.NewReader(out).ReadString('\n')
	copies := func() int { return len(must.Get(filepath.Glob(temp + "/" + scratchPrefix + "*"))) }
	must.Equal(t, alive(pid) && copies() == 1, true)
	must.Pass(t, owner.Process.Kill())
	_ = owner.Wait()
	must.Eventually(t, "the command and the copy are gone", func() bool { return !alive(pid) && copies() == 0 })
}

func TestConfinedCommands(t *testing.T) {
	support := needSandbox(t)
	if os.Getenv(noNamespacesVar) != "" {
		must.Equal(t, support.Loopback, false)
	}
	dir := project(t, "mkdir sub; echo real > sub/a")
	c := copyOf(t, Options{Project: dir})
	must.Pass(t, c.Root.WriteFile("sub/a", []byte("copy\n"), 0o644))
	for _, command := range []proc.Command{
		{Run: plan.Command{Argv: []string{"cat"}}, Args: []string{dir + "/sub/a"}},
		{Run: plan.Command{Script: "cat a"}, Dir: "sub"},
		{Run: plan.Command{Script: "cat a"}, Dir: dir + "/sub"},
		{Run: plan.Command{Script: "cat $FILE"}, Env: []string{"FILE=" + dir + "/sub/a"}},
		{Run: plan.Command{Script: "copy\n"}, Shell: "cat"},
	} {
		out, err := runCommand(t, c, command, Limits{})
		must.Pass(t, err)
		must.Equal(t, out, "copy\n")
	}
	_, err := run(t, c, "exit 3")
	must.Fail(t, err, "exit status 3")
	out, err := runCommand(t, c, proc.Command{Run: plan.Command{Argv: []string{"no-such-program"}}}, Limits{})
	must.Fail(t, err, "127")
	must.Contain(t, out, "is not on PATH")
	_, err = runCommand(t, c, proc.Command{Run: plan.Command{Script: "true"}, Dir: ".."}, Limits{})
	must.Fail(t, err, "outside the project")
}

func TestConfinedOrNotRun(t *testing.T) {
	for abi, reason := range map[int]string{-1: "Landlock is off", 2: "Linux 6.2"} {
		_, err := probe(abi)
		must.Fail(t, err, "there is no sandbox", reason)
	}
	needSandbox(t)
	c := copyOf(t, Options{Project: t.TempDir()})
	must.Pass(t, os.Remove(c.scratch.temp())) // the rules name it, so they cannot be applied
	_, err := run(t, c, "touch ran")
	must.Equal(t, errors.Is(err, ErrUnavailable), true)
	must.Equal(t, exists(c.Dir, "ran"), false)
}

// TestUnprivileged repeats the tests of confinement, as nobody if this is root, with and without user namespaces.
func TestUnprivileged(t *testing.T) {
	if testing.Short() {
		t.Skip("slow")
	}
	needSandbox(t)
	dir := must.Get(os.MkdirTemp("", "u")) //nolint:usetesting // another user must reach it
	defer os.RemoveAll(dir)
	shell(t, dir, "chmod 755 .; install -m 755 "+must.Get(os.Executable())+" test")
	for _, noNamespaces := range []string{"", "yes"} {
		cmd := exec.CommandContext(t.Context(), dir+"/test", "-test.short", "-test.v", "-test.run=^TestConfined|^TestSweep")
		cmd.Dir, cmd.Env = dir, []string{"PATH=/usr/bin:/bin", noNamespacesVar + "=" + noNamespaces}
		if os.Geteuid() == 0 {
			const nobody = 65534
			cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
		}
		out, err := cmd.CombinedOutput()
		if err != nil || !strings.Contains(string(out), "--- PASS: TestConfinedSockets") {
			t.Errorf("without namespaces: %q: %v\n%s", noNamespaces, err, out)
		}
	}
}

func BenchmarkRun(b *testing.B) {
	needSandbox(b)
	c := copyOf(b, Options{Project: b.TempDir()})
	for b.Loop() {
		pass(b, c, "true")
	}
}
