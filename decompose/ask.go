package decompose

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"example.com/dagrun/llm"
)

const (
	maxCorrections = 3
	maxProblems    = 10
	problemBytes   = 1000
	echoBytes      = 24 << 10
)

// UnusableError says that a model's reply was still wrong after it had been asked to correct it.
type UnusableError struct {
	// Problems are those of the last reply.
	Problems []string
}

func (e *UnusableError) Error() string {
	return "the model's reply was still unusable after correction: " + strings.Join(e.Problems, "; ")
}

// reader parses a reply's JSON object, and returns its problems as text for the model.
type reader func(reply jsontext.Value) []string

// ask sends a request until read accepts the reply.
func (p *Planner) ask(ctx context.Context, request llm.Request, read reader) error {
	text, err := p.Client.Complete(ctx, request)
	return p.correct(ctx, request, read, text, err)
}

// correct checks the first reply, and asks for corrections. Each shows only the latest reply, so prompts do not grow.
func (p *Planner) correct(ctx context.Context, request llm.Request, read reader, text string, err error) error {
	opening := request.Messages
	var shown []string // the problems that the model last saw beside its own reply
	var wasOverlong bool
	for corrections := 0; ; corrections++ {
		var problems []string
		overlong := errors.Is(err, llm.ErrTruncated) || errors.Is(err, errRunaway)
		if overlong {
			problems = []string{err.Error() + "; write less, and do not repeat yourself"}
		} else if err != nil {
			return err
		} else if reply, err := llm.FindJSON(text); err != nil {
			problems = []string{err.Error()}
		} else if problems = read(reply); len(problems) == 0 {
			return nil
		}
		problems = p.trimProblems(problems)
		// Overlong replies cost the most, and a third is seldom shorter than the second.
		if corrections == maxCorrections || (overlong && wasOverlong) {
			return &UnusableError{Problems: problems}
		}
		wasOverlong = overlong
		// A small model copies the reply that it is shown. If showing it has not helped, start afresh.
		if overlong || slices.Equal(problems, shown) {
			request.Messages, shown = slices.Clone(opening), nil
			request.Messages[1] = opening[1].Prefaced(prompt("afresh") + "\n" + bullets(problems))
		} else {
			shown = problems
			request.Messages = slices.Concat(opening, []llm.Message{
				llm.Assistant(p.clip(text, echoBytes)),
				llm.User(prompt("correction") + "\n" + bullets(problems)),
			})
		}
		if request.OnRestart != nil {
			request.OnRestart()
		}
		text, err = p.Client.Complete(ctx, request)
	}
}

// trimProblems truncates and deduplicates a list of problems.
func (p *Planner) trimProblems(problems []string) []string {
	var kept []string
	for _, problem := range problems {
		if problem = p.clip(problem, problemBytes); len(kept) < maxProblems && !slices.Contains(kept, problem) {
			kept = append(kept, problem)
		}
	}
	return kept
}

// decode reads a reply into a struct, and returns the problem if it does not fit.
func decode(reply jsontext.Value, into any) []string {
	err := json.Unmarshal(reply, into)
	if wrong, ok := errors.AsType[*json.SemanticError](err); ok {
		return []string{fmt.Sprintf("the value at %q has the wrong type", wrong.JSONPointer)}
	}
	if err != nil {
		return []string{err.Error()}
	}
	return nil
}

// asText returns a JSON string's text, nothing for null, and any other value as it was written.
func asText(value jsontext.Value) string {
	var text string
	if json.Unmarshal(value, &text) != nil {
		return string(value)
	}
	return text
}
