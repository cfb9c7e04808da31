// Package agent joins a model to the engine, which links no client itself: it connects one, and has it write plans.
package agent

import (
	"cmp"
	"reflect"

	"example.com/dagrun/decompose"
	"example.com/dagrun/internal/engine"
	"example.com/dagrun/internal/mcpclient"
	"example.com/dagrun/llm"
)

// Options are the engine's, with the model's settings.
type Options struct {
	engine.Options
	Model    llm.Config
	Planning decompose.Settings
	Prompts  map[llm.Role]string
}

// From takes a dagrun.Options, whose package imports this one, field by field. It adds the clients for models and MCP.
func From[Public any](public Public) Options {
	var o Options
	from, to := reflect.ValueOf(public), reflect.ValueOf(&o).Elem()
	for i := range from.NumField() {
		to.FieldByName(from.Type().Field(i).Name).Set(from.Field(i))
	}
	o.Connect, o.StartServer = o.connect, mcpclient.Start
	return o
}

func (o *Options) connect(setup engine.ModelSetup) (engine.Model, error) {
	cfg := o.Model
	cfg.Logger = cmp.Or(cfg.Logger, o.Logger)
	if cfg.Warn == nil {
		cfg.Warn = setup.Notice
	}
	model, err := NewModel(cfg, setup.Environ, setup.Masker)
	if err != nil {
		return nil, err
	}
	model.Prompts, model.Settings = o.Prompts, o.Planning
	return model, o.Planning.Validate()
}
