package journal

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"slices"
	"sync"

	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// Read replays a run's journal as it is now. The run may be alive.
// If it ended before its first event was complete, the result has no Plan.
func (s Store) Read(runID string) (*Run, error) {
	r, err := s.openReader(runID, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer r.file.Close()
	return s.replay(r, runID)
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

// watch calls look repeatedly, until it returns false or the run has ended.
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

func (s Store) replay(r *reader, runID string) (*Run, error) {
	run := &Run{ID: runID, Status: plan.InProgress}
	if err := r.applyTo(run.Apply); err != nil {
		return nil, err
	}
	for _, e := range run.Executions {
		values := s.ReadValues(runID, e.ID)
		e.CleanupDue = e.CleanupDue && !values.Done[Cleanup]
		if !e.Ended && len(values.Output) > 0 {
			e.Output = new(bytes.TrimSuffix(values.Output, []byte("\n")))
		}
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
	input := bufio.NewReaderSize(io.NewSectionReader(r.file, r.offset, math.MaxInt64-r.offset), 64<<10)
	var batch []line
	var damage error
	for more := true; more; {
		var err error
		if batch, more, err = readBatch(input, batch[:0]); err != nil {
			return err
		}
		for i := range batch {
			l := &batch[i]
			if version := l.version(); version > Version {
				return fmt.Errorf("%s is a version %d journal, and this dagrun reads up to version %d; upgrade dagrun", r.file.Name(), version, Version)
			}
			if damage = cmp.Or(damage, l.damage); damage != nil {
				if holdsRecord(l.text) {
					return fmt.Errorf("%s:%d: the journal is damaged: %w; restore the line or start a new run", r.file.Name(), r.line+1, damage)
				}
				continue
			}
			r.offset += int64(len(l.text))
			r.line++
			if err := visit(&l.event); err != nil {
				return err
			}
		}
	}
	return nil
}

// readBatch appends the next whole lines, and decodes them on every core.
func readBatch(input *bufio.Reader, batch []line) (_ []line, more bool, err error) {
	const maxBytes, maxLines = 1 << 20, 4096
	for size := 0; size < maxBytes && len(batch) < maxLines && err == nil; {
		var text []byte
		if text, err = input.ReadBytes('\n'); err == nil {
			batch = append(batch, line{text: text})
			size += len(text)
		}
	}
	var workers sync.WaitGroup
	for share := range slices.Chunk(batch, 256) {
		workers.Go(func() {
			for i := range share {
				share[i].decode()
			}
		})
	}
	workers.Wait()
	if errors.Is(err, io.EOF) {
		return batch, false, nil
	}
	return batch, true, err
}
