//go:build unix

package histories

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.com/dagrun/internal/must"
)

// A server's product, and all that is built inside it, exists only while it is up. A tunnel has none.
var (
	serverKind = kind{name: "server", folder: temporaryFolder, service: true}
	tunnelKind = kind{name: "tunnel", stateless: true, service: true}
)

// addServices puts services before some of the plan's tasks.
func (g *generator) addServices(p *plan) {
	for g.chance(35) {
		at := g.IntN(len(p.tasks))
		service := g.place([]kind{serverKind, serverKind, tunnelKind}[g.IntN(3)], nil, p.tasks[:at])
		service.after, service.usesNamed, service.usesStage = nil, g.chance(30), g.chance(30)
		if service.kind == serverKind && g.chance(50) {
			service.sources, service.source = true, g.sometimes(100, sourceFolders...)
		}
		for _, t := range p.tasks[at:] {
			if t.kind == groupKind || t.kind == listKind || t.secret || !g.chance(50) {
				continue
			}
			t.dependencies = append(t.dependencies, service)
			if service.folder == "" || t.folder == "" || t.service {
				continue
			}
			t.reads = append(t.reads, service)
			if t.folder == effectFolder && t.undo == "" && t.inside == nil {
				t.inside = service
			}
		}
		p.tasks = slices.Insert(p.tasks, at, service)
	}
}

// services lists those that t is behind, however far.
func (t *task) services() (found []*task) {
	for _, other := range t.needs() {
		for _, service := range append(other.services(), other) {
			if service.service && !slices.Contains(found, service) {
				found = append(found, service)
			}
		}
	}
	return found
}

// usingServices gives the commands with which a script of t insists on its services.
func (t *task) usingServices(phase string) (commands []string) {
	for _, service := range t.services() {
		commands = append(commands, fmt.Sprintf("use_service %s %s %s", t.template(), phase, service.id))
	}
	return commands
}

// serviceText turns the text of a task into that of a service.
func (t *task) serviceText(text *taskText) {
	product := ""
	if t.folder != "" {
		product = instance{task: t}.product()
	}
	text.Service, text.Timeout, text.Check = true, patience.String(), "is_up "+t.id
	text.Run = strings.TrimSpace(text.Run + "; serve " + product)
}

// checkService holds every script to the services that it needs. A cleanup may go without one that cannot start,
// and any script may begin in the moment before a death is noticed.
func (h *history) checkService(r result) {
	died := slices.ContainsFunc(r.failures(), func(e event) bool { return e.detail == "service" })
	for _, e := range r.events {
		switch e.verb {
		case "served":
			h.cover("service used in " + r.verb())
		case "unserved":
			if !died && (len(r.failures()) == 0 || !strings.HasPrefix(e.detail, "cleanup")) {
				violate("service missing", "%s ran without a service: %s", e.name, e.detail)
			}
		case "fail":
			if e.detail == "service" {
				h.cover("service died")
			}
			if e.detail == "service" && !r.killed && !strings.Contains(r.stderr, "the service ended early") {
				violate("death unnoticed", "a service of %s died", e.name)
			}
		}
	}
	// That nothing is left running is checked as the command is waited for.
	for _, marker := range must.Get(filepath.Glob(h.control("up.*." + r.run.id))) {
		if !r.killed && len(r.failures()) == 0 {
			violate("service not stopped", "%s was killed, not asked to stop", filepath.Base(marker))
		}
		check(os.Remove(marker))
	}
}
