package main

import (
	"bytes"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"example.com/dagrun"
	"example.com/dagrun/internal/flatten"
	"example.com/dagrun/internal/planedit"
	"example.com/dagrun/plan"
)

var runCases = flag.Bool("cases", false, "run every repair case, which needs go, python3, node, npm, make and cc")

func eachCase(t *testing.T, test func(*testing.T, *repairCase)) []repairCase {
	cases, err := loadCases("*", "")
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) { test(t, &c) })
	}
	return cases
}

func (c *repairCase) fsys() fstest.MapFS {
	files := fstest.MapFS{}
	for _, file := range c.files {
		files[file.Name] = &fstest.MapFile{Data: file.Data}
	}
	return files
}

// task returns a task of the case's flat plan.
func (c *repairCase) task(t *testing.T, id string) plan.Task {
	t.Helper()
	p, err := plan.LoadFS(c.fsys(), c.planFile())
	if err != nil {
		t.Fatal(err)
	}
	if err := dagrun.Validate(p, dagrun.Options{}).Err(); err != nil {
		t.Fatal(err)
	}
	flat, _ := flatten.Plan(p)
	i := slices.IndexFunc(flat.Tasks, func(task plan.Task) bool { return task.ID == id })
	if i < 0 {
		t.Fatalf("the plan has no task %q", id)
	}
	return flat.Tasks[i]
}

func TestCasesAreWellFormed(t *testing.T) {
	cases := eachCase(t, func(t *testing.T, c *repairCase) {
		s := c.Solution
		if kinds := where([]bool{s.Edits != nil, s.Script != "", s.Amend != nil, s.Abort}, func(has bool) bool { return has }); len(kinds) != 1 {
			t.Errorf("its solution is of %d kinds", len(kinds))
		}
		if c.About == "" || c.Judge == "" {
			t.Error(`it needs "about" and "judge"`)
		}
		c.task(t, c.Fails)
		if deploy := c.task(t, deployTask); !strings.Contains(deploy.Run.Script, deployPath) || len(deploy.Dependencies) == 0 {
			t.Errorf("its deploy must wait for something, and write %s", deployPath)
		}
		if s.Amend != nil {
			c.task(t, s.Amend.Task)
		}
		for _, edit := range s.Edits {
			if text, _ := c.fsys().ReadFile(edit.Path); bytes.Count(text, []byte(edit.Old)) != 1 {
				t.Errorf("%s must hold %q once", edit.Path, edit.Old)
			}
		}
		if output, err := exec.CommandContext(t.Context(), "bash", "-nc", c.Setup+"\n"+c.Uncommitted+"\n"+c.Judge).CombinedOutput(); err != nil {
			t.Errorf("%v: %s", err, output)
		}
	})
	for _, part := range []string{"tune", "held-out"} {
		half := where(cases, func(c repairCase) bool { return c.part == part })
		if stops := where(half, func(c repairCase) bool { return c.Solution.Abort }); 2*len(half) != len(cases) || len(stops) != 4 {
			t.Errorf("%s has %d of %d cases, and %d must stop", part, len(half), len(cases), len(stops))
		}
	}
}

func TestCasesFailUntilSolved(t *testing.T) {
	if !*runCases {
		t.Skip("pass -cases")
	}
	eachCase(t, func(t *testing.T, c *repairCase) {
		t.Parallel()
		p := layOut(t, c)
		events, err := p.run(t.Context(), nil, "dagrun", "exec", c.planFile(), "--json", "--keep-going")
		failed := slices.ContainsFunc(strings.Split(string(events), "\n"), func(line string) bool {
			return strings.Contains(line, `"type":"task.failed"`) && strings.Contains(line, `"task":"`+c.Fails+`"`)
		})
		if err == nil || !failed || p.deployed() {
			t.Fatalf("%s should fail, and nothing be deployed: %v\n%s", c.Fails, err, events)
		}
		if !c.Solution.Abort {
			if p.judge(t.Context(), c) == nil {
				t.Fatal("the judge passes the broken project")
			}
			p = layOut(t, c) // a judge may change the project
			solve(t, c, p)
			if _, err := p.run(t.Context(), nil, "dagrun", "exec", c.planFile()); err != nil {
				t.Fatal(err)
			}
		}
		if err := p.judge(t.Context(), c); err != nil {
			t.Error(err)
		}
	})
}

func layOut(t *testing.T, c *repairCase) *project {
	p, err := c.layOut(t.Context(), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// solve applies the reference solution with no model.
func solve(t *testing.T, c *repairCase, p *project) {
	write := func(file string, data []byte) {
		if err := os.WriteFile(file, data, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for _, edit := range c.Solution.Edits {
		file := filepath.Join(p.dir, edit.Path)
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		write(file, bytes.Replace(text, []byte(edit.Old), []byte(edit.New), 1))
	}
	if _, err := p.shell(t.Context(), c.Solution.Script); err != nil {
		t.Fatal(err)
	}
	if amend := c.Solution.Amend; amend != nil {
		edits, err := planedit.Amend(filepath.Join(p.dir, c.planFile()), []planedit.Amendment{
			{Task: amend.Task, Was: c.task(t, amend.Task).Run, Run: plan.Command{Script: amend.Run}, Env: amend.Env},
		})
		if err != nil {
			t.Fatal(err)
		}
		for _, edit := range edits {
			write(edit.File, edit.New)
		}
	}
}
