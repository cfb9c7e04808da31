package plan

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v4"
)

// perNode is the memory that a node costs beside its text: the size of a mark.
const perNode = 24

// converter rewrites a YAML document as JSON, so that one decoder reads both formats.
type converter struct {
	src     *source
	out     []byte
	budget  int // what may still be written, which only aliases and merges can use up
	problem Diagnostics
	hasBang bool
	cursor  mark // within its line
}

func (s *source) convertYAML() Diagnostics {
	if len(s.text) > MaxYAMLBytes {
		return tooLarge(s.name, MaxYAMLBytes)
	}
	var root *yaml.Node
	for dec := yaml.NewDecoder(strings.NewReader(s.text)); ; {
		var document yaml.Node
		err := dec.Decode(&document)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return s.yamlProblem(err)
		}
		if len(document.Content) == 0 || isNull(document.Content[0]) {
			continue
		}
		if root != nil {
			return s.refuse("syntax", markOf(document.Content[0]), `a second YAML document starts here; a plan is one document, so remove the "---" or move this to its own file`)
		}
		root = document.Content[0]
	}
	if root == nil {
		return s.refuse("syntax", mark{line: 1, column: 1}, `the file holds only comments; a plan needs "tasks"`)
	}
	c := converter{src: s, budget: perNode*countNodes(root) + len(s.text) + MaxAliasBytes, hasBang: strings.Contains(s.text, "!")}
	c.value(root, 0)
	s.json = string(c.out)
	return c.problem
}

func countNodes(n *yaml.Node) int {
	count := 1
	for _, child := range n.Content {
		count += countNodes(child)
	}
	return count
}

func (s *source) yamlProblem(err error) Diagnostics {
	at, message := mark{line: 1, column: 1}, err.Error()
	if load, ok := errors.AsType[*yaml.LoadError](err); ok {
		at, message = mark{line: max(load.Mark.Line, 1), column: max(load.Mark.Column, 1)}, load.Message
	}
	hint := encodingHint(message)
	switch line := s.line(at.line); {
	case hint != "":
		at = s.position(max(0, strings.IndexRune(s.text, utf8.RuneError)))
	case strings.HasPrefix(strings.TrimLeft(line, " "), "\t"):
		hint = "; indent with spaces, not tabs"
	case strings.Contains(s.line(at.line-1)+line, "\u00a0"):
		hint = "; this line or the one before holds a no-break space (U+00A0), as text from a web page may; make it a plain space"
	case strings.Contains(line, "${{") || strings.Count(line, ": ") > 1 || strings.Contains(line, ": [ "):
		hint = `; put quotes around a value that holds ": " or "${{", or starts with "["`
	}
	return s.refuse("syntax", at, "not valid YAML: "+message+hint)
}

func markOf(n *yaml.Node) mark { return mark{line: n.Line, column: n.Column} }

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

func (c *converter) fail(code string, n *yaml.Node, format string, args ...any) {
	if c.problem == nil {
		c.problem = c.src.refuse(code, markOf(n), fmt.Sprintf(format, args...))
	}
}

// spend charges one node to the alias budget, and reports whether to go on.
func (c *converter) spend(n *yaml.Node, depth int) bool {
	if c.budget -= len(n.Value) + perNode; c.budget < 0 {
		c.fail("limit", n, "aliases expand to more than %d MiB; use a matrix or an include for this much repetition", MaxAliasBytes>>20)
	}
	if depth > maxValueDepth {
		c.fail("limit", n, "values nest more than %d deep, or an alias contains itself", maxValueDepth)
	}
	return c.problem == nil
}

func (c *converter) value(n *yaml.Node, depth int) {
	if !c.spend(n, depth) {
		return
	}
	if n.Kind == yaml.AliasNode {
		c.value(n.Alias, depth+1)
		return
	}
	if c.tagged(n) {
		c.fail("syntax", n, `"!" starts a YAML tag, and would be dropped from the value; put the whole value in quotes`)
	}
	c.mark(n)
	switch n.Kind {
	case yaml.MappingNode:
		c.out = append(c.out, '{')
		for i, pair := range c.pairs(n, depth) {
			c.separate(i)
			c.mark(pair[0])
			c.quote(pair[0].Value)
			c.out = append(c.out, ':')
			c.value(pair[1], depth+1)
		}
		c.out = append(c.out, '}')
	case yaml.SequenceNode:
		c.out = append(c.out, '[')
		for i, item := range n.Content {
			c.separate(i)
			c.value(item, depth+1)
		}
		c.out = append(c.out, ']')
	default:
		c.scalar(n)
	}
}

