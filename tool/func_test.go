package tool_test

import (
	"context"
	"reflect"
	"strings"
	"testing"

	"example.com/dagrun/internal/must"
	"example.com/dagrun/plan"
	"example.com/dagrun/tool"
)

func TestNumbersReachAStructExactly(t *testing.T) {
	type args struct {
		ID     uint64
		Amount plan.Number
		Rest   map[string]any
	}
	var got args
	f := tool.New("keep", "", func(_ context.Context, a args) (string, error) { got = a; return "", nil })
	const big = plan.Number("12345678901234567891")
	_, err := f.Call(t.Context(), plan.Args{
		"ID": big, "Amount": plan.Number("1e400"), "Rest": map[string]any{"list": []any{int64(5), 0.5, int64(1<<53 + 1), big, "x"}},
	})
	must.Pass(t, err)
	want := args{12345678901234567891, "1e400", map[string]any{"list": []any{5.0, 0.5, int64(1<<53 + 1), big, "x"}}}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v", got)
	}
	if _, spec, _ := f.Describe(); !strings.Contains(string(spec.Parameters), `"Amount":{"type":"number"}`) {
		t.Errorf("the schema is %s", spec.Parameters)
	}
	_, err = f.Call(t.Context(), plan.Args{"ID": big + "0"})
	must.Fail(t, err, "do not fit")
}
