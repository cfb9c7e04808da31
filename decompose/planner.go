// Package decompose holds what dagrun asks a model: to plan, split, repair,
// judge, do a step and answer. It proposes; the scheduler decides what may run.
package decompose

import (
	"cmp"
	"fmt"
	"slices"

	"example.com/dagrun/internal/option"
	"example.com/dagrun/llm"
	"example.com/dagrun/plan"
)

// Planner is safe for concurrent use.
type Planner struct {
	Client *llm.Client
	// Tools are what the model's tasks may call.
	Tools map[string]plan.Tool
	// Prompts replace a role's instructions. The reply format and the tools are still added.
	Prompts map[llm.Role]string
	Settings
}

// Strategy is the shape that a plan or a split must have.
type Strategy string

// The strategies.
const (
	Auto         Strategy = "auto"         // any shape
	Sequential   Strategy = "sequential"   // a chain
	Parallel     Strategy = "parallel"     // independent parts, and a merge
	Hierarchical Strategy = "hierarchical" // phases with subtasks
	Iterative    Strategy = "iterative"    // a cycle, repeated until its last task passes
)

// Strategies lists every strategy.
func Strategies() []Strategy { return []Strategy{Auto, Sequential, Parallel, Hierarchical, Iterative} }

// Defaults for the zero fields of Settings.
const (
	DefaultDepth       = 1
	DefaultMaxTasks    = 100
	DefaultMaxSubtasks = 12
	DefaultMaxSteps    = 10
	DefaultRounds      = 3
	DefaultDetail      = "medium"
)

const maxDepth = 8

var maxStepsOption = option.New("Settings.MaxSteps", "--max-steps")

// Settings bound and steer a Planner. The zero value gives the defaults.
type Settings struct {
	Strategy Strategy
	// Depth is how many times a piece of work may be broken down: 1 is a single request.
	Depth int
	// MaxTasks limits the tasks that a model writes in all, and MaxSubtasks those under one parent.
	MaxTasks, MaxSubtasks int
	// MaxSteps limits the tool rounds of one model step or repair, and of the reading before a plan.
	MaxSteps int
	// Rounds limits the repeats of an Iterative cycle.
	Rounds int
	// Detail is "low", "medium" or "high".
	Detail string
	// Reasoning asks a plan for the model's reasoning, and each task for a description. That costs tokens.
	Reasoning bool
}

// Validate reports the first bad value.
func (s Settings) Validate() error {
	const tooSmall = "%s is %d: it must be at least 1"
	s = s.withDefaults()
	switch {
	case !slices.Contains(Strategies(), s.Strategy):
		return fmt.Errorf("unknown %s %q: use auto, sequential, parallel, hierarchical or iterative",
			option.New("Settings.Strategy", "--strategy"), s.Strategy)
	case !slices.Contains([]string{"low", "medium", "high"}, s.Detail):
		return fmt.Errorf("unknown %s %q: use low, medium or high", option.New("Settings.Detail", "--detail"), s.Detail)
	case s.Depth < 1 || s.Depth > maxDepth:
		return fmt.Errorf("%s is %d: it must be from 1 to %d", option.New("Settings.Depth", "--depth"), s.Depth, maxDepth)
	case s.MaxTasks < 1:
		return fmt.Errorf(tooSmall, option.New("Settings.MaxTasks", "--max-tasks"), s.MaxTasks)
	case s.MaxSubtasks < 1:
		return fmt.Errorf(tooSmall, option.New("Settings.MaxSubtasks", "--max-subtasks"), s.MaxSubtasks)
	case s.MaxSteps < 1:
		return fmt.Errorf(tooSmall, maxStepsOption, s.MaxSteps)
	case s.Rounds < 1:
		return fmt.Errorf(tooSmall, option.New("Settings.Rounds", "--max-rounds"), s.Rounds)
	}
	return nil
}

func (s Settings) withDefaults() Settings {
	return Settings{
		Strategy:    cmp.Or(s.Strategy, Auto),
		Depth:       cmp.Or(s.Depth, DefaultDepth),
		MaxTasks:    cmp.Or(s.MaxTasks, DefaultMaxTasks),
		MaxSubtasks: cmp.Or(s.MaxSubtasks, DefaultMaxSubtasks),
		MaxSteps:    cmp.Or(s.MaxSteps, DefaultMaxSteps),
		Rounds:      cmp.Or(s.Rounds, DefaultRounds),
		Detail:      cmp.Or(s.Detail, DefaultDetail),
		Reasoning:   s.Reasoning,
	}
}
