package cluster_test

import (
	"strings"
	"testing"

	"example.com/dagrun/cluster"
	"example.com/dagrun/internal/must"
	"example.com/dagrun/plan"
)

func TestDotenvAndVariableReferencesAreRefused(t *testing.T) {
	for _, text := range []string{
		"dotenv: .env\ntasks: [{id: a, run: date}]",
		"tasks: [{id: a, run: date, fallback: [{id: b, run: date, dotenv: .env}]}]",
		"env: {A: '${{ env.HOME }}'}\ntasks: [{id: a, run: date}]",
		"tasks: [{id: a, run: [echo, '${{ env.HOME }}']}]",
		"tools: {t: {run: date, dir: '${{ env.HOME }}'}}\ntasks: [{id: a, tool: t}]",
	} {
		err := cluster.Check(must.Get(plan.Parse([]byte(text), "plan.yaml")), cluster.Options{}, "")
		if err == nil || !strings.Contains(err.Error(), "a cluster") {
			t.Errorf("%q gives %v", text, err)
		}
	}
}
