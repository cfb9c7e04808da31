// Package plan holds dagrun's data: plans, tasks, tool descriptions, patches
// and diagnostics, and the reading and writing of them.
package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// Version is the plan format that this release reads and writes.
const Version = 1

// Limits on input. Each is far above real use and is refused before the work is done.
const (
	MaxFileBytes    = 256 << 20
	MaxYAMLBytes    = 32 << 20
	MaxTasks        = 2_000_000
	MaxDependencies = 20_000_000
	MaxNesting      = 32
	MaxIncludes     = 10_000
	MaxCombinations = 100_000
	MaxAliasBytes   = 64 << 20
	MaxOutputBytes  = 16 << 20
)

// Plan is a set of tasks and what they share.
type Plan struct {
	Version   int               `json:"version,omitzero" help:"Format version. Always 1."`
	Goal      string            `json:"goal,omitzero" help:"What the plan is for, in words."`
	Params    map[string]Param  `json:"params,omitempty" help:"Values given with --set. Each reaches tasks as an environment variable."`
	Secrets   []string          `json:"secrets,omitempty" help:"Environment variables that must be set, and are masked."`
	Env       map[string]string `json:"env,omitempty" help:"Environment of every task."`
	Dotenv    []string          `json:"dotenv,omitempty" help:"Files of variables for every task. The first file wins, and env and the caller's variables win over all."`
	EnvInputs []string          `json:"env_inputs,omitempty" help:"Inherited variables that count as inputs of every task. Globs are allowed."`
	Cache     *bool             `json:"cache,omitzero" help:"The default of cache, for tasks that have sources, and generates or stateless."`
	Pools     map[string]int    `json:"pools,omitempty" help:"Named limits on how many tasks run at once."`
	Targets   []string          `json:"targets,omitempty" help:"What a bare exec runs. Default: every task."`
	Tools     map[string]Tool   `json:"tools,omitempty" help:"Commands that a task or a model may call."`
	Builtins  []string          `json:"builtins,omitempty" help:"Built-in tools to turn on: read_file, write_file, edit_file, list_files, search, http, calculate."`
	Hosts     []string          `json:"hosts,omitempty" help:"The only hosts that the http tool may reach."`
	MCP       map[string]Server `json:"mcp,omitempty" help:"MCP servers. Their tools are named SERVER.TOOL."`
	Editable  []string          `json:"editable,omitempty" help:"Globs of the files that a repair may change unattended."`
	Protected []string          `json:"protected,omitempty" help:"Globs of files that a repair may change only with a yes that names them, beside tests and plan files."`
	Tasks     []Task            `json:"tasks" help:"The work, in any order."`
	Extra     Extra             `json:",embed"`

	// File is the path that Load read the plan from.
	File string `json:"-"`
	// Dir is the folder that tasks run in. Empty means the current one.
	Dir string `json:"-"`

	// Path is the plan's file within the file system that it was loaded from. Includes are relative to it.
	Path string `json:"-"`
	// Problems are the mistakes found while the plan was read. A plan that has any never runs.
	Problems Diagnostics `json:"-"`

	// Flat says that subtasks, includes and matrices have been expanded. It is refused in a plan file.
	Flat bool `json:"flat,omitzero" plan:"internal"`

	at      place
	files   files
	sources []*source
}

// Extra keeps the keys that dagrun ignores: "$schema" and those starting "x-".
type Extra map[string]jsontext.Value

// Param declares a value that the caller gives. One with no default is required.
type Param struct {
	Description string   `json:"description,omitzero" help:"What the value means."`
	Default     *string  `json:"default,omitzero" help:"The value when none is given. Without it the parameter is required."`
	FromEnv     bool     `json:"from_env,omitzero" help:"Take the variable of this name when no value is given."`
	Enum        []string `json:"enum,omitempty" help:"The only values allowed."`
	Extra       Extra    `json:",embed"`
}

// Tool describes something that can be called with arguments. Run, Env and Dir
// are set for a tool that a plan declares, and may refer to "args".
type Tool struct {
	Description string            `json:"description,omitzero" help:"What the tool does, for a model to choose by."`
	Parameters  jsontext.Value    `json:"parameters,omitzero" help:"JSON Schema of the arguments."`
	Returns     jsontext.Value    `json:"returns,omitzero" help:"JSON Schema of the output, so that a model can refer to its fields."`
	Run         Command           `json:"run,omitzero" help:"The command: an argv, or a script that takes its arguments from env."`
	Env         map[string]string `json:"env,omitempty" help:"Environment of the command."`
	Dir         string            `json:"dir,omitzero" help:"Folder to run in."`
	Timeout     Duration          `json:"timeout,omitzero" help:"Limit on one call."`
	ReadOnly    bool              `json:"read_only,omitzero" help:"It has no side effects, so it may start while a plan is still being written."`
	Extra       Extra             `json:",embed"`
}

// Server is an MCP server that speaks over stdio.
type Server struct {
	Run   Command           `json:"run" help:"The command that starts the server."`
	Env   map[string]string `json:"env,omitempty" help:"Environment of the server."`
	Extra Extra             `json:",embed"`
}

// Param returns the value of a parameter for a task: the one given, else the default of its nearest declaration.
func (p *Plan) Param(t *Task, name string, given map[string]string) (value string, known bool) {
	if value, ok := given[name]; ok {
		return value, true
	}
	param, own := t.Params[name]
	if !own {
		param = p.Params[name]
	}
	return *cmp.Or(param.Default, new("")), param.Default != nil
}

// Allows reports whether value is one that the parameter may have.
func (p Param) Allows(name, value string) error {
	if len(p.Enum) == 0 || slices.Contains(p.Enum, value) {
		return nil
	}
	return fmt.Errorf("parameter %s is %q, but must be one of %s", name, value, strings.Join(p.Enum, ", "))
}
