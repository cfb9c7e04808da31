package term

import (
	"bytes"
	"fmt"
	"html"
	"os"
	"path/filepath"
	"strings"
	"unicode"

	"example.com/dagrun/internal/journal"
)

// maxAnnotations is as many errors as GitHub shows for one step.
const maxAnnotations = 10

// escapeCommands neutralises workflow commands in the text added to s since start.
// GitHub obeys "::" after any leading space, and "##[" anywhere in a line.
func (v *View) escapeCommands(s *stream, start int) {
	added := s.text[start:]
	if !v.github || !bytes.Contains(added, []byte("::")) && !bytes.Contains(added, []byte("##[")) {
		return
	}
	s.text = s.text[:start]
	for line := range strings.Lines(escapeLegacyCommands(string(added))) {
		if strings.HasPrefix(strings.TrimLeftFunc(line, isBlank), "::") {
			line = strings.Replace(line, "::", ": :", 1)
		}
		s.text = append(s.text, line...)
	}
}

func isBlank(r rune) bool { return unicode.IsSpace(r) || !unicode.IsGraphic(r) }

func escapeLegacyCommands(text string) string { return strings.ReplaceAll(text, "##[", "## [") }

// command is a workflow command whose message may be any text.
func command(name, message string) string {
	return "::" + name + "::" + escapeData(message)
}

func escapeData(text string) string {
	text = escapeLegacyCommands(string(appendText(nil, text, false)))
	return strings.ReplaceAll(strings.ReplaceAll(text, "%", "%25"), "\n", "%0A")
}

func escapeProperty(text string) string {
	return strings.ReplaceAll(strings.ReplaceAll(escapeData(text), ":", "%3A"), ",", "%2C")
}

func (v *View) reportToGitHub() {
	for _, run := range v.run.Parts() {
		failed := run.Failures()
		for _, t := range failed[max(len(failed)-maxAnnotations, 0):] {
			v.err.line(v.annotation(t))
		}
	}
	if path := v.config.Getenv("GITHUB_STEP_SUMMARY"); path != "" {
		if err := v.appendStepSummary(path); err != nil {
			v.say(func(p *page) { p.line("dagrun: the step summary was not written:", Clean(err.Error())) })
		}
	}
}

func (v *View) annotation(t *journal.Task) string {
	level, place := "error", ""
	if t.Def.Optional {
		level = "warning"
	}
	if v.config.Locate != nil {
		if file, line := v.config.Locate(t.Def.ID); file != "" {
			place = fmt.Sprintf("file=%s,line=%d,", escapeProperty(v.inWorkspace(file)), line)
		}
	}
	return command(level+" "+place+"title="+escapeProperty(t.Def.ID+" failed"), t.Error+"\n"+strings.TrimRight(t.Tail, "\n"))
}

// inWorkspace gives a path from the root of the repository, which is how GitHub finds a file.
func (v *View) inWorkspace(file string) string {
	if absolute, err := filepath.Abs(file); err == nil {
		if relative, err := filepath.Rel(v.config.Getenv("GITHUB_WORKSPACE"), absolute); err == nil && filepath.IsLocal(relative) {
			file = relative
		}
	}
	return filepath.ToSlash(file)
}

// appendStepSummary uses pre blocks, inside which Markdown is not read.
func (v *View) appendStepSummary(path string) error {
	var summary, tasks page
	summary.overview(v.run, false)
	summary.failures(v.run, v.config.Continue)
	tasks.table(v.current(), smallRun)
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = fmt.Fprintf(file, "### dagrun\n\n<pre>%s</pre>\n\n<details><summary>Tasks</summary>\n\n<pre>%s</pre>\n\n</details>\n\n",
		html.EscapeString(string(summary.text)), html.EscapeString(string(tasks.text)))
	return err
}
