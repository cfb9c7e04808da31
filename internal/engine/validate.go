package engine

import (
	"slices"

	"example.com/dagrun/internal/environ"
	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/flatten"
	"example.com/dagrun/internal/maputil"
	"example.com/dagrun/internal/redact"
	"example.com/dagrun/internal/secret"
	"example.com/dagrun/internal/toolbox"
	"example.com/dagrun/plan"
	"example.com/dagrun/validate"
)

// Validate is dagrun.Validate.
func Validate(p *plan.Plan, opts Options) *validate.Report {
	report := opts.check(p)
	if len(report.Diagnostics)+len(report.Unusual) > 0 {
		opts.learnSecrets(new(secret.Masker), p, report)
	}
	return report
}

// Masked returns a valid plan, flat and with its secrets masked, for showing.
func Masked(p *plan.Plan) (*plan.Plan, error) {
	s := &session{}
	report := s.check(p)
	s.learnSecrets(&s.masker, p, report)
	if s.masker.Empty() {
		return report.Plan, report.Err()
	}
	return fields.RewritePlan(report.Plan, s.masker.Mask), report.Err()
}

// validate checks a plan, and teaches the session its secrets.
func (s *session) validate(p *plan.Plan) *validate.Report {
	report := s.check(p)
	if report.Inherits && s.dotenv == nil && report.Err() == nil {
		report.Diagnostics = append(report.Diagnostics, s.loadForNewRun(report.Plan)...)
	}
	s.learnSecrets(&s.masker, p, report)
	return report
}

func (o *Options) check(p *plan.Plan) *validate.Report {
	p = withToolbox(p, o.Toolbox)
	return validate.Plan(p, validate.Options{Tools: toolbox.Describe(p, o.Tools)})
}

// learnSecrets sets up a masker for a plan, and masks the lines that its diagnostics quote.
func (o *Options) learnSecrets(m *secret.Masker, p *plan.Plan, report *validate.Report) {
	redact.AddSecrets(m, report.Plan, o.Params, environ.OrInherited(o.Environ))
	if !p.Flat && !m.Empty() { // a plan that a run has recorded must still open
		refuseSecretIDs(m, report)
	}
	redact.Diagnostics(m, report.Diagnostics)
}

// refuseSecretIDs reports the first fixed matrix that would put a secret in a task's id. A short word, such as "postgres", is no secret there.
func refuseSecretIDs(m *secret.Masker, report *validate.Report) {
	const longestWord = 8
	for _, i := range report.Unusual {
		t := &report.Plan.Tasks[i]
		for _, value := range t.From().Matrix {
			if len(value) > longestWord && m.Contains(value) && m.Contains(t.ID) {
				report.Diagnostics.Add(plan.Error, "invalid_task", t.At("matrix"), "%v", flatten.ErrSecretInMatrix).Task = m.Mask(t.ID)
				return
			}
		}
	}
}

// withToolbox returns p with the tools of another plan, and what those need. p's own win.
func withToolbox(p, box *plan.Plan) *plan.Plan {
	if box == nil {
		return p
	}
	out := *p
	out.Tools, out.MCP = maputil.Overlay(box.Tools, p.Tools), maputil.Overlay(box.MCP, p.MCP)
	out.Env, out.Params = maputil.Overlay(box.Env, p.Env), maputil.Overlay(box.Params, p.Params)
	out.Builtins, out.Hosts = slices.Concat(p.Builtins, box.Builtins), slices.Concat(p.Hosts, box.Hosts)
	out.Secrets = slices.Concat(p.Secrets, box.Secrets)
	files := box.Dotenv
	if absolute(box.Dir) != absolute(p.Dir) {
		files = fields.Anchor(files, absolute(box.Dir))
	}
	out.Dotenv = fields.Union(p.Dotenv, files)
	return &out
}
