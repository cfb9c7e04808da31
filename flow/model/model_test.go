package model_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"example.com/dagrun/flow"
	"example.com/dagrun/flow/model"
	"example.com/dagrun/internal/modeltest"
	"example.com/dagrun/internal/must"
	"example.com/dagrun/llm"
	"example.com/dagrun/tool"
)

func TestAModelRepairsWithTheToolsThatItWasGiven(t *testing.T) {
	server := modeltest.New(t, func(modeltest.Request) modeltest.Reply {
		return modeltest.Text(`{"reason": "The disk is full.", "decision": "fix",
			"tasks": [{"id": "free", "description": "Free space", "dependencies": [], "tool": "free_space", "args": {}}]}`)
	})
	var freed atomic.Bool
	free := tool.New("free_space", "Remove old builds.", func(context.Context, struct{}) (string, error) {
		freed.Store(true)
		return "", nil
	})
	g := flow.New("test")
	upload := flow.Task(g, "upload", func(context.Context) (int, error) {
		if !freed.Load() {
			return 0, errors.New("the bucket is full")
		}
		return 7, nil
	})
	result, err := g.Run(t.Context(), flow.Options{Dir: t.TempDir(), Model: model.Repair(model.Settings{
		Model: llm.Config{BaseURL: server.URL, Model: "test"}, Tools: []tool.Func{free},
	})})
	must.Pass(t, err)
	must.Equal(t, must.Get(upload.Get(result)), 7)
	request := server.Requests()[0]
	must.Contain(t, request.Text(), "the bucket is full")
	must.Equal(t, strings.Contains(string(request.Schema), "(go)"), false)
}
