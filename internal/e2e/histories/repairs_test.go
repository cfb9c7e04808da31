//go:build unix

package histories

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"example.com/dagrun/internal/modeltest"
	"example.com/dagrun/internal/must"
)

// flawPrefix and a task's id, as the second word of a source, make that task fail. The other readers of the file succeed.
const flawPrefix = "breaks-"

// An edit is a change that dagrun makes to a source.
type edit struct{ file, before, after string }

func (e edit) reversed() *edit { return &edit{e.file, e.after, e.before} }

// reply is the model's script: it makes the current proposal with a tool, which needs no sandbox.
func (p *project) reply(request modeltest.Request) modeltest.Reply {
	proposal := p.proposal.Load()
	switch {
	case proposal == nil:
		return modeltest.Text(`{"decision": "abort", "reason": "No source is at fault."}`)
	case slices.ContainsFunc(request.Messages, func(m modeltest.Message) bool { return m.Role == "tool" }):
		return modeltest.Text(`{"decision": "fix", "reason": "A source has a flaw."}`)
	}
	args := must.Get(json.Marshal(map[string]string{"path": proposal.file, "old_text": proposal.before, "new_text": proposal.after}))
	return modeltest.Calls(modeltest.Call{Name: "edit_file", Args: string(args)})
}

// withFlaw breaks a task through its source, and has the model propose a correction for as long as do runs.
func (h *history) withFlaw(d dice, helps bool, do func(proposal *edit)) bool {
	victims := filter(h.plan.selection(nil), func(t *task) bool { return t.source != "" && !t.optional && !t.fallback && !t.once })
	if len(victims) == 0 || *version1 {
		return false
	}
	victim := pick(d, "victim", victims)
	flaw, remark := flawPrefix+victim.id, "repaired"
	if !helps {
		remark = flaw
	}
	proposal := &edit{
		file:   victim.source + "/main.txt",
		before: fmt.Sprintf("v%d %s\n", d.roll("flawed")%1e6, flaw),
		after:  fmt.Sprintf("v%d %s\n", d.roll("proposed")%1e6, remark),
	}
	h.assign(h.sources, proposal.file, proposal.before)
	h.proposal.Store(proposal)
	do(proposal)
	h.proposal.Store(nil)
	h.mendFlaws()
	return true
}

// mendFlaws corrects by hand what no repair has, so that other operations meet only the failures that they cause.
func (h *history) mendFlaws() {
	for file, text := range h.sources {
		if strings.Contains(text, flawPrefix) {
			h.assign(h.sources, file, strings.Fields(text)[0]+"m mended\n")
		}
	}
}

var unattended = []string{"--replan", "--allow-edit", "src/*/main.txt", "--redo"}

// mayStopRepair reports whether the plan has a task with "once". A run stops at one that is out of date, and leaves the diff for a resume.
func (h *history) mayStopRepair() bool {
	return slices.ContainsFunc(h.allInstances(), func(i instance) bool { return i.once })
}

func (h *history) repairUnattended(d dice) bool {
	return h.withFlaw(d, true, func(proposal *edit) {
		r := h.exec(nil, command{args: unattended, mayEdit: proposal})
		if r.status != 0 && r.metFlaw() && !h.mayStopRepair() {
			violate("repair failed", "exit status %d, though the model corrected %s", r.status, proposal.file)
		}
		if r.status == 0 && r.metFlaw() {
			h.cover("files checked after a repair")
			h.exec(nil, command{})
		}
	})
}

// repairInVain allows an edit that does not help. It must be gone at the end, whether it was rejected or taken back.
func (h *history) repairInVain(d dice) bool {
	return h.withFlaw(d, false, func(proposal *edit) {
		c := command{args: unattended}
		if h.mayStopRepair() {
			c.mayEdit = proposal
		}
		h.exec(nil, c)
	})
}

// repairLater has the proposal saved, which changes no file, and then applies it. The resume may be left to a later step.
func (h *history) repairLater(d dice) bool {
	return h.withFlaw(d, true, func(proposal *edit) {
		r := h.exec(nil, command{args: []string{"--replan"}})
		// A "once" task that a crash left unknown can stop the run before the model has answered.
		if !r.metFlaw() || len(h.crashed) > 0 {
			return
		}
		applied := h.attempt(command{run: r.run, args: []string{"apply", "--yes"}, mayEdit: proposal})
		if applied.status != 0 || h.sources[proposal.file] != proposal.after {
			violate("proposal not applied", "exit status %d, and %s holds %q", applied.status, proposal.file, h.sources[proposal.file])
		}
		h.cover("saved proposal applied")
		if d.chance("resume", 60) {
			h.resumeRun(r.run, false, command{})
		}
	})
}

func (r result) metFlaw() bool {
	return slices.ContainsFunc(r.failures(), func(e event) bool { return e.detail == "source" })
}

// checkSources demands that a command changed no plan, script or source but by the edit that it may make, and takes that edit in.
func (h *history) checkSources(r result) {
	for file, text := range h.written {
		now := string(must.Get(os.ReadFile(h.path(file))))
		if now == text {
			continue
		}
		if r.mayEdit == nil || *r.mayEdit != (edit{file, text, now}) {
			violate("source changed", "%s changed %s from %q to %q", r.verb(), file, text, now)
		}
		h.note("    %s now holds %q", file, now)
		h.sources[file], h.written[file] = now, now
		if r.verb() == "undo" {
			h.cover("repair undone")
		} else {
			r.run.repair = r.mayEdit
		}
	}
}
