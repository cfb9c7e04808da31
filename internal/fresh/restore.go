package fresh

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/dagrun/internal/cache"
	"example.com/dagrun/internal/record"
	"example.com/dagrun/scheduler"
)

// Hit is a stored result that can stand in for running a task.
type Hit struct {
	*cache.Result
	job       *scheduler.Job
	key       cache.Key
	inputs    state
	unpacking *unpacking
}

// territoryOf returns the territory of a task that may be cached, or why it cannot be with these inputs. last is its record, if any.
func (c *Checker) territoryOf(job *scheduler.Job, g globs, inputs, last *state) (*territory, error) {
	if job.Cache.Barred != "" && !c.Transfers {
		return nil, errors.New(job.Cache.Barred)
	}
	if inputs.flaw != "" {
		return nil, errors.New(inputs.flaw)
	}
	if where := secretInput(inputs); where != "" {
		return nil, errors.New(where + " holds a secret")
	}
	if name := c.taint.among(inputs); name != "" && len(g.generates) > 0 {
		return nil, errors.New("it is made from " + name + ", which may hold a secret")
	}
	if job.Secrets != nil {
		return nil, errors.New("it reads a secret")
	}
	t := c.newTerritory(job.Task, g, inputs, last)
	for _, rival := range job.Cache.Rivals {
		t.rivals[rival.ID], _ = c.tree.parseGenerates(rival) // a task with a bad glob never runs
	}
	return t, nil
}

// namesIn returns the names in the result that a record stands for.
func (c *Checker) namesIn(last *state) map[string]bool {
	names := map[string]bool{}
	if result := c.resultOf(last); result != nil {
		for _, f := range result.Files {
			names[f.Name] = true
		}
	}
	return names
}

func (c *Checker) resultOf(s *state) *cache.Result {
	if key, noted := s.key(); noted {
		return c.localResult(key)
	}
	return nil
}

func (c *Checker) localResult(key cache.Key) *cache.Result {
	result := c.Cache.Local(key)
	if result != nil && result.Bound != nil {
		return c.Cache.Local(c.boundKey(key, result.Bound))
	}
	return result
}

// Lookup finds the result for a task that is not up to date, and changes nothing in the checkout.
// With none, why is empty for a plain miss, and otherwise says what stands in the way. job.Cache must be set.
func (c *Checker) Lookup(ctx context.Context, job *scheduler.Job, stale Verdict) (hit *Hit, why string) {
	g, err := c.globsOf(job.Task)
	if err != nil || job.Unfilled {
		return nil, ""
	}
	text, _ := c.records.get(job.Task.ID)
	last, _ := decodeStored(text)
	if stale.inputs == nil {
		stale.inputs = new(c.observe(job, g, &last.state))
	}
	hit = &Hit{job: job, inputs: *stale.inputs}
	t, err := c.territoryOf(job, g, &hit.inputs, &last.state)
	if err != nil {
		return nil, notCached(err)
	}
	if job.Cache.Barred != "" {
		return nil, ""
	}
	hit.key = c.cacheKey(job, g, &hit.inputs)
	hit.Result = c.Cache.Get(ctx, hit.key)
	if stub := hit.Result; stub != nil && stub.Bound != nil {
		if hit.Result = c.Cache.Get(ctx, c.boundKey(hit.key, stub.Bound)); hit.Result == nil {
			return nil, "not restored, since in the stored result " + stub.Bound.By + " holds the path of another checkout or home folder"
		} else if stub.Shared {
			c.Cache.Put(stub, nil)
		}
	}
	if hit.Result == nil || hit.Rejected || hit.Output == nil && job.Keep {
		return nil, ""
	}
	if hit.unpacking, err = t.prepare(hit.Result, last.outputs); err != nil {
		return nil, notRestored(err)
	}
	return hit, ""
}

// JoinReasons puts on one line those of the reasons that are not empty.
func JoinReasons(reasons ...string) string {
	return strings.Join(slices.DeleteFunc(reasons, func(reason string) bool { return reason == "" }), "; ")
}

// Notices are what a person should know of its Restore.
func (h *Hit) Notices() []string { return h.unpacking.notices() }

// Origin says which cache has the result.
func (h *Hit) Origin() scheduler.CacheOrigin {
	if h.Shared {
		return scheduler.SharedCache
	}
	return scheduler.LocalCache
}

var errContended = errors.New("another run is doing it in this checkout too")

// occupy shows the other runs of this checkout that a task's files are being written.
func (c *Checker) occupy(job *scheduler.Job) (leave func(), alone bool) {
	if len(job.Task.Generates) == 0 {
		return func() {}, true
	}
	return c.Store.Occupy(c.Scope + " " + job.Task.ID)
}

func notCached(err error) string { return fmt.Sprint("not cached, since ", err) }

func notRestored(err error) string { return fmt.Sprint("not restored, since ", err) }

// Restore puts a result in place, and returns its record, which is not saved before Accept. With none, why is as from Lookup.
func (c *Checker) Restore(ctx context.Context, hit *Hit) (_ *record.Success, why string) {
	content := c.Cache.Open(ctx, hit.Result)
	if content == nil {
		return nil, ""
	}
	defer content.Close()
	leave, alone := c.occupy(hit.job)
	defer leave()
	if !alone {
		return nil, notRestored(errContended)
	}
	c.Disturb()
	job, g, began := hit.job, hit.unpacking.globs, time.Now()
	if err := c.records.begin(job.Task.ID, begun(job.Execution), false); err != nil {
		return nil, notRestored(err)
	}
	if err := hit.unpacking.unpack(content); err != nil {
		return nil, notRestored(err)
	}
	hit.inputs.outputs = hit.unpacking.outputs
	if len(hit.inputs.outputs) > 0 { // a restored script may name inputs that were not known before it was there
		parts, err := c.partsOf(job)
		if hit.inputs.parts = slices.Concat(parts, hit.inputs.links()); err != nil || c.cacheKey(job, g, &hit.inputs) != hit.key {
			return nil, ""
		}
	}
	hit.inputs = hit.inputs.withKey(hit.key)
	c.rewrites.ran(job.Task, g, began)
	return hit.record(c), ""
}

func (h *Hit) record(c *Checker) *record.Success {
	s := &h.inputs
	return &record.Success{
		Execution: h.job.Execution, Fingerprint: s.fingerprint(), Files: hashFiles(s.outputs), Output: h.Printed, Judged: h.Judged,
		Portable: c.portableHash(h.job, h.unpacking.globs, s, h.Printed),
	}
}

// Text returns the task's output, or nil if it was not kept.
func (h *Hit) Text() *string {
	if h.Output == nil {
		return nil
	}
	return new(string(*h.Output))
}

// Accept saves the record of a restored task, once its check has passed.
func (c *Checker) Accept(ctx context.Context, hit *Hit, success *record.Success) {
	t := hit.job.Task
	success.Detail = string(hit.inputs.encode(nil))
	c.relyOn(t.ID, hit.unpacking.globs, &hit.inputs)
	if neverFresh(hit.job) == "" {
		c.save(t.ID, stored{Success: *success, state: hit.inputs}, hit.Text())
	}
	c.offerOnce(ctx, t, success, hit.Result)
}
