package main

import (
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"example.com/dagrun/internal/modeltest"
	"example.com/dagrun/plan"
)

func TestF1(t *testing.T) {
	for _, test := range []struct {
		got, want string
		f1        float64
	}{
		{"", "", 1}, {"a", "", 0}, {"", "a", 0}, {"b a", "a b", 1}, {"a c", "a b", 0.5}, {"a a a", "a", 0.5}, {"a", "a a", 2.0 / 3},
	} {
		if got := f1(strings.Fields(test.got), strings.Fields(test.want)); math.Abs(got-test.f1) > 1e-9 {
			t.Errorf("f1(%q, %q) = %v, want %v", test.got, test.want, got, test.f1)
		}
	}
}

func TestAnEdgeCountsOnceHoweverItIsWritten(t *testing.T) {
	g := graphOf([]plan.Task{
		{ID: "a", Tool: "find"},
		{ID: "b", Tool: "buy", Dependencies: []string{"a"}, Args: plan.Args{"x": "${{ tasks.a.output.x }}"}},
		{ID: "c", Tool: "tell", Args: plan.Args{"x": "${{ tasks.b.output }}"}},
	})
	if !slices.Equal(g.edges, []string{"find -> buy", "buy -> tell"}) {
		t.Errorf("the edges are %q", g.edges)
	}
}

// madeUpData writes six goals in NESTFUL's format; the fifth of the first set is one that is left out.
func madeUpData(t *testing.T) string {
	t.Helper()
	const sample = `{"input":"Buy a hat","output":[{"name":"find","label":"var1","arguments":{"what":"hat"}},
		{"name":"buy","label":"var2","arguments":{"sku":"$var1.sku$"}},{"name":"var_result","arguments":{"r":"$var2$"}}]}`
	specs := `{"name":"find","query_parameters":{"other":{"type":"string"}}},
		{"name":"find","parameters":{"what":{"type":"string","required":true}},"output_parameters":{"sku":{}}},
		{"name":"buy","arguments":{"sku":{"required":true,"allowed_values":[]}}}`
	for i := range 9 {
		specs += fmt.Sprintf(`,{"name":"other%d"}`, i)
	}
	list := func(items string) *fstest.MapFile { return &fstest.MapFile{Data: []byte("[" + items + "]")} }
	dir := t.TempDir()
	if err := os.CopyFS(dir, fstest.MapFS{
		"non-executable-glaive-data.json": list(strings.Repeat(sample+",", 4) + sample), "non-executable-glaive-spec.json": list(specs),
		"non-executable-sgd-data.json": list(sample + "," + sample), "non-executable-sgd-spec.json": list(specs),
	}); err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestSplitIsFixed(t *testing.T) {
	tune, heldOut, err := loadGoals(madeUpData(t))
	if err != nil {
		t.Fatal(err)
	}
	var names []string
	for _, g := range slices.Concat(tune, heldOut) {
		names = append(names, g.name)
		if len(g.tools) != 2+distractors || !slices.Equal(g.want.edges, []string{"find -> buy"}) {
			t.Errorf("%s has %d tools and the edges %q", g.name, len(g.tools), g.want.edges)
		}
	}
	if got := strings.Join(names, " "); got != "glaive-3 glaive-1 glaive-2 sgd-0 glaive-0 sgd-1" || len(tune) != 3 {
		t.Errorf("the order is %s, with %d to tune on", got, len(tune))
	}
}

func TestPlanCommandCountsAnInvalidPlanAsAMiss(t *testing.T) {
	const find = `{"id":"a","tool":"find","args":{"what":"hat"}}`
	right := modeltest.Text(`{"tasks":[` + find + `,{"id":"b","tool":"buy","args":{"sku":"${{ tasks.a.output.sku }}"}}]}`)
	invented := modeltest.Text(`{"tasks":[` + find + `,{"id":"b","tool":"steal"}]}`)
	server := modeltest.Sequence(t, invented, right, invented, modeltest.Text(`{"tasks":[`+find+`]}`), right)
	t.Setenv("OPENAI_BASE_URL", server.URL)
	t.Setenv("OPENAI_API_KEY", "")
	var report strings.Builder
	if err := planCommand(t.Context(), []string{"-n", "2", madeUpData(t)}, &report); err != nil {
		t.Fatal(err)
	}
	for _, row := range []string{"| dagrun | 2 | 2 | 1 | 0.83 | 0.50 | 1.5 | 180 |", "| baseline | 2 | 1 | 1 | 0.50 | 0.50 | 1.0 | 120 |"} {
		if !strings.Contains(report.String(), row) {
			t.Errorf("%s is missing from\n%s", row, report.String())
		}
	}
	if baseline := server.Requests()[2]; baseline.Schema != nil {
		t.Error("the baseline sent a schema")
	}
}
