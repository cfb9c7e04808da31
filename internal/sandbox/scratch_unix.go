//go:build unix

package sandbox

import (
	"io/fs"
	"os"
	"os/exec"
	"syscall"
)

// watcherScript tries again because a command may still be writing until the watchdog has killed it.
const watcherScript = `# dagrun: removes the copy of a project when its owner has died.
trap '' HUP INT QUIT TERM
read -r _
for _ in 1 2 3 4 5; do
	[ -e "$1" ] || exit 0
	chmod -R u+rwx "$1"
	rm -rf "$1"
	sleep 1
done`

// removeOnExit starts a process that removes dir when this one ends, however it ends.
func removeOnExit(dir string) (stop func(), err error) {
	watcher := exec.Command("/bin/sh", "-c", watcherScript, "sh", dir)
	watcher.Dir, watcher.Env = "/", []string{"PATH=/usr/bin:/bin:" + os.Getenv("PATH")}
	watcher.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if _, err := watcher.StdinPipe(); err != nil {
		return nil, err
	}
	if err := watcher.Start(); err != nil {
		return nil, err
	}
	return func() {
		_ = watcher.Process.Kill()
		_ = watcher.Wait()
	}, nil
}

func isMine(info fs.FileInfo) bool { return int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid() }

// openPlain keeps open from following a link, or waiting on a pipe, that has taken a file's place.
const openPlain = os.O_RDONLY | syscall.O_NOFOLLOW | syscall.O_NONBLOCK

// openNew has O_NONBLOCK, which means nothing to a file, because it saves os.OpenFile four system calls.
const openNew = os.O_WRONLY | os.O_CREATE | os.O_EXCL | syscall.O_NONBLOCK
