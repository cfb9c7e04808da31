package plan_test

import (
	"fmt"
	"strings"
	"testing"

	"example.com/dagrun/internal/fields"
	"example.com/dagrun/plan"
)

// The decoder cannot import the table of fields, so it has its own list of scripts, in lineEnd.
func TestEveryScriptFieldDropsCarriageReturns(t *testing.T) {
	var keys []string
	fields.Where(func(f *fields.Field) bool {
		if f.Text == fields.Script || f.Key == "run" {
			keys = append(keys, f.Key)
		}
		return false
	})
	if len(keys) < 2 {
		t.Fatalf("the table has only the scripts %q", keys)
	}
	for _, key := range keys {
		p, err := plan.Parse(fmt.Appendf(nil, `{"tasks": [{"id": "t", %q: "a\r\nb"}]}`, key), "plan.json")
		if err != nil {
			t.Fatal(err)
		}
		var texts []string
		fields.EachText(&p.Tasks[0], func(_ fields.Piece, text string) { texts = append(texts, text) })
		if got := strings.Join(texts, ""); got != "a\nb" {
			t.Errorf("%s was read as %q: add it to lineEnd", key, got)
		}
	}
}
