//go:build linux || darwin

package proc

import (
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"example.com/dagrun/internal/environ"
)

// process is a live process, not a zombie, as the system lists it.
type process struct {
	pid, parent, group, session int
	start                       int64 // in the system's own unit; with pid it is unique
	stopped                     bool
	ignoresInterrupt            bool
}

func (p *process) getenv(name string) string {
	value, _ := environ.Lookup(strings.Split(environOf(p.pid), "\x00"), name)
	return value
}

// snapshot is every process at one moment.
type snapshot struct {
	byPid               map[int]*process
	byParent, bySession map[int][]*process
	byMark              map[string][]*process
	// unreadable means that the process list could not be read, as when descriptors are short.
	unreadable bool
}

// takeSnapshot looks for marks only in processes younger than ancestor, or in all if that is 0.
func takeSnapshot(ancestor int) *snapshot {
	processes := listProcesses()
	all := &snapshot{map[int]*process{}, map[int][]*process{}, map[int][]*process{}, map[string][]*process{}, len(processes) == 0}
	for _, p := range processes {
		all.byPid[p.pid] = p
		all.byParent[p.parent] = append(all.byParent[p.parent], p)
		all.bySession[p.session] = append(all.bySession[p.session], p)
	}
	for _, p := range processes {
		if oldest := all.byPid[ancestor]; oldest != nil && p.start < oldest.start {
			continue
		}
		if mark := p.getenv(markVar); mark != "" {
			all.byMark[mark] = append(all.byMark[mark], p)
		}
	}
	return all
}

// snapshotCache shares snapshots among the commands that stop at the same time.
type snapshotCache struct {
	mu    sync.Mutex
	last  *snapshot
	begun time.Time
}

// take returns a snapshot that is no older than this call.
func (c *snapshotCache) take() *snapshot {
	asked := time.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.begun.After(asked) {
		c.begun = time.Now()
		c.last = takeSnapshot(os.Getpid())
	}
	return c.last
}

// tree follows the processes of one command: those in its session, those with its mark,
// their descendants, and any that were once seen to be one of these.
type tree struct {
	leader int
	mark   string
	known  []*process
}

func newTree(leader int, mark string) *tree { return &tree{leader: leader, mark: mark} }

func (t *tree) members(all *snapshot) []*process {
	if all.unreadable {
		return t.guess()
	}
	var members []*process
	seen := map[int]bool{}
	add := func(processes ...*process) {
		for _, p := range processes {
			if p != nil && !seen[p.pid] {
				seen[p.pid] = true
				members = append(members, p)
			}
		}
	}
	if t.leader != 0 {
		add(all.byPid[t.leader])
		add(all.bySession[t.leader]...)
	}
	add(all.byMark[t.mark]...)
	for _, was := range t.known {
		if now := all.byPid[was.pid]; now != nil && now.start == was.start {
			add(now)
		}
	}
	for visited := 0; visited < len(members); {
		pid := members[visited].pid
		add(all.byParent[pid]...)
		add(all.bySession[pid]...)
		visited++
	}
	t.known = members
	if len(members) == 0 {
		t.leader = 0 // its pid may now be reused
	}
	return members
}

// guess is the fallback without a process list. It overestimates, so that a live tree is never taken for gone.
func (t *tree) guess() []*process {
	group, err := unix.Getpgid(t.leader)
	if t.leader == 0 || err != nil {
		return t.known
	}
	session, _ := unix.Getsid(t.leader)
	return append(slices.Clip(t.known), &process{pid: t.leader, group: group, session: session})
}
