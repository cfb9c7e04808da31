package fresh

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"example.com/dagrun/internal/cache"
	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/record"
	"example.com/dagrun/plan"
)

// Outcome is what the runner knows of a result, beyond its files.
type Outcome struct {
	// Output is nil if it was not kept. Needed says that something reads it.
	Output *string
	Needed bool
	Log    []cache.Chunk
	Took   plan.Duration
}

// Clear readies a task that may be cached for its action: it deletes what earlier builds have left in its "generates".
// It returns false if the result will not be stored. Release must follow.
func (p *Pending) Clear() bool {
	c := p.checker
	if p.job.Cache == nil || c.Cache == nil {
		return false
	}
	var alone bool
	p.release, alone = c.occupy(p.job)
	if !alone {
		p.unstorable = errContended
		return false
	}
	t, err := c.territoryOf(p.job, p.globs, &p.before, &p.last)
	if err != nil {
		return false // the probe has said why
	}
	if p.found, p.unstorable = t.survey(); p.unstorable != nil {
		return false
	}
	p.occupied = t
	p.left, p.unstorable = t.empty(p.found)
	p.Notices = t.notices()
	if p.unstorable == nil {
		p.territory = t
	}
	return p.unstorable == nil
}

// Release ends what Clear began.
func (p *Pending) Release() {
	if p.occupied != nil && !p.packed {
		p.noteWritten()
	}
	if p.release != nil {
		p.release()
	}
}

// noteKey adds to a success the key that it is to be stored under, unless another run has begun the task meanwhile.
func (p *Pending) noteKey(after *state) {
	c := p.checker
	if p.territory == nil {
		return
	}
	if mark, begunHere := c.records.get(p.job.Task.ID); begunHere && mark != begun(p.job.Execution) && len(p.globs.generates) > 0 {
		p.unstorable = errContended
		return
	}
	*after = after.withKey(c.cacheKey(p.job, p.globs, after))
	p.after = *after
}

// Store puts the result of a success that has been committed in the cache, and returns why it could not, or "".
// While a verdict on it is due, it is only held.
func (p *Pending) Store(success *record.Success, outcome Outcome) (why string) {
	if p.unstorable == nil && p.territory != nil && p.after.flaw == "" {
		p.unstorable = p.store(success, outcome)
	}
	if p.unstorable == nil {
		return ""
	}
	return notCached(p.unstorable)
}

func (p *Pending) store(success *record.Success, outcome Outcome) error {
	c := p.checker
	draft := c.Cache.Draft()
	if draft == nil {
		return nil
	}
	key, _ := p.after.key()
	result := &cache.Result{Key: key, Printed: success.Output, Log: outcome.Log, Took: outcome.Took}
	packing := p.territory.newPacking(result, draft)
	err := packing.pack(p.after.outputs, p.left)
	if output := outcome.Output; err == nil && output != nil {
		text := []byte(*output)
		// Many tools print the folder that they run in. That ties a result to its checkout only if the output counts.
		if outcome.Needed || !packing.holdsProject(text) && !holdsPath(text, c.home) {
			result.Output, err = &text, packing.search("its output", text)
		} else if c.Masker.Contains(*output) {
			err = errors.New("its output holds a secret")
		}
	}
	if err != nil {
		draft.Discard()
		return err
	}
	p.packed = true
	c.Flush() // only its record says that these files are the task's, which after a crash would keep them from being replaced
	held := &heldResult{
		task: p.job.Task, success: success, result: result, draft: draft, bound: packing.bound,
		unjudged: p.job.Deferred, provisional: p.job.Cache.Provisional,
	}
	if held.unjudged || held.provisional {
		c.held.put(held)
	} else {
		c.publish(held)
	}
	return nil
}

// heldResult is a result that is ready to be stored. unjudged says that a verdict on the task is due, and provisional one on a parent.
type heldResult struct {
	task                  *plan.Task
	success               *record.Success
	result                *cache.Result
	draft                 *cache.Draft
	bound                 *cache.Binding
	unjudged, provisional bool
}

type heldResults struct {
	mu     sync.Mutex
	byTask map[string]*heldResult
}

func (h *heldResults) put(held *heldResult) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.byTask == nil {
		h.byTask = map[string]*heldResult{}
	}
	if earlier := h.byTask[held.task.ID]; earlier != nil {
		earlier.draft.Discard()
	}
	h.byTask[held.task.ID] = held
}

// take removes and returns the results that match.
func (h *heldResults) take(matches func(*heldResult) bool) (taken []*heldResult) {
	h.mu.Lock()
	defer h.mu.Unlock()
	maps.DeleteFunc(h.byTask, func(_ string, held *heldResult) bool {
		if matches(held) {
			taken = append(taken, held)
		}
		return slices.Contains(taken, held)
	})
	return taken
}

func (c *Checker) publish(held *heldResult) {
	result := held.result
	var stub *cache.Result
	if held.bound != nil {
		stub = &cache.Result{Key: result.Key, Bound: held.bound}
		result.Key = c.boundKey(result.Key, held.bound)
	}
	c.Cache.Put(result, held.draft)
	c.Cache.Share(result)
	if stub != nil {
		c.Cache.Put(stub, nil)
		c.Cache.Share(stub)
	}
	c.offer(held.task, held.success, result)
}

// judged stores a result that a model has found to be what was expected.
func (c *Checker) judged(success *record.Success) {
	for _, held := range c.held.take(func(held *heldResult) bool { return held.success.Execution == success.Execution }) {
		held.unjudged, held.result.Judged = false, success.Judged
		if held.provisional {
			c.held.put(held)
		} else {
			c.publish(held)
		}
	}
}

// reject keeps the results of tasks, and of their parts, from being restored again: what they did has been found wanting.
func (c *Checker) reject(ids []string) {
	if c.Cache == nil {
		return
	}
	named, unstored := fields.IDSet{}, map[string]bool{}
	for _, id := range ids {
		named[id] = true
	}
	for _, held := range c.held.take(func(held *heldResult) bool { return named.Covers(held.task.ID) }) {
		held.draft.Discard()
		unstored[held.task.ID] = true
	}
	c.Flush()
	for id, text := range c.DB.Fingerprints(c.Scope) {
		if !named.Covers(id) || unstored[id] {
			continue
		}
		last, _ := decodeStored(text)
		if key, noted := last.key(); noted { // the shared cache may have what the local one has evicted
			c.markRejected(cmp.Or(c.localResult(key), &cache.Result{Key: key}))
		}
	}
}

// Reject is for an action that has failed. If the cache has a success on the same inputs, that cannot be relied on.
func (p *Pending) Reject() {
	if c := p.checker; p.territory != nil {
		c.markRejected(c.localResult(c.cacheKey(p.job, p.globs, &p.before)))
	}
}

func (c *Checker) markRejected(result *cache.Result) {
	if result != nil && !result.Rejected {
		c.Cache.Put(&cache.Result{Key: result.Key, Files: result.Files, Rejected: true}, nil)
	}
}

// FinishCaching is for the end of a run. It stores the results that no verdict has gone against, and waits for the uploads.
func (c *Checker) FinishCaching(ctx context.Context) {
	if c.Cache == nil {
		return
	}
	for _, held := range c.held.take(func(*heldResult) bool { return true }) {
		if held.unjudged {
			held.draft.Discard()
		} else {
			c.publish(held)
		}
	}
	c.Cache.Drain(ctx)
}
