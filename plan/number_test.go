package plan_test

import (
	"reflect"
	"testing"

	"github.com/go-json-experiment/json"

	"example.com/dagrun/internal/must"
	"example.com/dagrun/plan"
)

func TestNumbersSurviveEveryFormat(t *testing.T) {
	for text, want := range map[string]any{
		"7": int64(7), "-9223372036854775808": int64(-1 << 63), "0.1": 0.1, "1.50": 1.5, "-2.5E-7": -2.5e-7, "1e300": 1e300,
		"12345678901234567891":     plan.Number("12345678901234567891"),
		"1000000000000000000000":   plan.Number("1000000000000000000000"),
		"9007199254740993.0":       plan.Number("9007199254740993.0"),
		"0.1234567890123456789012": plan.Number("0.1234567890123456789012"),
		"1e400":                    plan.Number("1e400"),
		"-1e-400":                  plan.Number("-1e-400"),
		`"1e400"`:                  "1e400",
	} {
		args := plan.Args{"n": want, "deep": []any{map[string]any{"n": want}}}
		check := func(format string, p *plan.Plan, err error) {
			t.Helper()
			if must.Pass(t, err); !reflect.DeepEqual(p.Tasks[0].Args, args) {
				t.Errorf("%s in %s: got %#v", text, format, p.Tasks[0].Args)
			}
		}
		p, err := plan.Parse([]byte("tasks:\n- {id: a, tool: t, args: {n: "+text+", deep: [{n: "+text+"}]}}"), "plan.yaml")
		check("a plan", p, err)
		for name, asYAML := range map[string]bool{"written.yaml": true, "written.json": false} {
			data, err := plan.Marshal(p, asYAML)
			must.Pass(t, err)
			again, err := plan.Parse(data, name)
			check(name, again, err)
		}
		data, err := json.Marshal(p)
		must.Pass(t, err)
		var recorded plan.Plan
		check("a record", &recorded, json.Unmarshal(data, &recorded))
	}
}
