// Package model lets a language model repair the failures of a graph. Only a program that imports it links a model's client.
package model

import (
	"example.com/dagrun/internal/agent"
	"example.com/dagrun/internal/engine"
	"example.com/dagrun/llm"
	"example.com/dagrun/tool"
)

// Settings say which model repairs, and what it may do. Each means what the field of that name in dagrun.Options does.
type Settings struct {
	Model llm.Config
	// Tools are all the Go functions that it may call. It can have a task retried, but never calls a graph's own functions.
	Tools      []tool.Func
	MaxReplans int
	AllowShell bool
	AllowEdit  []string
}

// Repair returns a value for the Model field of flow.Options.
func Repair(settings Settings) engine.Extension {
	return func(o *engine.Options) {
		o.Connect, o.Tools, o.MaxReplans = agent.From(settings).Connect, settings.Tools, settings.MaxReplans
		o.AllowShell, o.AllowEdit = settings.AllowShell, settings.AllowEdit
	}
}
