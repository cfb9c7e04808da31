package report

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"time"

	"example.com/dagrun/internal/journal"
	"example.com/dagrun/internal/view/digest"
	"example.com/dagrun/internal/view/term"
	"example.com/dagrun/plan"
)

type junitSuite struct {
	Name      string      `xml:"name,attr"`
	Tests     int         `xml:"tests,attr"`
	Failures  int         `xml:"failures,attr"`
	Errors    int         `xml:"errors,attr"`
	Skipped   int         `xml:"skipped,attr"`
	Time      string      `xml:"time,attr"`
	Timestamp string      `xml:"timestamp,attr"`
	Cases     []junitCase `xml:"testcase"`
}

type junitCase struct {
	Name    string     `xml:"name,attr"`
	Class   string     `xml:"classname,attr"`
	Time    string     `xml:"time,attr"`
	Failure *junitNote `xml:"failure"`
	Error   *junitNote `xml:"error"`
	Skipped *junitNote `xml:"skipped"`
	Output  string     `xml:"system-out,omitempty"`
	// Attempts lists them, for a task that has had more than one.
	Attempts string `xml:"system-err,omitempty"`
}

type junitNote struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

// writeJUnit writes a suite for the run, and one for its undo. They have a failure or an error unless the outcome is "completed".
func writeJUnit(w io.Writer, run *digest.Run, logs Logs) error {
	tasks := run.Visible()
	if run.Undo != nil {
		tasks = append(tasks, run.Undo.Visible()...)
	}
	planned := logs.plan(run, tasks)
	suites := []junitSuite{suiteOf(run, title(run), planned)}
	if outcome := run.Outcome(); outcome != plan.Completed && (outcome != plan.Failed || suites[0].Failures == 0) {
		message := strings.TrimSuffix(digest.Words(outcome)+": "+run.Error, ": ")
		whole := junitCase{Name: "(run)", Class: suites[0].Name, Time: seconds(0), Error: &junitNote{Message: term.Clean(message)}}
		suites[0].Cases, suites[0].Errors, suites[0].Tests = append(suites[0].Cases, whole), 1, suites[0].Tests+1
	}
	if run.Undo != nil {
		suites = append(suites, suiteOf(run.Undo, title(run)+" (undo)", planned))
	}
	fmt.Fprint(w, xml.Header)
	encoder := xml.NewEncoder(w)
	encoder.Indent("", "  ")
	err := encoder.Encode(struct {
		XMLName xml.Name     `xml:"testsuites"`
		Suites  []junitSuite `xml:"testsuite"`
	}{Suites: suites})
	fmt.Fprintln(w)
	return err
}

func suiteOf(run *digest.Run, name string, logs map[*journal.Task]*taskLog) junitSuite {
	suite := junitSuite{Name: name, Time: seconds(run.Wall()), Timestamp: run.Began.UTC().Format("2006-01-02T15:04:05")}
	for _, t := range run.Visible() {
		c := junitCase{Name: term.Clean(t.Def.ID), Class: name, Time: seconds(run.Took(t)), Output: logs[t].text()}
		if len(t.Attempts) > 1 || t.Status == plan.Replaced {
			for _, a := range run.Attempts(t) {
				c.Attempts += term.Clean(a.String()) + "\n"
			}
		}
		note := &junitNote{Message: term.Clean(run.Note(t))}
		switch state := run.State(t); {
		case state.Passed():
		case state == digest.Failed && !t.Def.Optional && !run.Recovered(t):
			c.Failure, note.Text = note, cleanText(t.Tail)
			suite.Failures++
		default:
			c.Skipped, note.Message = note, cmp.Or(note.Message, string(state))
			suite.Skipped++
		}
		suite.Cases = append(suite.Cases, c)
	}
	suite.Tests = len(suite.Cases)
	return suite
}

func seconds(d time.Duration) string { return fmt.Sprintf("%.3f", d.Seconds()) }

// title names a run by its goal or its file. The folder is left out, since reports get passed on.
func title(run *digest.Run) string {
	goal := run.Start.Goal
	if run.Plan != nil {
		goal = cmp.Or(goal, run.Plan.Goal)
	}
	return term.Clean(cmp.Or(goal, filepath.Base(cmp.Or(run.Start.File, "dagrun"))))
}
