package term

import (
	"strings"

	"example.com/dagrun/scheduler"
)

// annotates reports whether a task may pass annotations on to GitHub. What a model wrote or says never may.
func (v *View) annotates(id string) bool {
	t := v.current().Task(id)
	return t != nil && t.Def.Annotations && !t.Def.From().Model && !t.Def.IsStep()
}

// passAnnotations writes the annotations in a task's output as they are, and returns the other lines.
func (v *View) passAnnotations(e *scheduler.Event) string {
	if !v.github || !strings.Contains(e.Text, "::") || !v.annotates(e.Task) {
		return e.Text
	}
	var rest strings.Builder
	for line := range strings.Lines(e.Text) {
		if clean := strings.TrimSpace(Clean(line)); isAnnotation(clean) {
			v.out.line(escapeLegacyCommands(clean))
		} else {
			rest.WriteString(line)
		}
	}
	return rest.String()
}

// isAnnotation accepts only the workflow commands that show a message. Others can change the job, or hide what follows.
func isAnnotation(line string) bool {
	rest, opens := strings.CutPrefix(line, "::")
	head, _, closes := strings.Cut(rest, "::")
	level, _, _ := strings.Cut(head, " ")
	return opens && closes && (level == "error" || level == "warning" || level == "notice")
}
