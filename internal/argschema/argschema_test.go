package argschema

import (
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"example.com/dagrun/internal/must"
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

func TestValuesAreConvertedAndChecked(t *testing.T) {
	const big, next = "12345678901234567891", "12345678901234567892"
	for _, c := range []struct{ schema, given, want, problem string }{
		{schema: `{"type":"integer"}`, given: `"` + big + `"`, want: big},
		{schema: `{"type":"number"}`, given: `"1e400"`, want: "1e400"},
		{schema: `{"type":"string"}`, given: `12e45678`, want: `"12e45678"`},
		{schema: `{"type":"integer"}`, given: big + ".5", problem: `want "integer"`},
		{schema: `{"enum":[` + big + `]}`, given: `"` + big + `"`, want: big},
		{schema: `{"enum":[` + big + `]}`, given: next, problem: "enum"},
		{schema: `{"const":9007199254740993}`, given: "9007199254740992", problem: "const"},
		{schema: `{"maximum":` + big + `}`, given: big, want: big},
		{schema: `{"maximum":` + big + `}`, given: next, problem: "maximum: " + next + " is greater than " + big},
		{schema: `{"minimum":0.1}`, given: "0.1", want: "0.1"},
		{schema: `{"minimum":0.1}`, given: "0.09999999999999999999999", problem: "is less than 0.1"},
		{schema: `{"exclusiveMinimum":0}`, given: "1e-400", want: "1e-400"},
		{schema: `{"exclusiveMaximum":3}`, given: "3", problem: "is not less than 3"},
		{schema: `{"maximum":3}`, given: "1e99999999", problem: "is greater than 3"},
		{schema: `{"multipleOf":0.1}`, given: "0.3", want: "0.3"},
		{schema: `{"multipleOf":2}`, given: big, problem: "is not a multiple of 2"},
		{schema: `{"uniqueItems":true}`, given: "[" + big + "," + next + "]", want: "[" + big + "," + next + "]"},
		{schema: `{"prefixItems":[{"maximum":1},{"type":"integer"}]}`, given: `[1,"7"]`, want: "[1,7]"},

		{schema: `{"anyOf":[{"type":"integer"},{"type":"null"}]}`, given: `"5"`, want: "5"},
		{schema: `{"anyOf":[{"type":"integer"},{"type":"null"}]}`, given: `null`, want: "null"},
		{schema: `{"anyOf":[{"type":"integer"},{"type":"string"}]}`, given: `"5"`, want: `"5"`},
		{schema: `{"anyOf":[{"type":"integer","minimum":9},{"type":"null"}]}`, given: `"5"`, problem: "5 is less than 9"},
		{schema: `{"oneOf":[{"$ref":"#/$defs/node"},{"type":"null"}]}`, given: `{"next":{"n":"2"}}`, want: `{"next":{"n":2}}`},
		{schema: `{"allOf":[{"type":"object","additionalProperties":{"type":"boolean"}}]}`, given: `{"a":"true"}`, want: `{"a":true}`},

		{schema: `{"pattern":"^(?!-)[a-z-]+$"}`, given: `"a-b"`, want: `"a-b"`},
		{schema: `{"pattern":"^(?!-)[a-z-]+$"}`, given: `"-rf"`, problem: `"-rf" does not match regular expression "^(?!-)`},
		{schema: `{"pattern":"^(?!-)[a-z]+$"}`, given: `"a\n"`, problem: "does not match"},
		{schema: `{"pattern":"^(?!-)[\\w\\-\\_]+$"}`, given: `"a_b"`, want: `"a_b"`},
		{schema: `{"items":{"pattern":"^(\\p{L})\\1\\u0021$"}}`, given: `["éé!"]`, want: `["éé!"]`},
		{schema: `{"not":{"pattern":"(?<=a)b"}}`, given: `"ab"`, problem: "not"},
		{schema: `{"patternProperties":{"^(?!x)":{"type":"integer"}},"additionalProperties":false}`, given: `{"a":1}`, want: `{"a":1}`},
		{schema: `{"patternProperties":{"^(?!x)":{"type":"integer"}},"additionalProperties":false}`, given: `{"x":1}`, problem: "additional"},
		{schema: `{"pattern":"("}`, given: `""`, problem: "not a JSON Schema"},
	} {
		value, err := plan.ParseValue(c.given)
		must.Pass(t, err)
		schema := `{"properties":{"v":` + c.schema + `},
			"$defs":{"node":{"type":"object","properties":{"n":{"type":"integer"},"next":{"$ref":"#/$defs/node"}}}}}`
		args, err := Prepare(jsontext.Value(schema), plan.Args{"v": value})
		if c.problem == "" && args.String() != `{"v":`+c.want+`}` || c.problem != "" && (err == nil || !strings.Contains(err.Error(), c.problem)) {
			t.Errorf("%s for %s: got %s, %v; want %s%s", c.given, c.schema, args, err, c.want, c.problem)
		}
	}
}
