package cluster

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"

	"example.com/dagrun/internal/engine"
	"example.com/dagrun/internal/journal"
	"example.com/dagrun/internal/redact"
	"example.com/dagrun/scheduler"
)

// Question is a "confirm" or a repair that a run waits on. Its secrets are masked.
type Question struct {
	// ID is for Answer.
	ID                 int `json:"id"`
	scheduler.Question `json:"question"`
}

// Questions returns the first hundred of the questions that a run waits on.
func (c *Cluster) Questions(ctx context.Context, runID string) ([]Question, error) {
	for limit := firstQueryTime; ; limit *= 2 {
		page, err := c.query(ctx, runID, "", math.MaxInt32, limit)
		if err == nil {
			return page.Questions, nil
		}
		if isNotFound(err) || isKeyError(err) || limit >= lastQueryTime {
			return nil, c.explain(runID, err)
		}
		if workers, unknown := c.workers(ctx, ""); unknown == nil && len(workers) == 0 {
			return nil, errors.New(noWorker(""))
		}
	}
}

// Answer answers a question. The first answer counts.
func (c *Cluster) Answer(ctx context.Context, runID string, question int, yes bool) error {
	return c.explain(runID, c.client.SignalWorkflow(ctx, c.workflowID(runID), "", answerSignal, answer{question, yes}))
}

// presetAnswer returns the answer that the run's options give to a question, if they give one.
func (l *ledger) presetAnswer(q *scheduler.Question) (scheduler.Outcome, bool) {
	switch given := (engine.Options{Yes: l.Yes, YesTo: l.YesTo}); {
	case given.Answers(q):
		return scheduler.Outcome{Yes: true}, true
	case l.Unattended:
		return scheduler.Outcome{Err: engine.Unanswered(l.masker.Mask(q.Text))}, true
	}
	return scheduler.Outcome{}, false
}

func (l *ledger) waitsForAnswer(job *openJob) bool {
	if job.Kind != scheduler.JobAsk {
		return false
	}
	_, decided := l.presetAnswer(job.Question)
	return !decided
}

func (l *ledger) announce(job *openJob) {
	if !l.waitsForAnswer(job) {
		return
	}
	q := job.Question
	what := fmt.Sprintf("an answer to %q", l.masker.Mask(q.Text))
	if q.Reasons != nil {
		what = "approval of a model's work, because " + strings.Join(q.Reasons, ", and ")
	}
	l.notice(q.Task, fmt.Sprintf("waits for %s; give it with: dagrun-cluster approve %s", what, journal.Short(l.Setup.Run)))
}

func (l *ledger) questions() (questions []Question) {
	for _, job := range l.open {
		if l.waitsForAnswer(job) && len(questions) < maxQuestions {
			questions = append(questions, Question{job.number, redact.Question(&l.masker, *job.Question)})
		}
	}
	return questions
}
