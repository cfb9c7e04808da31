package advice

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/proc"
	"example.com/dagrun/plan"
)

// Resources warns of the programs and folders that a flat plan names and that are not there. They
// are not errors, because an earlier task may make them. dir is the plan's folder.
func Resources(p *plan.Plan, dir string) (problems plan.Diagnostics) {
	seen := map[string]bool{}
	missing := func(path string, present func(string) bool) bool {
		first := !seen[path]
		seen[path] = true
		return first && !strings.Contains(path, "${{") && !present(path)
	}
	isFolder := func(path string) bool { info, err := os.Stat(path); return err == nil && info.IsDir() }
	isProgram := func(path string) bool { _, err := exec.LookPath(path); return err == nil }
	check := func(t *plan.Task, what string, at func(...string) plan.Place) {
		folder := t.Dir
		if !filepath.IsAbs(folder) {
			folder = filepath.Join(dir, t.From().Home, folder)
		}
		if missing(folder, isFolder) {
			problems.Add(plan.Warning, "missing_folder", at("dir"), "%s runs in %s, which does not exist yet", what, filepath.Join(t.From().Home, t.Dir))
		}
		need := func(field string, run plan.Command) {
			for _, program := range proc.Programs(run, t.Shell) {
				path := program
				if strings.Contains(program, "/") && !filepath.IsAbs(program) {
					path = filepath.Join(folder, program)
				}
				if missing(path, isProgram) {
					problems.Add(plan.Warning, "missing_program", at(field), "%s runs %s, which is not installed or not executable yet", what, program)
				}
			}
		}
		if len(t.Run.Argv) > 0 {
			need("run", t.Run)
		}
		fields.EachText(t, func(field fields.Piece, text string) {
			if field.Kind == fields.Script {
				need(field.Name, plan.Command{Script: text})
			}
		})
	}
	for i := range p.Tasks {
		p.Tasks[i].Walk(func(t *plan.Task) { check(t, `task "`+t.ID+`"`, t.At) })
	}
	for name, declared := range p.Tools {
		check(&plan.Task{Run: declared.Run, Dir: declared.Dir}, `the tool "`+name+`"`, func(path ...string) plan.Place {
			return p.At(append([]string{"tools", name}, path...)...)
		})
	}
	return problems
}
