package planedit

import (
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tailscale/hujson"
	"go.yaml.in/yaml/v4"

	"example.com/dagrun/internal/textfile"
)

// syntax is the text of a plan, to which the offsets of its nodes refer.
type syntax struct {
	text   string
	isJSON bool
}

// node is a value of YAML or JSON, and the span of text that it takes. JSON counts as YAML in flow style.
type node struct {
	kind       yaml.Kind
	style      yaml.Style
	value      string
	start, end int
	// children are the items of a list, or the keys and values of a mapping in turn.
	children []*node
	anchor   *node // what an alias stands for
}

func (n *node) resolved() *node {
	if n.anchor != nil {
		return n.anchor
	}
	return n
}

func (n *node) isFlow() bool  { return n.style&yaml.FlowStyle != 0 }
func (n *node) isBlock() bool { return n.style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0 }

// member finds an entry of a mapping, through aliases and "<<". Both results are nil if there is none.
func (n *node) member(name string) (key, value *node) {
	var merged []*node
	for pair := range slices.Chunk(n.children, 2) {
		key, value := pair[0], pair[1].resolved()
		switch {
		case key.resolved().value == name:
			return key, value
		case key.value == "<<" && value.kind == yaml.SequenceNode:
			merged = append(merged, value.children...)
		case key.value == "<<":
			merged = append(merged, value)
		}
	}
	for _, from := range merged {
		if key, value := from.resolved().member(name); key != nil {
			return key, value
		}
	}
	return nil, nil
}

// parseSyntax reads a text that is known to be a plan.
func parseSyntax(file, text string) (syntax, *node, error) {
	if textfile.HoldsYAML(file, text) {
		for dec := yaml.NewDecoder(strings.NewReader(text)); ; {
			var document yaml.Node
			if err := dec.Decode(&document); err != nil {
				return syntax{}, nil, err
			}
			if len(document.Content) > 0 && document.Content[0].Kind == yaml.MappingNode {
				return syntax{text: text}, newYAMLReader(text).read(document.Content[0]), nil
			}
		}
	}
	value, err := hujson.Parse([]byte(text + "\n"))
	if err != nil {
		return syntax{}, nil, err
	}
	return syntax{text: text, isJSON: true}, readJSON(value), nil
}

func readJSON(from hujson.Value) *node {
	n := &node{style: yaml.FlowStyle, start: from.StartOffset, end: from.EndOffset}
	switch value := from.Value.(type) {
	case *hujson.Object:
		n.kind = yaml.MappingNode
		for _, member := range value.Members {
			n.children = append(n.children, readJSON(member.Name), readJSON(member.Value))
		}
	case *hujson.Array:
		n.kind = yaml.SequenceNode
		for _, element := range value.Elements {
			n.children = append(n.children, readJSON(element))
		}
	case hujson.Literal:
		n.kind, n.style, n.value = yaml.ScalarNode, yaml.DoubleQuotedStyle, value.String()
	}
	return n
}

// yamlReader works out where each value ends, which the parser does not say.
type yamlReader struct {
	text       string
	lineStarts []int
	anchors    map[*yaml.Node]*node
}

var (
	lineBreak    = regexp.MustCompile(`[\n\r\x{85}\x{2028}\x{2029}]`)
	anchorName   = regexp.MustCompile(`^&[^\s,\[\]{}]+(?:\s|#.*)*`)
	doubleQuoted = regexp.MustCompile(`(?s)^"(?:[^"\\]|\\.)*"`)
	singleQuoted = regexp.MustCompile(`^'(?:[^']|'')*'`)
	flowClose    = regexp.MustCompile(`^(?:[\s,:]|#.*)*[\]}]`)
	blockHeader  = regexp.MustCompile(`^[|>][-+0-9]*`)
)

func newYAMLReader(text string) *yamlReader {
	r := &yamlReader{text: text, lineStarts: []int{0}, anchors: map[*yaml.Node]*node{}}
	for _, match := range lineBreak.FindAllStringIndex(text, -1) {
		r.lineStarts = append(r.lineStarts, match[1])
	}
	return r
}

func (r *yamlReader) offset(n *yaml.Node) int {
	offset := r.lineStarts[min(n.Line, len(r.lineStarts))-1]
	for range n.Column - 1 {
		_, size := utf8.DecodeRuneInString(r.text[offset:])
		offset += size
	}
	return offset
}

func (r *yamlReader) skip(offset int, pattern *regexp.Regexp) int {
	return offset + len(pattern.FindString(r.text[offset:]))
}

func (r *yamlReader) read(from *yaml.Node) *node {
	n := &node{kind: from.Kind, style: from.Style, value: from.Value, start: r.offset(from), anchor: r.anchors[from.Alias]}
	if from.Anchor != "" {
		r.anchors[from] = n
		n.start = r.skip(n.start, anchorName)
	}
	n.end = min(n.start+1, len(r.text))
	for _, child := range from.Content {
		n.children = append(n.children, r.read(child))
		n.end = n.children[len(n.children)-1].end
	}
	switch {
	case n.kind == yaml.AliasNode:
		n.end += len(n.value)
	case n.isFlow():
		n.end = r.skip(n.end, flowClose)
	case n.style&yaml.DoubleQuotedStyle != 0:
		n.end = r.skip(n.start, doubleQuoted)
	case n.style&yaml.SingleQuotedStyle != 0:
		n.end = r.skip(n.start, singleQuoted)
	case n.isBlock() && strings.TrimSpace(n.value) == "":
		n.end = r.skip(n.start, blockHeader)
	case n.isBlock():
		n.end = lineEnd(r.text, r.skipWords(lineEnd(r.text, n.start), n.value))
	case n.kind == yaml.ScalarNode:
		n.end = r.skipWords(n.start, n.value)
	}
	return n
}

// skipWords passes over a scalar that has no escapes, whose text therefore differs from its value only in white space.
func (r *yamlReader) skipWords(offset int, value string) int {
	for word := range strings.FieldsSeq(value) {
		if i := strings.Index(r.text[offset:], word); i >= 0 {
			offset += i + len(word)
		}
	}
	return offset
}

func lineStart(text string, offset int) int { return strings.LastIndexByte(text[:offset], '\n') + 1 }

func lineEnd(text string, offset int) int {
	line, _, _ := strings.Cut(text[offset:], "\n")
	return offset + len(line)
}
