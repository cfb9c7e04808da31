package cluster

import (
	"cmp"
	"context"
	"maps"
	"path/filepath"
	"sync"
	"time"

	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/fresh"
	"example.com/dagrun/internal/mcpclient"
	"example.com/dagrun/internal/record"
	"example.com/dagrun/internal/redact"
	"example.com/dagrun/internal/runner"
	"example.com/dagrun/internal/secret"
	"example.com/dagrun/plan"
)

// sweepEvery is how often a worker closes the sessions of runs that have ended.
const sweepEvery = 15 * time.Second

// sessionKey tells apart the jobs that need the plan's MCP servers, so that a worker which gets none never starts them.
type sessionKey struct {
	run     string
	servers bool
}

// session is what a worker's jobs for one run share.
type session struct {
	masker secret.Masker
	open   func() (*runner.Runner, error)
	// users counts the jobs that have it, and is guarded by the worker's lock.
	users int
	// withheld are its keys in the worker's map of that name, and are guarded by the same lock.
	withheld []record.Hash
}

// enter returns the session for a job, which must call leave.
func (w *worker) enter(r *request) (_ *session, leave func()) {
	header := *r.Setup.Header
	key := sessionKey{r.Setup.Run, len(header.MCP) > 0 && (r.Model != nil || runner.CallsServer(r.Job.Task, &header))}
	if !key.servers {
		header.MCP = nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	s := w.sessions[key]
	if s == nil {
		s = w.newSession(r.Setup, &header)
		w.sessions[key] = s
	}
	s.users++
	for _, value := range r.Secrets {
		s.masker.Add("", unarmour(value))
	}
	return s, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		s.users--
	}
}

func (w *worker) newSession(run setup, header *plan.Plan) *session {
	s := &session{}
	redact.AddSecrets(&s.masker, &plan.Plan{Secrets: run.Declared}, nil, w.Environ)
	s.masker.Add(KeyVariable, w.key)
	s.open = sync.OnceValues(func() (*runner.Runner, error) {
		scope := w.store.Scope(w.Dir, filepath.Join(w.Dir, cmp.Or(run.File, "-")))
		return runner.New(context.WithoutCancel(w.abandoned), runner.Config{
			RunID: run.Run, Plan: header, Dir: w.Dir, Scope: scope, Environ: w.Environ, Env: fields.RewriteMap(run.Env, unarmour),
			Store: w.store, History: w.history, Masker: &s.masker, Grace: w.Grace, Funcs: w.Tools, Force: run.Force,
			StartServer: mcpclient.Start,
			Fresh: w.withCache(fresh.New(fresh.Config{
				DB: w.history, Store: w.store, Scope: scope, Dir: w.Dir, Environ: w.Environ, Masker: &s.masker,
				EnvInputs: header.EnvInputs, Secrets: header.Secrets, GoProgram: fresh.OwnProgram(w.Tools, false),
				Tools: fields.ToolsWithParams(header.Tools, fields.RewriteMap(run.Params, unarmour)),
			}), run.CacheWrite),
			// Temporal recorded the job's start before it handed the job over.
			Ready: func(bool) error { return nil },
		})
	})
	return s
}

// withhold keeps an output in memory until its run has ended.
func (w *worker) withhold(s *session, execution record.Hash, output string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.withheld.Store(execution, output)
	s.withheld = append(s.withheld, execution)
}

// closeSessions closes the unused sessions of runs that have ended.
func (w *worker) closeSessions(hasEnded func(sessionKey) bool) {
	w.mu.Lock()
	sessions := maps.Clone(w.sessions)
	w.mu.Unlock()
	for key, s := range sessions {
		if !hasEnded(key) || !w.forget(key) {
			continue
		}
		if r, err := s.open(); err == nil {
			r.Fresh.FinishCaching(w.abandoned)
			if err := r.Close(); err != nil {
				w.Logger.Warn("cannot close a run", "run", key.run, "error", redact.Error(&s.masker, err))
			}
		}
	}
}

func (w *worker) forget(key sessionKey) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	idle := w.sessions[key].users == 0
	if idle {
		for _, execution := range w.sessions[key].withheld {
			w.withheld.Delete(execution)
		}
		delete(w.sessions, key)
	}
	return idle
}
