package argschema

import (
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"example.com/dagrun/plan"
)

func TestArgsAreReadiedForACall(t *testing.T) {
	schema := jsontext.Value(`{"type": "object", "required": ["n", "mode"], "properties": {"n": {"type": "integer"}, "text": {"type": "string"},
		"mode": {"type": "string", "default": "fast"}, "list": {"type": "array", "items": {"type": "boolean"}}, "unset": {"type": "string"}}}`)
	args, err := Prepare(schema, plan.Args{"n": "3", "text": "4", "list": []any{"true"}, "unset": nil})
	if got := args.String(); err != nil || got != `{"list":[true],"mode":"fast","n":3,"text":"4"}` {
		t.Errorf("got %s, %v", got, err)
	}
	if _, err := Prepare(schema, plan.Args{"n": "three"}); err == nil || !strings.Contains(err.Error(), `"n" does not fit`) {
		t.Errorf("got %v", err)
	}
}
