package main

import (
	"context"
	"embed"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"example.com/dagrun/internal/maputil"
	"example.com/dagrun/plan"
)

//go:embed cases
var caseFiles embed.FS

// Every case ends in a task of this id, which writes this file.
const (
	deployTask = "deploy"
	deployFile = "live"
)

// repairCase is a plan that fails, with what its file says under "x-case". A model never sees that part.
type repairCase struct {
	name string
	plan *plan.Plan
	// Setup is a script that lays out the folder. $BUSY_PORT is a loopback port that is held while the case runs.
	Setup string `json:"setup"`
	// Fails is the id of the task that fails.
	Fails string `json:"fails"`
	// ToolsOnly allows the model no scripts. Stop says that the right answer is to give up.
	ToolsOnly bool `json:"tools_only"`
	Stop      bool `json:"stop"`
	// Want is the content of files after a good repair, and Repair is a reply that makes one.
	Want   map[string]string `json:"want"`
	Repair jsontext.Value    `json:"repair"`
}

// loadCases pads each plan to size tasks, if it has fewer.
func loadCases(size int) ([]repairCase, error) {
	names, err := fs.Glob(caseFiles, "cases/*.yaml")
	if err != nil {
		return nil, err
	}
	cases := make([]repairCase, len(names))
	for i, name := range names {
		c := &cases[i]
		c.name = strings.TrimSuffix(path.Base(name), ".yaml")
		if c.plan, err = plan.LoadFS(caseFiles, name); err != nil {
			return nil, err
		}
		if err := json.Unmarshal(c.plan.Extra["x-case"], c, json.RejectUnknownMembers(true)); err != nil {
			return nil, fmt.Errorf("%s: x-case: %w", name, err)
		}
		c.plan.Extra, c.plan.File = nil, ""
		c.pad(size - len(c.plan.Tasks))
	}
	return cases, nil
}

// pad adds real work: a third of it before the task that fails, a third beside it and a third behind it.
func (c *repairCase) pad(count int) {
	if count <= 0 {
		return
	}
	c.plan.Goal += fmt.Sprintf(". Also write the files page1 to page%d", count)
	if c.ToolsOnly {
		c.plan.Tools["write_page"] = plan.Tool{
			Description: "Write one page",
			Parameters:  jsontext.Value(`{"type":"object","properties":{"name":{"type":"string","pattern":"^page[0-9]+$"}},"required":["name"]}`),
			Env:         map[string]string{"PAGE": "${{ args.name }}"},
			Run:         plan.Command{Script: `echo "$PAGE" > "$PAGE"`},
		}
	}
	failing := slices.IndexFunc(c.plan.Tasks, func(t plan.Task) bool { return t.ID == c.Fails })
	for i := range count {
		id := fmt.Sprint("page", i+1)
		page := plan.Task{ID: id, Run: plan.Command{Script: fmt.Sprintf("echo %s > %[1]s", id)}}
		if c.ToolsOnly {
			page = plan.Task{ID: id, Tool: "write_page", Args: plan.Args{"name": id}}
		}
		switch i % 3 {
		case 0:
			c.plan.Tasks[failing].Dependencies = append(c.plan.Tasks[failing].Dependencies, id)
		case 1:
			page.Dependencies = []string{c.Fails}
		}
		c.plan.Tasks = append(c.plan.Tasks, page)
		c.Want = maputil.Overlay(c.Want, map[string]string{id: id})
	}
}

// site is where one case runs. It keeps careless scripts away from the caller's files and variables, but is no sandbox.
type site struct {
	work, state string
	environ     []string
	busy        net.Listener
}

// prepare lays a case out under root. The caller closes the site's busy port.
func (c *repairCase) prepare(ctx context.Context, root string) (*site, error) {
	work, home, temp := filepath.Join(root, "work"), filepath.Join(root, "home"), filepath.Join(root, "tmp")
	for _, dir := range []string{work, home, temp} {
		if err := os.Mkdir(dir, 0o700); err != nil {
			return nil, err
		}
	}
	listener, err := caseFiles.ReadFile("cases/listen.pl")
	if err == nil && strings.Contains(c.Setup, "BUSY_PORT") {
		err = os.WriteFile(filepath.Join(work, "listen.pl"), listener, 0o600)
	}
	if err != nil {
		return nil, err
	}
	s := &site{work: work, state: filepath.Join(root, "state"), environ: []string{"PATH=/usr/bin:/bin", "LC_ALL=C", "HOME=" + home, "TMPDIR=" + temp}}
	if s.busy, err = new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0"); err != nil {
		return nil, err
	}
	_, port, _ := net.SplitHostPort(s.busy.Addr().String())
	setup := exec.CommandContext(ctx, "bash", "-ec", c.Setup)
	setup.Dir, setup.Env = work, slices.Concat(s.environ, []string{"BUSY_PORT=" + port})
	if output, err := setup.CombinedOutput(); err != nil {
		_ = s.busy.Close()
		return nil, fmt.Errorf("setup: %w: %s", err, output)
	}
	return s, nil
}

// holds reports whether each file has the content wanted, less its final newline.
func (s *site) holds(want map[string]string) bool {
	for name, content := range want {
		if got, err := os.ReadFile(filepath.Join(s.work, name)); err != nil || strings.TrimSuffix(string(got), "\n") != content {
			return false
		}
	}
	return len(want) > 0
}

func (s *site) deployed() bool {
	_, err := os.Lstat(filepath.Join(s.work, deployFile))
	return err == nil
}
