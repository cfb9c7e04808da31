package engine

import (
	"context"
	"errors"

	"example.com/dagrun/plan"
)

// BatchItem is how one goal of a batch went. Result is nil if it never started.
type BatchItem struct {
	Goal   string
	Result *Result
	Err    error
}

// BatchResult holds an item for each goal that was tried.
type BatchResult []BatchItem

// Batch is dagrun.Batch.
func Batch(goals []string, run func(goal string) (*Result, error)) (BatchResult, error) {
	var items BatchResult
	for _, goal := range goals {
		result, err := run(goal)
		_, badCall := errors.AsType[*UsageError](err)
		_, badTools := errors.AsType[plan.Diagnostics](err)
		if result == nil && (badCall || badTools) || errors.Is(err, context.Canceled) {
			return items, err
		}
		items = append(items, BatchItem{goal, result, err})
	}
	return items, nil
}

// Succeeded counts the goals that did.
func (b BatchResult) Succeeded() (n int) {
	for _, item := range b {
		if item.Err == nil {
			n++
		}
	}
	return n
}

// SuccessRate is the share of the goals that succeeded, from 0 to 1.
func (b BatchResult) SuccessRate() float64 { return float64(b.Succeeded()) / float64(max(len(b), 1)) }
