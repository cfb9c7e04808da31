package llm

import (
	"context"
	"fmt"
	"maps"
	"sync"

	"example.com/dagrun/internal/option"
	"example.com/dagrun/plan"
)

const callsFlag, tokensFlag = "--max-calls", "--max-tokens"

// The settings that messages name.
var (
	maxCallsOption  = option.New("Config.MaxCalls", callsFlag)
	maxTokensOption = option.New("Config.MaxTokens", tokensFlag)
	baseURLOption   = option.New("Config.BaseURL", "--base-url")
	replyOption     = option.New("Config.MaxReplyTokens", "--max-reply-tokens")
	timeoutOption   = option.New("Config.Timeout", "--model-timeout")
	modelOption     = option.New("Config.Model", "--model")
)

// BudgetError says that a request was not made, or was cut short, because a budget is spent.
type BudgetError struct {
	// Flag is the limit to raise: "--max-calls" or "--max-tokens".
	Flag  string
	Limit int
}

func (e *BudgetError) Error() string {
	setting := maxTokensOption
	if e.Flag == callsFlag {
		setting = maxCallsOption
	}
	return fmt.Sprintf("the model budget is spent (%s is %d): raise %[1]s to go on", setting, e.Limit)
}

// Usage returns what has been spent. Tokens are estimated for a server that reports none.
func (c *Client) Usage() plan.Usage {
	c.budget.mu.Lock()
	defer c.budget.mu.Unlock()
	usage := c.budget.spent
	usage.Roles = maps.Clone(usage.Roles)
	return usage
}

const (
	bytesPerToken = 4
	// minReplyTokens is the smallest reply, in tokens, that is worth a request.
	minReplyTokens = 16
)

func estimateTokens(bytes int) int { return (bytes + bytesPerToken - 1) / bytesPerToken }

// budget reserves the most that each request can cost, so that concurrent requests cannot overspend.
type budget struct {
	maxCalls, maxTokens int

	mu      sync.Mutex
	spent   plan.Usage
	held    int
	settled chan struct{} // closed and replaced whenever a request ends
}

func newBudget(calls, tokens int) *budget {
	return &budget{maxCalls: calls, maxTokens: tokens, settled: make(chan struct{})}
}

// reserve counts one call and returns how many of the reply tokens it may use.
// While other requests hold what it needs it waits, since they seldom use it all.
func (b *budget) reserve(ctx context.Context, role Role, prompt, reply int) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for {
		left := b.maxTokens - b.spent.TotalTokens - prompt
		switch {
		case ctx.Err() != nil:
			return 0, context.Cause(ctx)
		case b.spent.Calls >= b.maxCalls:
			return 0, &BudgetError{Flag: callsFlag, Limit: b.maxCalls}
		case left < minReplyTokens:
			return 0, b.outOfTokens()
		case b.held == 0 || left-b.held >= reply:
			reply = min(reply, left)
			b.held += prompt + reply
			b.add(role, plan.Usage{Calls: 1})
			return reply, nil
		}
		settled := b.settled
		b.mu.Unlock()
		select {
		case <-settled:
		case <-ctx.Done():
		}
		b.mu.Lock()
	}
}

func (b *budget) outOfTokens() error { return &BudgetError{Flag: tokensFlag, Limit: b.maxTokens} }

// settle releases a reservation, and records what was really used.
func (b *budget) settle(role Role, held int, used plan.Usage) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.held -= held
	b.add(role, used)
	close(b.settled)
	b.settled = make(chan struct{})
}

func (b *budget) add(role Role, used plan.Usage) {
	used.TotalTokens = used.PromptTokens + used.CompletionTokens
	used.Roles = map[string]plan.Usage{string(role): used}
	b.spent = b.spent.Plus(used)
}
