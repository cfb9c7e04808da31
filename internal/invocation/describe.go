package invocation

import (
	"fmt"
	"strings"

	"example.com/dagrun/plan"
)

// The arguments of Program. Journals hold them.
const (
	TaskArg   = "task"  // the id that the task was added with
	HookArg   = "hook"  // the key of a hook, unless the task's own function is meant
	TextArg   = "text"  // its value is a string, stored as it is
	InputsArg = "in"    // the stored forms of its inputs
	ValueArg  = "value" // that of its own value, for a hook
	AllArg    = "all"   // in place of the rest: bools and statuses, none of which may be false or skipped
)

// DescribeAction is t.Action, with a call put as a person would write it.
func DescribeAction(t *plan.Task) string {
	switch action := t.Action(); {
	case action == "":
		return ""
	case t.Tool == Program:
		return describeFunction(t.Args)
	default:
		return DescribeScript(action)
	}
}

// DescribeScript returns a script as it is, and the text of a plan.Call as a person would write it.
func DescribeScript(script string) string {
	switch call := plan.CallIn(script); {
	case call == nil || call.Tool == "":
		return script
	case call.Tool == Program:
		return describeFunction(call.Args)
	default:
		text := call.Tool
		if len(call.Args) > 0 {
			text += " " + call.Args.String()
		}
		if call.OutputAs != "" {
			text += ", with the task's output as " + call.OutputAs
		}
		return text
	}
}

func describeFunction(args plan.Args) string {
	switch {
	case args[AllArg] != nil:
		return join(args[AllArg], " and ")
	case args[HookArg] != nil:
		return fmt.Sprintf("Go: the %v of %v", args[HookArg], args[TaskArg])
	}
	return fmt.Sprintf("Go: %v(%s)", args[TaskArg], join(args[InputsArg], ", "))
}

func join(list any, separator string) string {
	values, _ := list.([]any)
	texts := make([]string, len(values))
	for i, value := range values {
		texts[i] = strings.ReplaceAll(fmt.Sprint(value), "\n", `\n`)
	}
	return strings.Join(texts, separator)
}
