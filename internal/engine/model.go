package engine

import (
	"context"

	"example.com/dagrun/internal/runner"
	"example.com/dagrun/internal/secret"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// Model is what a run asks of a model, beside the runner's jobs.
type Model interface {
	runner.Model
	// Answer passes the closing answer to say, piece by piece. finished is how the run ended.
	Answer(ctx context.Context, goal string, finished *scheduler.Event, tasks []scheduler.Input, say func(string)) error
	Usage() plan.Usage
}

// ModelSetup is what a Model needs of the run that it serves.
type ModelSetup struct {
	// Environ is the caller's, without the plan's dotenv files.
	Environ []string
	// Masker must see all that is sent, and learn the model's key.
	Masker *secret.Masker
	Notice func(text string)
}

// connect sets up the model. It makes no request.
func (s *session) connect() error {
	if s.Connect == nil {
		return usage("this run needs a model, and the program was given none")
	}
	model, err := s.Connect(ModelSetup{Environ: s.caller, Masker: &s.masker, Notice: s.notice})
	if err != nil {
		return &UsageError{err}
	}
	s.model = model
	return nil
}
