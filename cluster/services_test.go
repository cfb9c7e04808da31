package cluster_test

import (
	"testing"

	"example.com/dagrun/cluster"
	"example.com/dagrun/internal/must"
	"example.com/dagrun/plan"
)

func TestServicesAreRefused(t *testing.T) {
	for _, text := range []string{
		"tasks: [{id: db, service: true, run: date}]",
		"tasks: [{id: a, run: date, fallback: [{id: db, service: true, run: date}]}]",
	} {
		must.Fail(t, cluster.Check(must.Get(plan.Parse([]byte(text), "plan.yaml")), cluster.Options{}, ""), `task "db" is a "service"`)
	}
}