// scalar keeps a value as typed: only what JSON spells the same way stays unquoted.
func (c *converter) scalar(n *yaml.Node) {
	switch tag := n.ShortTag(); {
	case tag == "!!null":
		c.out = append(c.out, "null"...)
	case tag == "!!bool" && jsontext.Value(n.Value).IsValid(), n.Style == 0 && isNumber(n.Value): // the parser calls 1e400 text
		c.out = append(c.out, n.Value...)
	default:
		c.quote(n.Value)
	}
}

// tagged looks at the text as well, because the parser forgets a bare "!".
func (c *converter) tagged(n *yaml.Node) bool {
	if n.Style&yaml.TaggedStyle != 0 || n.Tag == "!" {
		return true
	}
	if n.Kind != yaml.ScalarNode || n.Value == "" || !c.hasBang {
		return false
	}
	text := c.textFrom(n)
	if n.Anchor != "" {
		text = strings.TrimLeft(strings.TrimPrefix(text, "&"+n.Anchor), " ")
	}
	return strings.HasPrefix(text, "!")
}

// textFrom is the rest of the line on which n starts. It goes on from the last place asked for, since a plan may be one huge line.
func (c *converter) textFrom(n *yaml.Node) string {
	if c.cursor.line != n.Line || c.cursor.column > n.Column {
		c.cursor = mark{line: n.Line, column: 1}
	}
	line := c.src.line(n.Line)
	for ; c.cursor.column < n.Column; c.cursor.column++ {
		_, size := utf8.DecodeRuneInString(line[c.cursor.offset:])
		c.cursor.offset += size
	}
	return line[c.cursor.offset:]
}

// lacksColon reports whether a key is only the rest of a value that a comma cut short, as in {A: x,y}.
func (c *converter) lacksColon(key, value *yaml.Node) bool {
	if key.Style != 0 || value.Value != "" || !isNull(value) {
		return false
	}
	rest, plain := strings.CutPrefix(c.textFrom(key), key.Value)
	return plain && !strings.HasPrefix(strings.TrimLeft(rest, " \t"), ":")
}

// pairs returns the entries of a mapping, followed by those that "<<" merges in and it lacks.
func (c *converter) pairs(n *yaml.Node, depth int) [][2]*yaml.Node {
	var own [][2]*yaml.Node
	var merged []*yaml.Node
	for i := 0; i+1 < len(n.Content) && c.spend(n.Content[i], depth); i += 2 {
		key, value := unalias(n.Content[i]), n.Content[i+1]
		switch {
		case key.Kind != yaml.ScalarNode:
			c.fail("syntax", key, `a key must be text; put quotes around a value that starts with "{"`)
		case c.lacksColon(key, value):
			c.fail("syntax", key, `%.40q has no ": VALUE"; inside { }, a comma ends a value, so put quotes around one that holds a comma`, key.Value)
		case key.ShortTag() != "!!merge":
			own = append(own, [2]*yaml.Node{key, value})
		case unalias(value).Kind == yaml.SequenceNode:
			merged = append(merged, unalias(value).Content...)
		default:
			merged = append(merged, value)
		}
	}
	if merged == nil {
		return own
	}
	have := map[string]bool{}
	for _, pair := range own {
		have[pair[0].Value] = true
	}
	for _, from := range merged {
		if unalias(from).Kind != yaml.MappingNode {
			c.fail("syntax", from, `"<<" merges a mapping, or a list of mappings`)
			break
		}
		for _, pair := range c.pairs(unalias(from), depth+1) {
			if !have[pair[0].Value] {
				have[pair[0].Value] = true
				own = append(own, pair)
			}
		}
	}
	return own
}

func unalias(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func (c *converter) mark(n *yaml.Node) {
	c.src.marks = append(c.src.marks, mark{len(c.out), n.Line, n.Column})
}

func (c *converter) separate(index int) {
	if index > 0 {
		c.out = append(c.out, ',')
	}
}

func (c *converter) quote(text string) {
	c.out, _ = jsontext.AppendQuote(c.out, text) // the parser has checked the encoding
}
