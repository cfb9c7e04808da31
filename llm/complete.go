package llm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/url"
	"time"

	"github.com/sashabaranov/go-openai"

	"example.com/dagrun/plan"
)

const (
	maxRetries    = 3
	firstBackoff  = 250 * time.Millisecond
	maxRetryAfter = time.Minute
	// smallContext is the smallest context window, in tokens, that servers commonly run with.
	smallContext = 2048
)

// Complete returns the text of the model's reply, without any <think> block.
// It retries transient errors, and drops request features that the server rejects.
func (c *Client) Complete(ctx context.Context, request Request) (string, error) {
	reply, err := c.complete(ctx, &request)
	return reply.text, err
}

func (c *Client) complete(ctx context.Context, request *Request) (Message, error) {
	wire, promptTokens := c.encode(request)
	dialect := c.dialectOf(wire.Model)
	for retries := 0; ; {
		var err error
		if wire.ResponseFormat, err = c.responseFormat(request.Schema, dialect); err != nil {
			return Message{}, err
		}
		x := &exchange{client: c, request: request, dialect: dialect}
		if err = x.run(ctx, wire, promptTokens); err == nil {
			c.remember(wire.Model, dialect)
			return x.reply(), nil
		}
		if ctx.Err() != nil {
			return Message{}, context.Cause(ctx)
		}
		if _, spent := errors.AsType[*BudgetError](err); spent || x.stopped || errors.Is(err, ErrTruncated) {
			return Message{}, err
		}
		failure := fmt.Errorf("model server %s: %w", c.address(), err)
		if x.text.Len() > 0 && request.OnText != nil {
			if request.OnRestart == nil {
				return Message{}, failure
			}
			request.OnRestart()
		}
		if dialect.downgrade(err, request) {
			c.config.Logger.InfoContext(ctx, "asking the model again without what its server refused", "error", err)
			continue
		}
		delay, transient := retryDelay(err, retries)
		if !transient || retries == maxRetries {
			return Message{}, failure
		}
		retries++
		c.config.Logger.InfoContext(ctx, "retrying a model request", "error", err, "delay", delay)
		select {
		case <-time.After(delay):
		case <-ctx.Done():
			return Message{}, context.Cause(ctx)
		}
	}
}

// retryDelay returns how long to wait, and whether err is transient.
// A timeout is not retried, because the server may still be working on the request.
func retryDelay(err error, retries int) (time.Duration, bool) {
	backoff := firstBackoff << retries
	backoff -= rand.N(backoff / 4)
	if server, ok := errors.AsType[*ServerError](err); ok {
		if server.retryAfter > 0 {
			backoff = server.retryAfter
		}
		return backoff, server.transient() && backoff <= maxRetryAfter
	}
	_, network := errors.AsType[*net.OpError](err)
	return backoff, network || errors.Is(err, errBroken)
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
		c.config.Logger.DebugContext(ctx, "model request", "role", role, "model", wire.Model, "took", time.Since(started),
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
		c.config.Logger.WarnContext(ctx, "the model's server seems to have cut the prompt short: give it a larger context (for Ollama, OLLAMA_CONTEXT_LENGTH)",
			"sent_tokens", promptTokens, "read_tokens", read)
	}
	switch {
	case x.refusal != "" || x.finish == openai.FinishReasonContentFilter:
		return fmt.Errorf("the model refused: %.*q", maxErrorRunes, x.refusal+x.text.String())
	case x.finish == openai.FinishReasonLength && replyTokens < c.config.MaxReplyTokens:
		return c.budget.outOfTokens()
	case x.finish == openai.FinishReasonLength:
		return ErrTruncated
	case x.finish == "" || x.finish == "error":
		return errBroken
	}
	return x.emit(x.thinking.rest())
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
