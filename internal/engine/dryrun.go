package engine

import (
	"cmp"

	"example.com/dagrun/internal/fresh"
	"example.com/dagrun/internal/invocation"
	"example.com/dagrun/internal/resume"
	"example.com/dagrun/internal/runner"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// Forecast is what a dry run says of one task. They come in the order that tasks would start.
type Forecast struct {
	Task string
	// Action is what it would do, with the values that are known filled in.
	Action string
	// Runs is false for a task that is up to date, or is sure to be restored. Restores says that its result is in the cache.
	Runs, Restores bool
	Reason         string
	// Scripts are all that would run for it, in full.
	Scripts []Script
	// Values are those that an undo would act on, by the names of their variables.
	Values map[string]string
}

// Script is one script of a Forecast. Field is "when", "run", "check", "cleanup", "undo", "tool NAME" or "fallback ID".
type Script struct {
	Field string `json:"field"`
	Text  string `json:"text"`
}

// dryRun drives the real core, and answers each job without doing it. No script runs, not even a "when".
type dryRun struct {
	*session
	prior    map[string]scheduler.Prior
	forecast []Forecast
	// rows finds a task in forecast.
	rows map[string]int
	// why holds the reason that each task will run, once that is known.
	why map[string]string

	// These are for a resume. checked holds the tasks whose records were looked at, and choices those that only a person may repeat.
	resume.Findings
	checked map[string]bool
	choices []scheduler.Stale
	kept    []scheduler.Event
	// onceByChoice has the Once of each of the choices.
	onceByChoice map[string]bool
}

func (s *session) newDryRun(prior map[string]scheduler.Prior) *dryRun {
	return &dryRun{
		session: s, prior: prior, rows: map[string]int{}, why: map[string]string{}, checked: make(map[string]bool, len(prior)),
		Findings: resume.Findings{Invalid: map[string]string{}, Runs: map[string]bool{}}, onceByChoice: map[string]bool{},
	}
}

func (d *dryRun) event(e scheduler.Event) {
	switch {
	case e.Type == scheduler.TaskInvalid && e.Reason != "":
		d.Invalid[e.Task], d.why[e.Task] = e.Reason, e.Reason
	case e.Type == scheduler.Notice:
		d.kept = append(d.kept, e)
	}
}

func (d *dryRun) run(core *scheduler.Core, p *plan.Plan) (*Result, error) {
	defer d.fresh.Guess()()
	scheduler.Simulate(core, d.work)
	result, err := core.Result()
	for i := 0; d.DryRun && i < len(p.Tasks); i++ {
		if t := &p.Tasks[i]; t.Service && t.HasAction() && result.Task(t.ID).Status == plan.Skipped && d.prior[t.ID].Status == "" {
			d.note(t, false, "no task that would run needs this service")
		}
	}
	return &Result{Result: result, Plan: p, Forecast: d.forecast}, err
}

func (d *dryRun) work(job *scheduler.Job, out *scheduler.Outcome) {
	if job.Task != nil && job.Task.Dotenv != nil {
		job, _ = d.dotenv.Apply(job) // an earlier task may yet write the file
	}
	t := job.Task
	switch job.Kind {
	case scheduler.JobRecheck:
		out.Reason, d.checked[t.ID] = d.fresh.Recheck(job), true
	case scheduler.JobProbe:
		d.probe(job, out)
	case scheduler.JobAsk:
		out.Yes, d.choices = true, append(d.choices, job.Question.Stale...)
		for _, stale := range job.Question.Stale {
			d.onceByChoice[stale.Task] = stale.Once
		}
	case scheduler.JobAttempt:
		switch {
		case job.TakesBack != nil:
			d.noteUndo(t, job.TakesBack)
		case t.HasAction():
			d.note(t, true, append([]string{cmp.Or(d.why[t.ID], d.prior[t.ID].Reason, fresh.WhyUntracked(t)), d.choiceFor(t)}, conditionsOf(t)...)...)
			d.noteAction(t)
			d.assume(job, out)
		default:
			d.noteCheck(t)
		}
	case scheduler.JobRevive:
		d.note(t, true, "a cleanup or an undo needs this service")
		d.noteAction(t)
	case scheduler.JobCleanup:
		d.noteScript(t, "cleanup", job.TakesBack.Task.Cleanup)
	case scheduler.JobJudge:
		out.Verdict = &scheduler.Verdict{Met: true, Confidence: 1}
	}
}

// assume takes a task that would run to give the result that it gave earlier in this run.
func (d *dryRun) assume(job *scheduler.Job, out *scheduler.Outcome) {
	prior := d.prior[job.Task.ID]
	d.Runs[job.Task.ID], out.Record = true, d.fresh.Assume(job, prior.Record)
	out.Output, out.Withheld = prior.Output, prior.Withheld
	if prior.Status != plan.Completed {
		out.Withheld = scheduler.WithheldNone
	}
}

func (d *dryRun) probe(job *scheduler.Job, out *scheduler.Outcome) {
	t := job.Task
	if t.When != "" && d.prior[t.ID].Status == plan.Skipped { // until it is asked, its last answer is the best guess
		out.Skip, d.Runs[t.ID] = true, true
		d.note(t, true, append([]string{d.why[t.ID]}, conditionsOf(t)...)...)
		return
	}
	if !t.HasAction() {
		d.note(t, true, conditionsOf(t)...)
	}
	if t.Service && t.Stateless && t.HasAction() {
		out.Record, _, out.Err = d.fresh.Service(job)
		return
	}
	if !runner.Tracked(t) {
		return
	}
	verdict, err := d.fresh.Check(job)
	switch {
	case d.Force:
		d.why[t.ID] = runner.ForcedReason()
	case runner.Reruns(t, d.Rerun):
	case err != nil:
		d.why[t.ID] = err.Error()
	case !verdict.Fresh:
		d.why[t.ID] = cmp.Or(d.why[t.ID], verdict.Reason)
		d.restore(job, out)
	default:
		// With a reason, it is up to date only if the guesses before it come true.
		d.note(t, verdict.Reason != "", cmp.Or(verdict.Reason, "up to date"))
		if verdict.Reason != "" {
			d.noteAction(t)
		} else {
			d.noteCheck(t)
		}
		d.Runs[t.ID], verdict.Record.Assumed = verdict.Reason != "", verdict.Reason != ""
		if verdict.Record.Assumed {
			d.fresh.Assume(job, nil)
		}
		out.Cached, out.Output, out.Record = true, verdict.Output, verdict.Record
		if !verdict.HasOutput {
			out.Withheld = scheduler.WithheldNone
		}
	}
}

func (d *dryRun) note(t *plan.Task, runs bool, reasons ...string) {
	if d.DryRun {
		reason := fresh.JoinReasons(reasons...)
		d.rows[t.ID] = len(d.forecast)
		d.forecast = append(d.forecast, Forecast{
			Task: t.ID, Action: d.masker.Mask(cmp.Or(invocation.DescribeAction(t), t.Description)),
			Runs: runs, Reason: d.masker.Mask(reason),
		})
		d.noteScript(t, "when", t.When)
	}
}

func conditionsOf(t *plan.Task) (conditions []string) {
	if t.Matrix != nil {
		conditions = append(conditions, "once for each combination of its matrix")
	}
	if t.When != "" {
		conditions = append(conditions, "only when: "+invocation.DescribeScript(t.When))
	}
	if t.Confirm != "" {
		conditions = append(conditions, "asks first: "+t.Confirm)
	}
	return conditions
}
