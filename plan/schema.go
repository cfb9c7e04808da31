package plan

import (
	"reflect"

	"github.com/go-json-experiment/json/jsontext"
)

type schema = map[string]any

// Schema returns the JSON Schema of a plan file, derived from the types, for editors.
func Schema() ([]byte, error) {
	defs := schema{}
	root := objectSchema(reflect.TypeFor[Plan](), defs)
	root["$schema"], root["title"], root["definitions"] = "http://json-schema.org/draft-07/schema#", "dagrun plan", defs
	return Marshal(root, false)
}

func objectSchema(t reflect.Type, defs schema) schema {
	l, properties := layoutOf(t), schema{}
	for _, key := range l.public {
		field := l.byKey[key]
		form := typeSchema(t.Field(field.index).Type, defs)
		if takesCall(key) {
			form = schema{"anyOf": []schema{form, objectSchema(reflect.TypeFor[Call](), defs)}}
		}
		properties[key] = schema{"description": field.help, "allOf": []schema{form}}
	}
	return schema{
		"type": "object", "properties": properties, "additionalProperties": false,
		"patternProperties": schema{`^(x-|\$schema$)`: schema{}},
	}
}

func typeSchema(t reflect.Type, defs schema) schema {
	text := schema{"type": []string{"string", "number", "boolean", "null"}}
	listOf := func(item schema) schema { return schema{"type": "array", "items": item} }
	either := func(forms ...schema) schema { return schema{"anyOf": forms} }
	switch t {
	case reflect.TypeFor[Command](), reflect.TypeFor[[]string]():
		return either(text, listOf(text))
	case reflect.TypeFor[Duration]():
		return schema{"type": []string{"string", "number"}, "examples": []string{"90s", "5m"}}
	case reflect.TypeFor[jsontext.Value](), reflect.TypeFor[Args]():
		return schema{"type": "object"}
	case reflect.TypeFor[Matrix]():
		return schema{
			"type": "object", "additionalProperties": either(text, listOf(text)),
			"properties": schema{"exclude": typeSchema(reflect.TypeFor[[]map[string]string](), defs)},
		}
	case reflect.TypeFor[Check]():
		return either(text, objectSchema(reflect.TypeFor[checkForm](), defs))
	case reflect.TypeFor[Param]():
		return either(text, objectSchema(t, defs))
	case reflect.TypeFor[Retry]():
		return either(schema{"type": "integer"}, objectSchema(t, defs))
	case reflect.TypeFor[Task]():
		if defs["task"] == nil {
			defs["task"] = schema{} // tasks nest
			task := objectSchema(t, defs)
			task["required"] = []string{"id"}
			defs["task"] = task
		}
		return schema{"$ref": "#/definitions/task"}
	}
	switch t.Kind() {
	case reflect.Pointer:
		return typeSchema(t.Elem(), defs)
	case reflect.Struct:
		return objectSchema(t, defs)
	case reflect.Map:
		return schema{"type": "object", "additionalProperties": typeSchema(t.Elem(), defs)}
	case reflect.Slice:
		return listOf(typeSchema(t.Elem(), defs))
	case reflect.Int:
		return schema{"type": "integer"}
	case reflect.Bool:
		return schema{"type": "boolean"}
	}
	return text
}
