package runner

import (
	"bytes"
	"io"
	"strings"

	"github.com/zeebo/xxh3"

	"example.com/dagrun/internal/excerpt"
	"example.com/dagrun/internal/invocation"
	"example.com/dagrun/internal/record"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

const (
	// unreadBytes is how much output is kept of a task that no other reads.
	unreadBytes = 16 << 10
	// excerptLines is the length of the excerpt that explains a failure.
	excerptLines = 30
)

// capture takes what one job prints, in bounded memory. Writing to it is writing
// the task's output; stdout and stderr are only shown.
type capture struct {
	r    *Runner
	task *plan.Task
	// job is set for an attempt, an undo and a cleanup.
	job            *scheduler.Job
	stdout, stderr stream

	kept     []byte
	limit    int
	withheld scheduler.Withheld
	excerpt  *excerpt.Live
	// all hashes the whole output of a task with "cutoff". saveAs is the execution whose undo needs it even after a crash.
	all    *xxh3.Hasher
	saveAs record.Hash
	// log is nil unless the result is for the cache.
	log *actionLog
}

// stream shows one of a job's two streams, masked and in whole lines.
type stream struct {
	c     *capture
	name  string
	lines io.WriteCloser
	// held is non-nil while a secret task runs: what it prints may hold the secret, which is not known yet.
	held *bytes.Buffer
}

func (r *Runner) capture(t *plan.Task, keep bool) *capture {
	c := &capture{r: r, task: t, limit: unreadBytes, excerpt: excerpt.NewLive(excerptLines)}
	if keep {
		c.limit = plan.MaxOutputBytes
	}
	c.stdout, c.stderr = stream{c: c, name: "stdout"}, stream{c: c, name: "stderr"}
	if t.Secret {
		c.stderr.held = &bytes.Buffer{}
	}
	if t.Cutoff {
		c.all = xxh3.New()
	}
	return c
}

func (c *capture) saveFor(execution record.Hash) { c.saveAs = execution }

func (c *capture) hash() record.Hash {
	if c.all == nil {
		return 0
	}
	return record.Hash(c.all.Sum64())
}

func (c *capture) Write(data []byte) (int, error) {
	if c.withheld != "" || len(c.kept)+len(data) > c.limit+len("\n") {
		c.kept, c.withheld = nil, scheduler.WithheldSize
	} else {
		c.kept = append(c.kept, data...)
	}
	if c.all != nil {
		_, _ = c.all.Write(data)
	}
	if c.task.Secret || c.task.Tool == invocation.Program {
		return len(data), nil
	}
	return c.stdout.Write(data)
}

func (s *stream) Write(data []byte) (int, error) {
	if s.held != nil {
		if s.held.Len()+len(data) <= plan.MaxOutputBytes {
			s.held.Write(data)
		}
		return len(data), nil
	}
	if s.lines == nil {
		s.lines = s.c.r.Masker.Lines(s.show)
	}
	return s.lines.Write(data)
}

func (s *stream) show(text []byte) {
	c := s.c
	if c.saveAs != 0 && s == &c.stdout && c.withheld == "" {
		c.r.Store.AddOutput(c.r.RunID, c.saveAs, text)
	}
	c.log.add(text, s == &c.stderr)
	shown := string(text)
	c.r.Emit(scheduler.Event{Type: scheduler.TaskOutput, Task: c.task.ID, Stream: s.name, Text: shown})
	c.excerpt.AddText(shown, s == &c.stderr)
}

func (s *stream) flush() {
	if held := s.held; held != nil {
		s.held = nil
		_, _ = held.WriteTo(s)
	}
	if s.lines != nil {
		_ = s.lines.Close()
		s.lines = nil
	}
}

// output ends the action, and returns its output less the final newline.
func (c *capture) output(failure error) (string, scheduler.Withheld) {
	output := strings.TrimSuffix(string(c.kept), "\n")
	if c.task.Secret {
		c.r.Masker.Add("", output)
	}
	// It may have failed after it got the value and before it gave it, so nothing can be masked.
	if held := c.stderr.held; failure != nil && held != nil && held.Len() > 0 {
		held.Reset()
		held.WriteString("(what it printed is withheld, since it may hold the secret; run its command by hand to see it)\n")
	}
	c.stdout.flush()
	c.stderr.flush()
	c.saveAs = 0
	c.log.end()
	return output, c.withheld
}

// close returns an excerpt of what was shown.
func (c *capture) close() string {
	c.stdout.flush()
	c.stderr.flush()
	return strings.TrimRight(excerpt.Text(c.excerpt.Lines()), "\n")
}
