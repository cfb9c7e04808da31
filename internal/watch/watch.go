// Package watch runs a plan's targets, and runs again those that a change to a file makes invalid.
//
// Changes only choose which tasks to look at. Each run is an ordinary Exec of those, so the one validity check decides what runs.
package watch

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"sync"

	"example.com/dagrun/internal/engine"
	"example.com/dagrun/internal/fresh"
	"example.com/dagrun/internal/journal"
	"example.com/dagrun/internal/maputil"
	"example.com/dagrun/internal/phrase"
	"example.com/dagrun/internal/runner"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// keptRuns is how many of its own runs a watch leaves in the state folder.
const keptRuns = 10

// Config is what to watch, and how to show it.
type Config struct {
	// File is the plan, and Options are those of each run.
	File    string
	Options engine.Options
	// Show calls run, with a view wired into the options, and tells its error.
	Show func(opts engine.Options, run func(context.Context, engine.Options) error)
	// Tell gets the events that belong to no run: a watch's own, and those of services in between. It is called concurrently.
	Tell func(scheduler.Event)
	// Complain tells why the plan cannot run as it is.
	Complain func(error)
	// Kill, when closed, ends the services with no grace.
	Kill <-chan struct{}
}

// watcher is the state of one watch. While a run lasts, only its jobs touch it, under mu.
type watcher struct {
	Config
	// file is the plan's, and dir its folder, as a run knows them. root is dir with its links followed.
	file, dir, root string
	store           journal.Store
	folders         *folders
	services        *runner.Services

	// setup has the content of the files that the plan was made from. survey is nil while they are invalid.
	setup  map[string]uint64
	survey *engine.Survey

	mu        sync.Mutex
	followers map[string]*follower
	project   *project
	// only are the tasks that the run is for, sorted. disturbed says that any source may have changed since the run was planned.
	only      []string
	disturbed bool
	// serviceStarted says that the latest run started a service, and did not only take it over.
	serviceStarted bool
	// blind is why some folder is not watched.
	blind error

	// due are the tasks that the next run looks at, with their dependents; or every task, if all is set.
	due map[string]bool
	all bool
	// up are the services that the last run left.
	up    []string
	loops loops
}

// Run watches until ctx ends, and returns its cause. It returns sooner if the plan cannot be watched as it was asked for.
func Run(ctx context.Context, cfg Config) (err error) {
	w := &watcher{Config: cfg, followers: map[string]*follower{}, due: map[string]bool{}, loops: newLoops()}
	if w.file, err = filepath.Abs(cfg.File); err != nil {
		return err
	}
	w.dir = filepath.Dir(w.file)
	w.root, w.store = fresh.Physical(w.dir), journal.Store{Dir: cfg.Options.StateFolder(w.dir)}
	if w.folders, err = openFolders(w.root, fresh.Physical(w.store.Dir)); err != nil {
		return err
	}
	defer w.folders.close()
	w.services = runner.NewServices(cfg.Tell)
	defer w.stopServices()
	tidy, stopTidying := w.tidyInBackground()
	defer stopTidying()

	if err := w.load(); errors.As(err, new(refusal)) {
		return err
	} else if err != nil {
		w.Complain(err)
	}
	for again := true; ; {
		if again && w.survey != nil && w.blind == nil {
			w.run(ctx)
			tidy()
		}
		// What changed during the run may call for the next at once.
		if again = ctx.Err() == nil && w.react(w.folders.take()); !again && w.blind == nil && ctx.Err() == nil {
			w.tell(scheduler.WatchWaiting, "Waiting for changes. Ctrl-C stops.")
			again = w.await(ctx)
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		} else if w.blind != nil {
			return w.blind
		}
	}
}

// await returns true at the first change that calls for a run, or false if the watch must end.
func (w *watcher) await(ctx context.Context) bool {
	for w.blind == nil && w.folders.wait(ctx) {
		if w.react(w.folders.take()) {
			return true
		}
	}
	return false
}

// react takes in some changes, and reports whether they call for a run, or have left the plan invalid.
func (w *watcher) react(changes map[string]change) bool {
	causes, reload := w.judge(changes)
	if len(causes) == 0 {
		return false
	}
	w.tell(scheduler.WatchChanged, w.list(causes)+" changed")
	if reload {
		if err := w.load(); err != nil {
			w.Complain(err)
		}
	}
	return true
}

func (w *watcher) run(ctx context.Context) {
	running := w.services.Running()
	for _, id := range w.up {
		if f := w.followers[id]; f != nil && !slices.Contains(running, id) { // it has died since
			w.due[f.owner] = true
		}
	}
	opts := w.Options
	opts.Services, opts.Watch = w.services, &engine.Watch{Observe: w.observe, Untouched: w.untouched}
	if !w.all {
		opts.Watch.Only = w.withDependents(w.due)
	}
	w.only, w.disturbed, w.serviceStarted = opts.Watch.Only, w.all, false
	for _, f := range w.followers {
		f.seen, f.ran = false, false
	}
	var result *engine.Result
	w.folders.duringRun(ctx, func() {
		w.Show(opts, func(ctx context.Context, opts engine.Options) (err error) {
			result, err = engine.Exec(ctx, w.survey.Report.Plan, opts)
			return err
		})
	})
	if result == nil { // nothing ran, so as much is due as before
		return
	}
	w.all, w.due, w.Options.Force = false, map[string]bool{}, false
	for _, t := range w.survey.Tasks {
		if status := result.Task(t.ID).Status; status != "" && !status.Done() && result.Status != plan.Completed {
			w.due[t.ID] = true
		}
	}
	w.forgetUnseen(result)
	w.stopStrays()
	w.up = w.services.Running()
}

// stopStrays stops the services that are no longer among the tasks.
func (w *watcher) stopStrays() {
	w.services.Stop(slices.DeleteFunc(w.services.Running(), func(id string) bool {
		return w.followers[id] != nil && w.followers[id].task.Service
	})...)
}

func (w *watcher) stopServices() {
	stopped := make(chan struct{})
	defer close(stopped)
	go func() {
		select {
		case <-w.Kill:
			w.services.Kill()
		case <-stopped:
		}
	}()
	w.services.Close()
}

// tidyInBackground returns a function that has old runs deleted, without holding up the next, and one that waits for that to end.
func (w *watcher) tidyInBackground() (tidy, stop func()) {
	wanted := make(chan struct{}, 1)
	var worker sync.WaitGroup
	worker.Go(func() {
		for range wanted {
			if err := w.store.PruneWatched(journal.Selector{Dir: w.dir, File: w.file}, keptRuns); err != nil {
				w.tell(scheduler.Notice, "cannot delete an old run: "+err.Error())
			}
		}
	})
	tidy = func() {
		select {
		case wanted <- struct{}{}:
		default:
		}
	}
	return tidy, func() { close(wanted); worker.Wait() }
}

func (w *watcher) tell(kind scheduler.EventType, text string) {
	w.Tell(scheduler.Event{Type: kind, Text: text})
}

// list names a few files, from the plan's folder.
func (w *watcher) list(paths map[string]bool) string {
	names := maputil.SortedKeys(paths)
	for i, path := range names {
		if path == everything {
			names[i] = "many files"
		} else if rel, err := filepath.Rel(w.root, path); err == nil {
			names[i] = rel
		}
	}
	return phrase.List(names, namesShown)
}

// namesShown is how many files or tasks a message names.
const namesShown = 3
