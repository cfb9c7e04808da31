package report

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"io"
	"path/filepath"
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
}

type junitNote struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

// writeJUnit writes a suite that has a failure or an error exactly when the run did not complete.
func writeJUnit(w io.Writer, run *journal.Run, open OpenLog) error {
	suite := junitSuite{
		Name: title(run), Time: seconds(digest.Clock(run)(run.Last)), Timestamp: run.Began.UTC().Format("2006-01-02T15:04:05"),
	}
	for _, t := range digest.Tasks(run) {
		c := junitCase{Name: term.Clean(t.Def.ID), Class: suite.Name, Time: seconds(digest.Took(run, t)), Output: logOf(run, t, open)}
		note := &junitNote{Message: term.Clean(digest.Note(t))}
		switch status := digest.Status(run, t); {
		case status == plan.Completed || status == plan.Replaced:
		case status == plan.Failed && !t.Def.Optional && !digest.Recovered(run, t):
			c.Failure, note.Text = note, cleanText(t.Tail)
			suite.Failures++
		default:
			c.Skipped, note.Message = note, cmp.Or(note.Message, string(status))
			suite.Skipped++
		}
		suite.Cases = append(suite.Cases, c)
	}
	if run.Status != plan.Completed && suite.Failures == 0 {
		note := &junitNote{Message: term.Clean(cmp.Or(run.Error, "the run has not finished"))}
		suite.Cases = append(suite.Cases, junitCase{Name: "(run)", Class: suite.Name, Time: seconds(0), Error: note})
		suite.Errors++
	}
	suite.Tests = len(suite.Cases)
	fmt.Fprint(w, xml.Header)
	encoder := xml.NewEncoder(w)
	encoder.Indent("", "  ")
	err := encoder.Encode(struct {
		XMLName xml.Name   `xml:"testsuites"`
		Suite   junitSuite `xml:"testsuite"`
	}{Suite: suite})
	fmt.Fprintln(w)
	return err
}

func seconds(d time.Duration) string { return fmt.Sprintf("%.3f", d.Seconds()) }

// title names a run by its goal or its file. The folder is left out, since reports get passed on.
func title(run *journal.Run) string {
	goal := run.Start.Goal
	if run.Plan != nil {
		goal = cmp.Or(goal, run.Plan.Goal)
	}
	return term.Clean(cmp.Or(goal, filepath.Base(cmp.Or(run.Start.File, "dagrun"))))
}
