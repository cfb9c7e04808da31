package plan

import (
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// foreign returns the one error for a file of another tool, or nil. Its many unknown fields would hide the cause.
func (s *source) foreign() Diagnostics {
	var file struct {
		Tasks    jsontext.Value `json:"tasks"`
		Version  jsontext.Value `json:"version"`
		Includes jsontext.Value `json:"includes"`
		On       jsontext.Value `json:"on"`
		Jobs     jsontext.Value `json:"jobs"`
		Services jsontext.Value `json:"services"`
	}
	if json.Unmarshal([]byte(s.json), &file) != nil || file.Tasks.Kind() == '[' {
		return nil
	}
	version := strings.Trim(string(file.Version), `"`)
	ofTask := strings.HasPrefix(version, "2") || strings.HasPrefix(version, "3")
	var message string
	switch {
	case file.Tasks.Kind() == '{' && (ofTask || strings.Contains(string(file.Tasks), `"cmds"`)), ofTask && file.Includes.Kind() == '{':
		message = `this is a Taskfile, not a dagrun plan; in a plan, "tasks" is a list, each has an "id", ` +
			`"cmds" become the lines of "run", "deps" is "dependencies", and "vars" are "params"`
	case file.Jobs.Kind() == '{' && (file.On != nil || strings.Contains(string(file.Jobs), `"runs-on"`)):
		message = `this is a GitHub Actions workflow, not a dagrun plan; in a plan, each job is an item of "tasks" with an "id", ` +
			`its "steps" become the lines of "run", and "needs" is "dependencies"`
	case file.Services.Kind() == '{' && file.Tasks == nil:
		message = `this is a Compose file, not a dagrun plan; a plan has a list of "tasks", which can run "docker compose"`
	default:
		return nil
	}
	return s.refuse("foreign_format", mark{line: 1, column: 1}, message+`; "dagrun init" writes an example`)
}

// fenceOr returns the error for a Markdown code fence, if a file that does not parse has one, or else problem.
func (s *source) fenceOr(problem Diagnostics) Diagnostics {
	number := 0
	for line := range strings.Lines(s.text) {
		number++
		if problem[0].Code == "syntax" && (strings.HasPrefix(line, "```") || strings.HasPrefix(line, "~~~")) {
			return s.refuse("syntax", mark{line: number, column: 1}, "this is a Markdown code fence; keep only the lines between the fences")
		}
	}
	return problem
}
