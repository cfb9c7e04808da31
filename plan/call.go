package plan

import (
	"reflect"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Call is a call of a Go or built-in tool, in the place of the script of a "when", "check", "undo" or "cleanup".
// A plan file has it as a mapping. In code, set the field to its Script.
type Call struct {
	Tool     string `json:"tool" help:"The Go or built-in tool to call."`
	Args     Args   `json:"args,omitempty" help:"Arguments of the tool."`
	OutputAs string `json:"output_as,omitzero" help:"The argument that gets the task's own output."`
}

// callMark stands where a script names its interpreter.
const callMark = "#!"

// Script returns the text that stands for the call in a Task.
func (c Call) Script() string {
	data, _ := json.Marshal(&c, stable) // Args are JSON values
	return callMark + string(data)
}

// IsCall reports whether a script is the text of a Call.
func IsCall(script string) bool { return strings.HasPrefix(script, callMark+`{"tool":`) }

// CallIn returns the call that a script stands for, or nil. A call that cannot be read names no tool.
func CallIn(script string) *Call {
	if !IsCall(script) {
		return nil
	}
	var call Call
	if unmarshal(jsontext.NewDecoder(strings.NewReader(script[len(callMark):])), &call) != nil {
		return &Call{}
	}
	return &call
}

// takesCall reports whether a text field of a task may be written as a Call.
func takesCall(key string) bool { return key == "when" || key == "undo" || key == "cleanup" }

func (d *decoder) readCall(name string) string {
	var call Call
	d.object(reflect.ValueOf(&call).Elem(), name)
	return call.Script()
}

// checkForm is a Check as a plan file may write it.
type checkForm struct {
	Run      string   `json:"run" help:"The script."`
	Tool     string   `json:"tool" help:"A Go or built-in tool to call, in place of a script."`
	Args     Args     `json:"args" help:"Arguments of the tool."`
	OutputAs string   `json:"output_as" help:"The argument that gets the task's own output."`
	Every    Duration `json:"every" help:"Poll at this interval until it passes."`
	Timeout  Duration `json:"timeout" help:"Give up after this long. Default when polling: 1m."`
	Extra    Extra    `json:",embed"`
}

func (d *decoder) readCheck(check *Check) {
	var form checkForm
	at := d.next()
	d.object(reflect.ValueOf(&form).Elem(), "check")
	*check = Check{Run: form.Run, Every: form.Every, Timeout: form.Timeout, Extra: form.Extra}
	switch calls := form.Tool != "" || form.Args != nil || form.OutputAs != ""; {
	case calls && form.Run != "":
		d.invalid(at, `a check has "run", or else "tool" with its arguments; remove one`)
	case calls:
		check.Run = Call{form.Tool, form.Args, form.OutputAs}.Script()
	}
}
