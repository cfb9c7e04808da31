package watch

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/zeebo/xxh3"

	"example.com/dagrun/internal/engine"
	"example.com/dagrun/internal/fresh"
	"example.com/dagrun/internal/phrase"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// refusal is the error for a plan that is valid, but cannot be watched as it was asked for.
type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

// load reads the plan, and follows its tasks. After an error nothing runs, and the services stay as they are.
func (w *watcher) load() error {
	w.survey, w.setup = nil, map[string]uint64{}
	p, err := plan.LoadFS(planFiles{w}, w.File)
	if p == nil {
		return err
	}
	p.File, p.Dir = w.File, filepath.Dir(w.File)
	survey, err := engine.SurveyOf(p, w.Options)
	for _, file := range survey.Dotenv {
		w.followSetup(file)
	}
	if err == nil {
		err = refuseLasting(survey.Tasks)
	}
	if err != nil && survey.Report != nil {
		return refusal{err}
	} else if err != nil {
		return err
	}
	w.survey, w.all = &survey, true
	sourceless := w.followTasks()
	if len(sourceless) > 0 && w.project == nil {
		w.tell(scheduler.Notice, `any file of the project runs the tasks that have no "sources" again: `+phrase.List(sourceless, namesShown))
	}
	w.stopStrays()
	w.followProject()
	return nil
}

// refuseLasting refuses tasks whose effects a save must not be able to set off.
func refuseLasting(tasks []*plan.Task) error {
	var problems plan.Diagnostics
	for _, t := range tasks {
		t.Walk(func(t *plan.Task) {
			for field, set := range map[string]bool{"once": t.Once, "confirm": t.Confirm != "", "undo": t.Undo != ""} {
				if set {
					problems.Add(plan.Error, "watch", t.At(field).Key(),
						`task %q has %q, so it must not run at every save; watch targets that do not need it, or use "dagrun exec"`, t.ID, field)
				}
			}
		})
	}
	return problems.Sorted().Err()
}

// planFiles is the operating system's files, for plan.LoadFS. It follows each before it is read, whether it is there or not.
type planFiles struct{ *watcher }

func (p planFiles) Open(name string) (fs.File, error) {
	if path, err := filepath.Abs(name); err == nil {
		p.followSetup(path)
	}
	return os.Open(name)
}

func (w *watcher) followSetup(file string) {
	for _, path := range fresh.Names(file) {
		w.watchFolder(filepath.Dir(path))
		w.setup[path] = contentOf(path)
	}
}

// changedSetup returns the files of the plan that differ from what was read, among those that changes may have touched.
func (w *watcher) changedSetup(changes map[string]change) map[string]bool {
	changed := map[string]bool{}
	for file, content := range w.setup {
		_, touched := changes[file]
		for folder := file; !touched && folder != filepath.Dir(folder); {
			folder = filepath.Dir(folder)
			touched = changes[folder].replaced
		}
		if touched {
			w.watchFolder(filepath.Dir(file))
		}
		if touched && contentOf(file) != content {
			changed[file] = true
		}
	}
	return changed
}

// contentOf hashes a regular file. It gives zero for anything else.
func contentOf(path string) uint64 {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return 0
	}
	file, err := os.Open(path)
	if err != nil {
		return 0
	}
	defer file.Close()
	hash := xxh3.New()
	_, _ = io.Copy(hash, file) // a part differs from the whole
	return hash.Sum64() | 1
}
