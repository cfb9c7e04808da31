//go:build unix

package e2e

import (
	"database/sql"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/dagrun"
	"example.com/dagrun/internal/must"
	"example.com/dagrun/plan"
)

// bothPlaces tests a folder of testdata/v1 twice: where version 1 left it, and after it has been moved.
func bothPlaces(t *testing.T, name string, test func(p *project, moved bool)) {
	for place, moved := range map[string]bool{"in place": false, "moved": true} {
		t.Run(place, func(t *testing.T) {
			t.Parallel()
			p := &project{t: t, dir: t.TempDir()}
			must.Pass(t, os.CopyFS(p.dir, os.DirFS("../../testdata/v1/"+name)))
			must.Pass(t, os.Rename(p.path("state"), p.path(".dagrun")))
			p.editJournal(`"time":"2027-`, `"time":"2021-`) // before any run that the test starts
			if !moved {
				p.editJournal(`"/v1`, `"`+p.dir)
				p.claimHistory()
			}
			test(p, moved)
		})
	}
}

func (p *project) editJournal(old, with string) {
	path := must.Get(filepath.Glob(p.path(".dagrun/runs/*/journal.jsonl")))[0]
	must.Pass(p.t, os.WriteFile(path, []byte(strings.ReplaceAll(string(must.Get(os.ReadFile(path))), old, with)), 0o600))
}

// claimHistory makes a history of version 1, which names a plan by its absolute path, this project's.
func (p *project) claimHistory() {
	if _, err := os.Stat(p.path(".dagrun/history.db")); err != nil {
		return
	}
	db := must.Get(sql.Open("sqlite", p.path(".dagrun/history.db")))
	defer db.Close()
	must.Get(db.Exec(`UPDATE fingerprints SET scope = ?1; UPDATE durations SET scope = ?1`, p.path("plan.yaml")))
}

var prod = map[string]string{"STAGE": "prod"}

func TestVersion1HistoryKeepsTasksUpToDate(t *testing.T) {
	bothPlaces(t, "completed", func(p *project, moved bool) {
		exec := func() {
			opts := p.watched(dagrun.Options{Params: prod, Targets: []string{"build", "name"}})
			opts.Environ = []string{"PATH=" + os.Getenv("PATH")} // a variable such as GOFLAGS is an input that version 1 did not record
			must.Get(dagrun.Exec(p.t.Context(), must.Get(plan.Load(p.path("plan.yaml"))), opts))
		}
		exec()
		if moved {
			p.wantStarted("build", "name")
		} else {
			p.wantStarted()
		}
		p.write("src", "two\n")
		exec()
		p.wantStarted("build", "name")
		p.wantFile("out", "two\n")
	})
}

func TestVersion1RecordIsGivenAsTheReason(t *testing.T) {
	bothPlaces(t, "completed", func(p *project, moved bool) {
		opts := dagrun.Options{Params: prod, Targets: []string{"build"}, DryRun: true, Environ: []string{"PATH=" + os.Getenv("PATH"), "GOOS=linux"}}
		result := must.Get(dagrun.Exec(p.t.Context(), must.Get(plan.Load(p.path("plan.yaml"))), opts))
		if got := result.Forecast[0].Reason; !moved && got != "its record is from an older dagrun" {
			p.t.Errorf("the reason is %q, though nobody knows that it changed", got)
		}
	})
}

func TestVersion1IsUndoneWithItsValues(t *testing.T) {
	bothPlaces(t, "completed", func(p *project, _ bool) {
		p.succeeds(p.undo(dagrun.Options{Yes: true, Concurrency: 1}))
		p.wantFile("ran", "close prod\nremove app-7 prod a\nremove app-7 prod b\n")
		p.fails(p.undo(dagrun.Options{Yes: true}), "nothing to do")
	})
}

func TestVersion1IsNotUndoneOverANewerRun(t *testing.T) {
	bothPlaces(t, "completed", func(p *project, _ bool) {
		old := p.latestRun().ID
		p.succeeds(p.exec(dagrun.Options{Params: prod}))
		_, err := dagrun.Undo(p.t.Context(), old, p.watched(dagrun.Options{Yes: true}))
		p.fails(err, "has since done")
	})
}

func TestVersion1CrashIsResumed(t *testing.T) {
	bothPlaces(t, "crashed", func(p *project, _ bool) {
		p.write("mended", "")
		p.fails(p.resume(dagrun.Options{}), `task "migrate" is "once"`)
		p.wantNoFile("ran")
		p.succeeds(p.resume(dagrun.Options{Rerun: []string{"migrate"}}))
		p.wantFile("ran", "unlock\nlock\nmigrate token-value\nship\nunlock\n")

		p.write("ran", "")
		p.succeeds(p.undo(dagrun.Options{Yes: true}))
		p.wantFile("ran", "roll-back token-value\ndrop-backup\n")
	})
}

func TestVersion1CrashIsUndoneAndCleanedUp(t *testing.T) {
	bothPlaces(t, "crashed", func(p *project, _ bool) {
		p.succeeds(p.undo(dagrun.Options{Yes: true}))
		p.wantFile("ran", "roll-back token-value\ndrop-backup\nunlock\n")
		p.fails(p.undo(dagrun.Options{Yes: true}), "nothing to do")
	})
}

func TestVersion1CrashInsideOnceStopsAnExec(t *testing.T) {
	bothPlaces(t, "crashed", func(p *project, _ bool) {
		p.write("mended", "")
		p.fails(p.exec(dagrun.Options{}), `task "migrate" is "once"`)
		p.wantNoFile("ran")
		p.succeeds(p.exec(dagrun.Options{Rerun: []string{"migrate"}}))
		p.succeeds(p.exec(dagrun.Options{}))
	})
}

func TestVersion1CrashIsReloaded(t *testing.T) {
	bothPlaces(t, "crashed", func(p *project, _ bool) {
		p.write("mended", "")
		p.edit("echo backup", "echo edited")
		p.edit("echo ship", "echo shipped")
		p.edit("echo drop-backup", "echo edited")
		p.succeeds(p.resume(dagrun.Options{Reload: true, Skip: []string{"migrate"}}))
		p.succeeds(p.undo(dagrun.Options{Yes: true}))
		p.wantFile("ran", "unlock\nlock\nshipped\nunlock\nroll-back token-value\ndrop-backup\n")
	})
}

func TestVersion1UndoIsFinished(t *testing.T) {
	bothPlaces(t, "half-undone", func(p *project, _ bool) {
		p.fails(p.resume(dagrun.Options{}), "partly undone")
		p.write("mended", "")
		p.succeeds(p.undo(dagrun.Options{Yes: true}))
		p.wantFile("ran", "base\n")
	})
}

func TestNewerJournalIsRefused(t *testing.T) {
	bothPlaces(t, "crashed", func(p *project, _ bool) {
		p.editJournal(`"start":{"version":1`, `"start":{"version":99`)
		p.fails(p.resume(dagrun.Options{}), "version 99 journal, and this dagrun reads up to version 2; upgrade dagrun")
		p.fails(p.undo(dagrun.Options{Yes: true}), "upgrade dagrun")
		p.wantNoFile("ran")
	})
}
