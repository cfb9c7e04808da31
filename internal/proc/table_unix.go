//go:build linux || darwin

package proc

import (
	_ "embed"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

// slotBytes is the width of a line of the table: "MARK PID SECONDS", or blank.
const slotBytes = 64

//go:embed watchdog.sh
var watchdogScript string

// system is the table of running commands, and the watchdog that kills them if this process dies.
// The watchdog reads the table only then, so keeping it costs no wake-ups.
type system struct {
	snapshotCache snapshotCache

	mu       sync.Mutex
	null     *os.File
	table    *os.File
	named    bool
	watchdog int
	lifeline int // the pipe that the watchdog waits on
	slots    int
	free     []int
}

// reserve lists a mark before its command starts, so that there is no moment when the watchdog would miss it.
func (s *system) reserve(table, mark string) (slot int, err error) {
	if slot, err = s.takeSlot(table); err != nil {
		return 0, err
	}
	if err = s.write(slot, mark); err != nil {
		s.release(slot)
	}
	return slot, err
}

func (s *system) takeSlot(table string) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.watchdog == 0 {
		if err := s.open(table); err != nil {
			return 0, fmt.Errorf("cannot set up the watchdog that stops commands if dagrun dies: %w", err)
		}
	}
	if last := len(s.free) - 1; last >= 0 {
		slot := s.free[last]
		s.free = s.free[:last]
		return slot, nil
	}
	s.slots++
	return s.slots - 1, nil
}

func (s *system) record(slot int, mark string, pid int) error {
	return s.write(slot, fmt.Sprint(mark, " ", pid, " ", time.Now().Unix()))
}

func (s *system) release(slot int) {
	_ = s.write(slot, "") // needs no new space, unless the slot was never written
	s.mu.Lock()
	defer s.mu.Unlock()
	s.free = append(s.free, slot)
}

func (s *system) write(slot int, text string) error {
	line := text + strings.Repeat(" ", slotBytes-1-len(text)) + "\n"
	if _, err := s.table.WriteAt([]byte(line), int64(slot)*slotBytes); err != nil {
		return fmt.Errorf("cannot record the command as running: %w", err)
	}
	return nil
}

// open starts the watchdog. After a failure, the next call reuses the files that are already open.
func (s *system) open(table string) (err error) {
	if s.null == nil {
		if s.null, err = os.OpenFile(os.DevNull, os.O_RDWR, 0); err != nil {
			return err
		}
	}
	if s.table == nil {
		s.named = table != ""
		if s.named {
			s.table, err = os.OpenFile(table, os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o600)
		} else if s.table, err = os.CreateTemp("", "dagrun-processes-*"); err == nil {
			err = os.Remove(s.table.Name())
		}
		if err != nil {
			return err
		}
	}
	ends, err := newPipe()
	if err != nil {
		return err
	}
	defer syscall.Close(ends[0])
	s.lifeline = ends[1]
	if s.watchdog, err = startShell(watchdogScript, uintptr(ends[0]), s.null.Fd(), s.null.Fd(), s.table.Fd()); err != nil {
		syscall.Close(s.lifeline)
	}
	return err
}

func (s *system) close() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.watchdog != 0 {
		_ = syscall.Kill(s.watchdog, syscall.SIGKILL)
		_ = reap(s.watchdog, -1)
		syscall.Close(s.lifeline)
	}
	if s.table != nil && s.named {
		os.Remove(s.table.Name()) // it is blank, so no harm is done if it stays
	}
	for _, file := range []*os.File{s.null, s.table} {
		if file != nil {
			err = errors.Join(err, file.Close())
		}
	}
	s.watchdog, s.null, s.table = 0, nil, nil
	return err
}

// Survivors returns the live processes of the commands that a run's table lists as running.
// Just after a runner has died, its watchdog may need a moment more to kill them.
func Survivors(table, runID string) []int {
	text, _ := os.ReadFile(table) // with no table, nothing was running
	var all *snapshot
	var pids []int
	for line := range strings.Lines(string(text)) {
		var mark string
		var pid int
		var seconds int64
		if n, _ := fmt.Sscan(line, &mark, &pid, &seconds); n == 0 {
			continue
		}
		if all == nil {
			all = takeSnapshot(0)
		}
		// The pid may have been reused, so it counts only if the start time or the run id matches too.
		ofRun := func(p *process) bool { return runID != "" && p.getenv(runIDVar) == runID }
		leader := all.byPid[pid]
		onTime := leader != nil && leader.startTime().Sub(time.Unix(seconds, 0)).Abs() < 2*time.Second
		if !onTime && !slices.ContainsFunc(all.bySession[pid], ofRun) {
			pid = 0
		}
		for _, p := range newTree(pid, mark).members(all) {
			pids = append(pids, p.pid)
		}
	}
	slices.Sort(pids)
	return slices.Compact(pids)
}
