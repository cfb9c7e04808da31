package cluster

import (
	"example.com/dagrun/plan"
	"example.com/dagrun/validate"
)

// refuseServices refuses a plan with a service, whose dependents could run on another machine than it does.
func refuseServices(report *validate.Report) error {
	if report.Err() != nil {
		return nil
	}
	var problems plan.Diagnostics
	for _, i := range report.Unusual {
		report.Plan.Tasks[i].Walk(func(t *plan.Task) {
			if t.Service {
				problems.Add(plan.Error, "cluster_service", t.At("service").Key(),
					`task %q is a "service", which a cluster cannot keep beside its dependents; run the plan with "dagrun exec", or start the server outside it`, t.ID)
			}
		})
	}
	return problems.Sorted().Err()
}
