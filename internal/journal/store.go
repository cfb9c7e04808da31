// Package journal keeps the record of runs in the state folder: their events,
// the logs of their tasks, and the locks that keep runs apart.
package journal

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/google/uuid"

	"example.com/dagrun/internal/option"
)

// Version is the journal format that this release writes, and the newest that it reads.
const Version = 2

// DefaultFolder is the name of the state folder beside a plan.
const DefaultFolder = ".dagrun"

const (
	runsFolder  = "runs"
	locksFolder = "locks"
	logsFolder  = "logs"
	undoFolder  = "undo"
	journalFile = "journal.jsonl"
	entryFile   = "entry.json"
	lockFile    = "lock"
	latestFile  = "latest.id"

	ignoreAll = "*\n"

	privateFolder = 0o700
	privateFile   = 0o600
)

var (
	// ErrAlive says that a process is still writing the run.
	ErrAlive = errors.New("the run is still going")
	// ErrNoRun says that the state folder has no such run.
	ErrNoRun = errors.New("no run")
)

// Store is a state folder. Only Prepare, Create, Reopen, Lock and Prune change it.
type Store struct{ Dir string }

// RunDir returns the folder of a run.
func (s Store) RunDir(runID string) string {
	return filepath.Join(s.Dir, runsFolder, fileName(runID))
}

func (s Store) runFile(runID, name string) string { return filepath.Join(s.RunDir(runID), name) }

// Prepare makes the state folder if it is missing.
func (s Store) Prepare() error { return s.writeError(claim(s.Dir)) }

// prepare makes the state folder and one subfolder. Each subfolder gets its own .gitignore,
// because a state folder that also holds other files gets none.
func (s Store) prepare(part string) error {
	if err := s.Prepare(); err != nil {
		return err
	}
	return s.writeError(claim(filepath.Join(s.Dir, part)))
}

// claim makes a missing or empty folder private and invisible to git. Any other is left as it is.
func claim(dir string) error {
	if err := os.MkdirAll(dir, privateFolder); err != nil {
		return err
	}
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer folder.Close()
	if _, err := folder.Readdirnames(1); !errors.Is(err, io.EOF) {
		return err
	}
	_ = folder.Chmod(privateFolder) // a mounted volume may belong to someone else; what goes in it is private anyway
	return os.WriteFile(filepath.Join(dir, ".gitignore"), []byte(ignoreAll), privateFile)
}

// writeError adds what happened and what to do about it.
func (s Store) writeError(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return fmt.Errorf("the disk that holds %s is full (%w); free some space, for example with `dagrun prune`, then resume or run again", s.Dir, err)
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("the state folder %s was deleted or cannot be made, so this run cannot be recorded or resumed (%w); set DAGRUN_STATE_DIR to a folder that nothing cleans", s.Dir, err)
	case outOfFiles(err):
		return fmt.Errorf("cannot write to the state folder %s (%w); lower %s, or raise `ulimit -n`", s.Dir, err, option.Concurrency)
	}
	return fmt.Errorf("cannot write to the state folder %s (%w); set DAGRUN_STATE_DIR to a folder that you can write to", s.Dir, err)
}

func outOfFiles(err error) bool {
	return errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE)
}

// Short returns the part of a run's id that people are shown. The start of an id is its time, which runs share.
func Short(runID string) string { return runID[max(0, len(runID)-8):] }

// Find returns the run whose id starts or ends with part.
func (s Store) Find(part string) (string, error) {
	ids, err := s.runIDs()
	if err != nil {
		return "", err
	}
	wanted := strings.ToLower(part)
	var found []string
	for _, id := range ids {
		if !strings.HasPrefix(id, wanted) && !strings.HasSuffix(id, wanted) {
			continue
		}
		if _, err := os.Stat(s.runFile(id, journalFile)); errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if found = append(found, id); len(found) > 1 {
			return "", fmt.Errorf("%q fits more than one run, such as %s and %s; give more of the id", part, found[0], found[1])
		}
	}
	if len(found) == 1 {
		return found[0], nil
	}
	return "", s.noRun(part)
}

func (s Store) noRun(id string) error {
	return fmt.Errorf("%w %q in %s; `dagrun runs` lists them", ErrNoRun, id, s.Dir)
}

// runIDs returns the names of the run folders, newest first.
func (s Store) runIDs() ([]string, error) {
	folder, err := os.Open(filepath.Join(s.Dir, runsFolder))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer folder.Close()
	ids, err := folder.Readdirnames(-1)
	ids = slices.DeleteFunc(ids, func(id string) bool { return uuid.Validate(id) != nil })
	slices.Sort(ids)
	slices.Reverse(ids)
	latest, _ := os.ReadFile(s.latestPath())
	if at := slices.Index(ids, string(latest)); at > 0 {
		ids = slices.Insert(slices.Delete(ids, at, at+1), 0, string(latest))
	}
	return ids, err
}

func (s Store) latestPath() string { return filepath.Join(s.Dir, runsFolder, latestFile) }

// markLatest keeps a run first even if the clock, which gives ids their order, has been set back.
// If it fails, the ids decide.
func (s Store) markLatest(runID string) {
	// No O_TRUNC: ids have one length, and truncating makes some file systems flush at once.
	if file, err := os.OpenFile(s.latestPath(), os.O_CREATE|os.O_WRONLY, privateFile); err == nil {
		_, _ = file.WriteString(runID)
		_ = file.Close()
	}
}
