package plan

import (
	"bytes"
	"errors"
	"reflect"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v4"
)

// Marshal writes a plan, a task or a patch as indented JSON or as YAML.
func Marshal(v any, asYAML bool) ([]byte, error) {
	data, err := json.Marshal(v, stable, jsontext.WithIndent("  "))
	if err != nil || !asYAML {
		return append(data, '\n'), err
	}
	root, err := yamlNode(jsontext.NewDecoder(strings.NewReader(string(data))))
	if err != nil {
		return nil, err
	}
	return yaml.Dump(root, yaml.WithIndent(2), yaml.WithCompactSeqIndent(false), yaml.WithLineWidth(-1))
}

// yamlNode converts the next JSON value, keeping the order of its keys.
func yamlNode(dec *jsontext.Decoder) (*yaml.Node, error) {
	token, err := dec.ReadToken()
	if err != nil {
		return nil, err
	}
	node := &yaml.Node{Kind: yaml.ScalarNode}
	switch token.Kind() {
	case '{':
		node.Kind = yaml.MappingNode
	case '[':
		node.Kind, node.Style = yaml.SequenceNode, yaml.FlowStyle
	case '"':
		node.SetString(token.String())
		if strings.TrimLeft(node.Value, " \t\n") != node.Value || node.Value == "<<" || isNumber(node.Value) {
			node.Style = yaml.DoubleQuotedStyle
		}
		return node, nil
	default:
		node.Value = token.String()
		return node, nil
	}
	for kind := dec.PeekKind(); kind != '}' && kind != ']'; kind = dec.PeekKind() {
		child, err := yamlNode(dec)
		if err != nil {
			return nil, err
		}
		if child.Kind != yaml.ScalarNode {
			node.Style = 0
		}
		node.Content = append(node.Content, child)
	}
	_, err = dec.ReadToken()
	return node, err
}

// String is the arguments as JSON, with sorted keys.
func (a Args) String() string {
	data, _ := json.Marshal(map[string]any(a), stable)
	return string(data)
}

// ParseValue reads JSON text as a value of Args.
func ParseValue(text string) (any, error) {
	if !jsontext.Value(text).IsValid() {
		return nil, errors.New("it is not JSON")
	}
	d := decoder{dec: jsontext.NewDecoder(strings.NewReader(text))}
	value := d.anything()
	return value, d.result()
}

// MarshalJSONTo writes a string or a list.
func (c Command) MarshalJSONTo(enc *jsontext.Encoder) error {
	if len(c.Argv) > 0 {
		return json.MarshalEncode(enc, c.Argv)
	}
	return enc.WriteToken(jsontext.String(c.Script))
}

// MarshalJSONTo writes the axes in their order, which gives the tasks their names.
func (m *Matrix) MarshalJSONTo(enc *jsontext.Encoder) error {
	object := []byte{'{'}
	add := func(key string, value any) {
		entry, _ := json.Marshal(map[string]any{key: value}, stable)
		if len(object) > 1 {
			object = append(object, ',')
		}
		object = append(object, entry[1:len(entry)-1]...)
	}
	for _, axis := range m.Axes {
		if axis.From != "" {
			add(axis.Name, axis.From)
		} else {
			add(axis.Name, axis.Values)
		}
	}
	if len(m.Exclude) > 0 {
		add("exclude", m.Exclude)
	}
	return enc.WriteValue(append(object, '}'))
}

// These have the fields of a plan and a task, without the methods below.
type (
	plainPlan Plan
	plainTask Task
)

var stable = json.JoinOptions(json.Deterministic(true), jsontext.AllowInvalidUTF8(true))

// MarshalJSONTo writes the task as a plan file has it.
func (t *Task) MarshalJSONTo(enc *jsontext.Encoder) error {
	return json.MarshalEncode(enc, (*plainTask)(t))
}

// MarshalJSONTo writes the plan as a plan file has it.
func (p *Plan) MarshalJSONTo(enc *jsontext.Encoder) error {
	return json.MarshalEncode(enc, (*plainPlan)(p))
}

// MarshalJSON is MarshalJSONTo for encoding/json.
func (p Plan) MarshalJSON() ([]byte, error) { return json.Marshal(&p, stable) }

// MarshalJSON is MarshalJSONTo for encoding/json.
func (t Task) MarshalJSON() ([]byte, error) { return json.Marshal(&t, stable) }

// UnmarshalJSON is UnmarshalJSONFrom for encoding/json.
func (t *Task) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, t) }

// UnmarshalJSON is UnmarshalJSONFrom for encoding/json.
func (p *Plan) UnmarshalJSON(data []byte) error { return json.Unmarshal(data, p) }

// UnmarshalJSONFrom reads a recorded plan. Use Parse for text that a person or a model wrote:
// it keeps positions, and refuses the fields that only dagrun may set.
func (p *Plan) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	unread := dec.UnreadBuffer()
	p.Tasks = roomForTasks(bytes.Count(unread, []byte(idKey)), len(unread))
	return unmarshal(dec, p)
}

// UnmarshalJSONFrom reads a recorded task.
func (t *Task) UnmarshalJSONFrom(dec *jsontext.Decoder) error { return unmarshal(dec, t) }

// UnmarshalJSONFrom reads a recorded tool.
func (t *Tool) UnmarshalJSONFrom(dec *jsontext.Decoder) error { return unmarshal(dec, t) }

// UnmarshalJSONFrom reads a recorded amendment.
func (a *Amendment) UnmarshalJSONFrom(dec *jsontext.Decoder) error { return unmarshal(dec, a) }

// UnmarshalJSONFrom reads arguments, and keeps numbers exact.
func (a *Args) UnmarshalJSONFrom(dec *jsontext.Decoder) error { return unmarshal(dec, a) }

func unmarshal(dec *jsontext.Decoder, target any) error {
	d := decoder{dec: dec}
	d.value(reflect.ValueOf(target).Elem(), "the value")
	return d.result()
}

func (d *decoder) result() error {
	if d.err != nil {
		return d.err
	}
	return d.problems.Err()
}
