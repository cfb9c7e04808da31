package journal

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"

	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// Read folds a run's journal as it is now. The run may be alive.
// If it ended before its first event was whole, the result has no Plan.
func (s Store) Read(runID string) (*Run, error) {
	r, err := s.openReader(runID, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer r.file.Close()
	return r.fold(runID)
}

// Events calls visit with each recorded event, and with follow goes on for as long as the run is alive.
func (s Store) Events(ctx context.Context, runID string, follow bool, visit func(*scheduler.Event) error) error {
	r, err := s.openReader(runID, os.O_RDONLY)
	if err != nil {
		return err
	}
	defer r.file.Close()
	return s.watch(ctx, runID, func() (bool, error) {
		return follow, r.scan(func(e *scheduler.Event) error {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			own := *e
			return visit(&own)
		})
	})
}

// watch calls look until it wants no more, or has seen all that the run will ever write.
func (s Store) watch(ctx context.Context, runID string, look func() (more bool, err error)) error {
	for {
		alive := s.Alive(runID)
		if more, err := look(); err != nil || !more || !alive {
			return err
		}
		if err := pause(ctx); err != nil {
			return err
		}
	}
}

// reader reads a journal in order. offset and line count the events that it has passed on.
type reader struct {
	file   *os.File
	offset int64
	line   int
}

func (s Store) openReader(runID string, flag int) (*reader, error) {
	file, err := os.OpenFile(s.runFile(runID, journalFile), flag, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, s.noRun(runID)
	}
	return &reader{file: file}, err
}

func (r *reader) fold(runID string) (*Run, error) {
	run := &Run{ID: runID, Status: plan.InProgress}
	if err := r.applyTo(run.Apply); err != nil {
		return nil, err
	}
	return run, nil
}

func (r *reader) applyTo(apply func(*scheduler.Event)) error {
	return r.scan(func(e *scheduler.Event) error {
		apply(e)
		return nil
	})
}

// scan passes on the events from offset to the end, and stops before a torn tail.
// The event is reused after visit returns; what it points to is not.
func (r *reader) scan(visit func(*scheduler.Event) error) error {
	lines := bufio.NewReaderSize(io.NewSectionReader(r.file, r.offset, math.MaxInt64-r.offset), 64<<10)
	var event scheduler.Event
	var damage error
	for {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if damage == nil {
			event = scheduler.Event{}
			damage = decode(line, &event)
			if err := r.checkVersion(line, &event, damage); err != nil {
				return err
			}
		}
		if damage != nil {
			if holdsRecord(line) {
				return fmt.Errorf("%s:%d: the journal is damaged: %w; restore the line or start a new run", r.file.Name(), r.line+1, damage)
			}
			continue
		}
		r.offset += int64(len(line))
		r.line++
		if err := visit(&event); err != nil {
			return err
		}
	}
}

func (r *reader) checkVersion(line []byte, e *scheduler.Event, damage error) error {
	version := 0
	if damage != nil {
		version = versionOf(line)
	} else if e.Start != nil {
		version = e.Start.Version
	}
	if version > Version {
		return fmt.Errorf("%s is a version %d journal, and this dagrun reads up to version %d; upgrade dagrun", r.file.Name(), version, Version)
	}
	return nil
}
