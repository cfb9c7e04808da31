package cluster_test

import (
	"testing"

	"example.com/dagrun"
	"example.com/dagrun/cluster"
	"example.com/dagrun/internal/modeltest"
	"example.com/dagrun/internal/must"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

func TestARepairThatChangesFilesIsSavedAndNotApplied(t *testing.T) {
	t.Parallel()
	model := modeltest.Sequence(t,
		modeltest.Calls(modeltest.Call{Name: "write_file", Args: `{"path": "mended", "content": "yes\n"}`}), modeltest.Text(`{"decision": "fix"}`))
	r := newRig(t, "")
	r.work(cluster.WorkerOptions{Environ: environ("OPENAI_BASE_URL="+model.URL, "DAGRUN_MODEL=scripted")})
	run := r.exec(`tasks: [{id: build, run: test -e mended}]`, cluster.Options{Options: dagrun.Options{Replan: true, AllowShell: true}, Unattended: true})
	run.wait(plan.Failed)
	var diff string
	for _, e := range run.events {
		if e.Type == scheduler.RepairProposed {
			diff += e.Patch.Files[0].Diff
		}
	}
	must.Contain(t, diff, "+yes")
	must.Equal(t, readFile(r.dir, "mended"), "")
}
