package llm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"time"

	"github.com/sashabaranov/go-openai"

	"example.com/dagrun/plan"
)

// smallContext is the smallest context window, in tokens, that servers commonly run with.
const smallContext = 2048

// Complete returns the text of the model's reply, without any <think> block.
// It retries transient errors, and drops request features that the server rejects.
func (c *Client) Complete(ctx context.Context, request Request) (string, error) {
	reply, err := c.complete(ctx, &request)
	return reply.text, err
}

func (c *Client) complete(ctx context.Context, request *Request) (Message, error) {
	kind, retries := c.kindOf(request), retrier{client: c}
	known := c.dialectOf(kind)
	dialect := known
	var concessions []concession
	var failure error
	for {
		x := &exchange{client: c, request: request, dialect: dialect}
		wire, promptTokens, err := x.encode()
		if err != nil {
			return Message{}, err
		}
		if err = x.run(ctx, wire, promptTokens); err == nil {
			if dialect != known { // or it might undo what a concurrent request has learnt
				c.remember(kind, dialect)
			}
			c.announce(kind, concessions)
			return x.reply(), nil
		}
		_, spent := errors.AsType[*BudgetError](err)
		switch {
		case ctx.Err() != nil:
			return Message{}, context.Cause(ctx)
		case spent && failure != nil:
			return Message{}, fmt.Errorf("%w; the last try failed: %s", err, failure.Error())
		case spent || x.stopped || errors.Is(err, ErrTruncated):
			return Message{}, err
		}
		failure = fmt.Errorf("model server %s: %w", c.address(), err)
		if x.text.Len() > 0 && request.OnText != nil {
			if request.OnRestart == nil {
				return Message{}, failure
			}
			request.OnRestart()
		}
		lost, changed := x.stepDown(err)
		if changed {
			c.config.Logger.InfoContext(ctx, "asking the model again without what its server refused", "error", err)
			dialect, concessions = x.dialect, concede(concessions, lost, err)
			continue
		}
		if err := retries.wait(ctx, failure); err != nil {
			return Message{}, err
		}
	}
}

// run makes one request, within the budget and the timeout.
func (x *exchange) run(ctx context.Context, wire openai.ChatCompletionRequest, promptTokens int) error {
	c, role := x.client, x.request.Role
	replyTokens, err := c.budget.reserve(ctx, role, promptTokens, c.config.MaxReplyTokens)
	if err != nil {
		return err
	}
	started := time.Now()
	defer func() {
		used := x.used(promptTokens)
		c.budget.settle(role, promptTokens+replyTokens, used)
		c.config.Logger.DebugContext(ctx, "model request", "role", role, "model", c.ModelFor(role), "took", time.Since(started),
			"prompt_tokens", used.PromptTokens, "completion_tokens", used.CompletionTokens, "finish", x.finish, "reply", c.Mask(x.text.String()))
	}()
	x.dialect.apply(&wire, replyTokens)

	limited, cancel := context.WithTimeout(ctx, c.config.Timeout)
	defer cancel()
	if err := x.send(limited, wire); err != nil {
		if limited.Err() != nil {
			return fmt.Errorf("no complete reply within %s", c.config.Timeout)
		}
		if wrapped, ok := errors.AsType[*url.Error](err); ok {
			err = wrapped.Err // the URL may hold a credential
		}
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return errBroken
		}
		return err
	}
	if read := x.usage.PromptTokens; read >= smallContext && read < promptTokens/2 {
		c.warnOnce("cut", fmt.Sprintf("the model's server seems to have cut the prompt short, to %d tokens of about %d: "+
			"give it a larger context (for Ollama, OLLAMA_CONTEXT_LENGTH)", read, promptTokens))
	}
	switch {
	case x.refusal != "" || x.finish == openai.FinishReasonContentFilter:
		return fmt.Errorf("the model refused: %.*q", maxErrorRunes, x.refusal+x.text.String())
	case x.finish == openai.FinishReasonLength && replyTokens < c.config.MaxReplyTokens:
		return c.budget.outOfTokens()
	case x.finish == openai.FinishReasonLength:
		if x.text.Len() == 0 && len(x.calls) == 0 {
			return fmt.Errorf("%w, before its reasoning had ended: raise %s", ErrTruncated, replyOption)
		}
		return ErrTruncated
	case x.finish == "" || x.finish == "error":
		return errBroken
	}
	return x.emit(x.markers.held + x.thinking.rest())
}

func (x *exchange) used(promptTokens int) plan.Usage {
	prompt, reply := max(x.usage.PromptTokens, 0), max(x.usage.CompletionTokens, 0)
	// Some servers count hidden reasoning only in the total.
	reply = max(reply, x.usage.TotalTokens-prompt)
	if prompt+reply == 0 && (x.received > 0 || x.finish != "") {
		prompt, reply = promptTokens, estimateTokens(x.received)
	}
	return plan.Usage{PromptTokens: prompt, CompletionTokens: reply}
}
