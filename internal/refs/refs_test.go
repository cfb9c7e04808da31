package refs_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/must"
	"example.com/dagrun/internal/refs"
	"example.com/dagrun/plan"
)

func values(ref refs.Ref) (string, error) {
	value, ok := map[string]string{"a": `{"k": [1, "two", {"n": 1.10}], "s": "{\"in\": 3}"}`, "a.b": "${{ tasks.a.output }} $1", "é/x-1": "plain"}[ref.Name]
	if !ok {
		return "", errors.New("unknown")
	}
	return value, nil
}

func TestFill(t *testing.T) {
	for text, want := range map[string]string{
		"$100 and ${x} and {{ y }}":                                  "$100 and ${x} and {{ y }}",
		"${{tasks.a.output.k.1}}-${{ tasks.a.output.k[2].n }}":       "two-1.10",
		`${{ tasks['a.b'].output }}|${{ tasks["é/x-1"].output }}`:    "${{ tasks.a.output }} $1|plain",
		"${{ tasks.é/x-1.output }} ${{ tasks.a.output.s.in }}":       "plain 3",
		"${{ tasks.a.output.k }} ${{ params.a.k.0 }} ${{ '${{' }} x": `[1, "two", {"n": 1.10}] 1 ${{ x`,
	} {
		got, err := refs.Fill(text, values)
		must.Equal(t, err, nil)
		must.Equal(t, got, want)
	}
	for text, want := range map[string]string{
		"${{ tasks.a.output.z }}":       `no field "z", only [k, s]`,
		"${{ tasks.a.output.k.3 }}":     "a list of 3",
		"${{ tasks.é/x-1.output.k }}":   "not a JSON object",
		"${{ tasks.a.b.output }}":       "tasks['a.b']",
		"${{ tasks.b[linux].output }}":  "tasks['ID']",
		"${{ tasks.a.output":            "write it as",
		"${{ secrets.KEY }}":            "${{ env.KEY }}",
		"${{ github.sha }}":             "starts with tasks",
		"${{ tasks.missing.output }} x": "${{ tasks.missing.output }}: unknown",
	} {
		_, err := refs.Fill(text, values)
		must.Contain(t, err, want)
	}
}

func TestAToolsArgumentsAndParametersAreNeverScanned(t *testing.T) {
	tool := plan.Tool{Run: plan.Command{Argv: []string{"x", "${{ args.text }}", "${{ args.n }}/${{ params.P }}", "${{ args.list }}"}}}
	filled, err := fields.FillTool(fields.ToolsWithParams(map[string]plan.Tool{"t": tool}, map[string]string{"P": `'"${{ args.n }}`})["t"], plan.Args{"text": "${{ args.n }}", "n": int64(3), "list": []any{"a"}})
	must.Equal(t, err, nil)
	must.Equal(t, strings.Join(filled.Run.Argv, " "), `x ${{ args.n }} 3/'"${{ args.n }} ["a"]`)
	_, err = fields.FillTool(tool, nil)
	must.Contain(t, err, `the argument "text" was not given`)
}

// References lie in order within the text, and a sound one means the same when written out again.
func FuzzRefs(f *testing.F) {
	f.Add(`a ${{ tasks['x.y'].output.k[0] }} ${{ "\"" }} ${{ ${{params.P}}`)
	f.Fuzz(func(t *testing.T, text string) {
		end := 0
		for _, ref := range refs.In(text) {
			if ref.Start < end || ref.End <= ref.Start || ref.End > len(text) {
				t.Fatalf("%+v is out of place", ref)
			}
			if end = ref.End; ref.Problem != "" {
				continue
			}
			again := refs.In(ref.String())
			if len(again) != 1 || again[0].Root != ref.Root || again[0].Name != ref.Name || !slices.Equal(again[0].Path, ref.Path) {
				t.Fatalf("%+v became %+v", ref, again)
			}
		}
		_, _ = refs.Fill(text, values)
	})
}
