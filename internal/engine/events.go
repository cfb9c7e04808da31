package engine

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"

	"example.com/dagrun/internal/journal"
	"example.com/dagrun/internal/redact"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// notice tells the user something, once the run has begun.
func (s *session) notice(text string) { s.noticeOf("", text) }

func (s *session) noticeOf(task, text string) {
	s.mu.Lock()
	s.notices = append(s.notices, scheduler.Event{Type: scheduler.Notice, Task: task, Text: text})
	s.mu.Unlock()
}

// record is the one way out for events: masked, to the journal, then to the caller.
func (s *session) record(e scheduler.Event) {
	if e.Type != scheduler.RunStarted {
		for ; len(s.notices) > 0; s.notices = s.notices[1:] {
			notice := &s.notices[0]
			notice.Run, notice.Time, notice.Done, notice.Total = e.Run, e.Time, e.Done, e.Total
			s.deliver(notice)
		}
	}
	if e.Start != nil {
		e.Start.Version, e.Start.Dir, e.Start.File, e.Start.ToolsFile = journal.Version, s.dir, s.file, s.toolsFile
		e.Start.Scope, e.Start.Parent = s.scope(), s.parent
	}
	if e.Type == scheduler.TaskCompleted && e.Attempt > 0 && !e.Undo && !e.Cached {
		s.durations[e.Task] = time.Duration(e.Duration)
	}
	s.deliver(&e)
}

func (s *session) deliver(e *scheduler.Event) {
	redact.Event(&s.masker, e)
	if len(e.Text) > heavyOutput || e.Plan != nil && len(e.Plan.Tasks) > heavyPlan { // to log it takes as long as to show it, so do both at once
		var logged sync.WaitGroup
		defer logged.Wait()
		logged.Go(func() { s.write(e) })
	} else {
		s.write(e)
	}
	if s.Logger != nil && e.Type != scheduler.TaskOutput {
		level := slog.LevelDebug
		if e.Error != "" || e.Type == scheduler.Notice {
			level = slog.LevelWarn
		} else if e.Task == "" && e.Text == "" || e.Patch != nil {
			level = slog.LevelInfo
		}
		s.Logger.Log(context.Background(), level, string(e.Type), "run", e.Run, "task", e.Task, "status", e.Status, "detail", cmp.Or(e.Error, e.Reason, e.Text))
	}
	if s.OnEvent != nil {
		s.OnEvent(*e)
	}
}

const heavyOutput, heavyPlan = 32 << 10, 1000

func (s *session) write(e *scheduler.Event) {
	if s.journal == nil {
		return
	}
	if err := s.journal.Append(e); err != nil {
		if s.abort != nil {
			s.abort(err)
		}
		if e.Type == scheduler.RunFinished && e.Status == plan.Completed {
			e.Status, e.Error = plan.Failed, err.Error()
		}
	}
}
