package term

import (
	"bytes"
	"fmt"
	"hash/fnv"
	"strings"

	"example.com/dagrun/internal/excerpt"
	"example.com/dagrun/internal/journal"
	"example.com/dagrun/scheduler"
)

// group is the output of one task, kept until the task ends.
type group struct{ out, err spool }

func (v *View) output(e *scheduler.Event) {
	text := v.passAnnotations(e)
	if v.mode == Quiet || text == "" && e.Text != "" {
		return
	}
	if v.mode == Live && !v.small() && !v.serving {
		v.outputHidden = true
		return
	}
	to := v.out
	// GitHub reads stdout and stderr separately, so a group must be on one stream.
	if e.Stream == "stderr" && (!v.github || v.mode != Grouped) {
		to = v.err
	}
	start := len(to.text)
	to.text = appendLines(to.text, to.prefix(e.Task), withoutRedraws(text), to.colour)
	v.escapeCommands(to, start)
	if v.mode != Grouped || v.serving {
		return
	}
	g := v.groups[e.Task]
	if g == nil {
		g = &group{}
		v.groups[e.Task] = g
	}
	if to == v.out {
		g.out.add(to.text[start:])
	} else {
		g.err.add(to.text[start:])
	}
	to.text = to.text[:start]
}

// withoutRedraws reduces each line that redraws itself, such as a progress bar, to its last state.
func withoutRedraws(text string) string {
	if !strings.Contains(text, "\r") {
		return text
	}
	var kept strings.Builder
	for line := range strings.Lines(text) {
		kept.WriteString(excerpt.LastDraw(strings.TrimSuffix(line, "\n")) + "\n")
	}
	return kept.String()
}

func (s style) prefix(task string) string {
	label := "[" + Clean(task) + "]"
	if s.colour {
		inks := [...]ink{cyan, blue, magenta, yellow}
		hash := fnv.New32a()
		hash.Write([]byte(task))
		label = s.paint(inks[hash.Sum32()%uint32(len(inks))], label)
	}
	return label + " "
}

func (v *View) endGroupAt(e *scheduler.Event) {
	switch e.Type {
	case scheduler.TaskCompleted, scheduler.TaskReplaced, scheduler.TaskFailed, scheduler.TaskRetrying,
		scheduler.TaskSkipped, scheduler.TaskCancelled, scheduler.CleanupFinished, scheduler.ServiceStopped:
		v.endGroup(e.Task)
	}
}

func (v *View) endGroup(task string) {
	g := v.groups[task]
	if g == nil {
		return
	}
	delete(v.groups, task)
	if v.github {
		v.out.line(command("group", task))
	}
	v.out.take(&g.out)
	v.err.take(&g.err)
	if v.github {
		v.out.line(command("endgroup", ""))
	}
}

func (v *View) answer(text string) {
	if text == "" {
		return
	}
	if !v.answered && v.mode == Live {
		v.err.line()
	}
	start := len(v.out.text)
	v.out.text = appendText(v.out.text, text, false)
	v.escapeCommands(v.out, start)
	v.answered = true
	if len(v.out.text) > start {
		v.midLine = v.out.text[len(v.out.text)-1] != '\n'
	}
}

func (v *View) endAnswer() {
	if v.midLine {
		v.out.line()
		v.midLine = false
	}
}

// encode writes an event as JSON, and task output as one event a line.
func (v *View) encode(e scheduler.Event) {
	if e.Type != scheduler.TaskOutput {
		v.encodeLine(&e)
		return
	}
	for line := range strings.Lines(e.Text) {
		e.Text = strings.TrimSuffix(line, "\n")
		v.encodeLine(&e)
		v.out.flushIfFull()
	}
}

func (v *View) encodeLine(e *scheduler.Event) {
	start := len(v.out.text)
	text, err := journal.Encode(v.out.text, e)
	if err != nil {
		v.say(func(p *page) { p.line("dagrun: an event could not be written:", Clean(err.Error())) })
		return
	}
	if v.github || v.out.terminal != nil {
		text = append(text[:start], inertJSON(text[start:])...)
	}
	v.out.text = text
}

// inertJSON escapes what JSON allows in a string, but a terminal or GitHub would act on.
func inertJSON(line []byte) (inert []byte) {
	for _, r := range string(line) {
		if r > '~' && isControl(r) {
			inert = fmt.Appendf(inert, `\u%04x`, r)
		} else {
			inert = append(inert, string(r)...)
		}
	}
	return bytes.ReplaceAll(inert, []byte("##["), []byte(`#\u0023[`))
}
