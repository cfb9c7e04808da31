package decompose

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"example.com/dagrun/internal/modeltest"
	"example.com/dagrun/llm"
	"example.com/dagrun/plan"
)

// wantStrict checks OpenAI's rules on a schema as it is sent.
func wantStrict(t *testing.T, value any) {
	t.Helper()
	node, _ := value.(map[string]any)
	for keyword, inner := range node {
		switch keyword {
		case "properties", "$defs":
			for name, property := range inner.(map[string]any) {
				if required, _ := node["required"].([]any); keyword == "properties" && !slices.Contains(required, any(name)) {
					t.Errorf("%s is not required", name)
				}
				wantStrict(t, property)
			}
		case "anyOf":
			for _, choice := range inner.([]any) {
				wantStrict(t, choice)
			}
		case "items":
			wantStrict(t, inner)
		case "type", "enum", "required", "additionalProperties", "$ref", "pattern", "maxItems", "description":
		default:
			t.Errorf("%s is not taken everywhere", keyword)
		}
	}
	if node["type"] == nil && node["anyOf"] == nil && node["$ref"] == nil {
		t.Errorf("%v has no type", value)
	}
	if node["type"] == "object" && (node["additionalProperties"] != false || node["properties"] == nil) {
		t.Errorf("%v is open", node)
	}
}

func TestSchemaIsStrictAndAdmitsWhatItShould(t *testing.T) {
	tools := testTools()
	for name, parameters := range map[string]string{
		"free":     `{"type":"object","properties":{"headers":{"type":"object","additionalProperties":{"type":"string"}}}}`,
		"composed": `{"allOf":[{"type":"object"}]}`,
		"untyped":  `{"type":"object","properties":{"a":true,"b":null}}`,
		"nested":   `{"type":"object","properties":{"rows":{"type":["null","array"],"items":{"type":"object","properties":{"n":{"type":"number"}}}}}}`,
	} {
		tools[name] = plan.Tool{Parameters: jsontext.Value(parameters)}
	}
	m := menu{tools: tools, scripts: true, steps: true, outlines: true, phases: true, options: true}
	wantParts(t, m.text(""), "allOf", "additionalProperties")
	sent := asJSON(m.schema("plan", field{"task", defined("action")}).Root)
	var tree any
	if err := json.Unmarshal([]byte(sent), &tree); err != nil {
		t.Fatal(err)
	}
	wantStrict(t, tree)

	wantParts(t, asJSON(m.schema("plan").Root.Defs["task"].Required), "subtasks")

	resolved := must(parseSchema(jsontext.Value(sent)).Resolve(nil))(t)
	for action, valid := range map[string]bool{
		`"tool":"restart","args":{"name":"api","wait":null}`:                                        true,
		`"tool":"restart","args":{"name":"${{ tasks.a.output }}","wait":"${{ tasks.a.output.n }}"}`: true,
		`"tool":"restart","args":{"name":"db","wait":1}`:                                            false,
		`"tool":"restart","args":{"name":"api","wait":"soon"}`:                                      false,
		`"tool":"reboot","args":{}`:                                                                 false,
		`"tool":"git.log","args":{}`:                                                                true,
		`"tool":"free","args":"{\"headers\":{}}"`:                                                   true,
		`"tool":"nested","args":{"rows":[{"n":null}]}`:                                              true,
		`"tool":"restart","args":{"name":"${{ matrix.S }}"},"with":[{"matrix":[{"name":"S","values":"${{ tasks.a.output }}"}]}]`: true,
		`"run":"true"`: true,
		`"run":"true","with":[{"sources":["*.go"]},{"check":{"run":"true","every":"1s"}},{"service":true}]`: true,
		`"run":"true","with":[{"secrets":["TOKEN"]}]`:                                                       false,
	} {
		var reply any
		if err := json.Unmarshal([]byte(`{"task":{"id":"a","dependencies":[],`+action+`}}`), &reply); err != nil {
			t.Fatal(err)
		}
		if err := resolved.Validate(reply); (err == nil) != valid {
			t.Errorf("%s: %v", action, err)
		}
	}
}

func TestSchemaForManyToolsKeepsWithinLimits(t *testing.T) {
	tools := map[string]plan.Tool{}
	for i := range 700 {
		tools[fmt.Sprint("tool", i)] = testTools()["restart"]
	}
	properties, enums := measure(slices.Collect(maps.Values(menu{tools: tools, options: true}.schema("plan").Root.Defs))...)
	if properties > 5000 || enums != len(tools) {
		t.Errorf("%d properties and %d enum values", properties, enums)
	}
}

// sharesFirstKeys reports whether two objects of an anyOf in a schema start with the same key.
func sharesFirstKeys(value any) bool {
	node, _ := value.(map[string]any)
	choices, _ := node["anyOf"].([]any)
	seen := map[any]bool{}
	for _, choice := range choices {
		if keys, _ := choice.(map[string]any)["required"].([]any); len(keys) > 0 {
			if seen[keys[0]] {
				return true
			}
			seen[keys[0]] = true
		}
	}
	return slices.ContainsFunc(slices.AppendSeq(choices, maps.Values(node)), sharesFirstKeys)
}

func TestSchemaStaysStrictWhereChoicesMayNotShareAFirstKey(t *testing.T) {
	var last any
	server := modeltest.New(t, func(r modeltest.Request) modeltest.Reply {
		last = nil
		if json.Unmarshal(r.Schema, &last) == nil && sharesFirstKeys(last) {
			return modeltest.Fail(400, "Invalid schema: Objects provided via 'anyOf' must not share identical first keys.")
		}
		return modeltest.Text("{}")
	})
	m := menu{tools: testTools(), scripts: true, steps: true, outlines: true, phases: true, options: true}
	request := llm.Request{Role: llm.Plan, Messages: []llm.Message{llm.User("Plan.")}, Schema: m.schema("plan", field{"task", defined("task")})}
	must(plannerFor(t, server, Settings{}).Client.Complete(t.Context(), request))(t)
	if made := len(server.Requests()); made != 2 {
		t.Errorf("%d requests", made)
	}
	wantStrict(t, last)
}

func TestLargeEnumValuesKeepEveryDigit(t *testing.T) {
	m := menu{tools: map[string]plan.Tool{"pick": {
		Parameters: jsontext.Value(`{"type":"object","properties":{"id":{"type":"integer","enum":[9007199254740993]}},"required":["id"]}`),
	}}}
	wantParts(t, m.text(""), "[9007199254740993]")
	wantParts(t, asJSON(m.schema("plan").Root), "[9007199254740993]")
}
