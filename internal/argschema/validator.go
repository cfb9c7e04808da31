package argschema

import (
	"cmp"
	"encoding/json" // the schema library knows only this package's Number
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
)

// validator checks one instance. The schema library rounds bounds to float64 and reads patterns as Go does,
// so those keywords are decided here for each scalar of the instance, and handed on as "not one of these values".
type validator struct {
	whole, one *jsonschema.Resolved
	// general is true if no keyword needed that, so that the validator suits any instance.
	general bool

	scalars []any
	reasons []string // in pairs: the library's message, and ours
	err     error
}

func (s *Schema) newValidator(instance any) (*validator, error) {
	v := &validator{general: true, scalars: scalarsOf(instance, nil)}
	root := s.Root.CloneSchemas()
	walk(root, "", s.written, func(at *jsonschema.Schema, _ string, written map[string]any) {
		v.decideBounds(at, written)
		v.decidePatterns(at)
	})
	if v.err == nil {
		v.whole, v.err = root.Resolve(nil)
	}
	if v.err == nil {
		r := root.CloneSchemas()
		each := &jsonschema.Schema{Schema: r.Schema, ID: r.ID, Defs: r.Defs, Definitions: r.Definitions, Properties: r.Properties}
		v.one, v.err = each.Resolve(nil)
	}
	return v, v.err
}

// scalarsOf adds the numbers, strings and keys of value to found.
func scalarsOf(value any, found []any) []any {
	switch value := value.(type) {
	case string, json.Number:
		found = append(found, value)
	case []any:
		for _, item := range value {
			found = scalarsOf(item, found)
		}
	case map[string]any:
		for key, item := range value {
			found = scalarsOf(item, append(found, key))
		}
	}
	return found
}

func (v *validator) refuse(at *jsonschema.Schema, value any, reason string) {
	refused := &jsonschema.Schema{Anchor: fmt.Sprintf("refused-%d-", len(v.reasons)), Enum: []any{value}}
	at.AllOf = append(slices.Clip(at.AllOf), &jsonschema.Schema{Not: refused})
	v.reasons = append(v.reasons, "not: validated against "+refused.String(), reason)
}

// explain returns the cause of a failed validation.
func (v *validator) explain(err error) string {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return strings.NewReplacer(v.reasons...).Replace(err.Error())
}

var bounds = []struct {
	keyword, fault string
	holds          func(n, bound *big.Rat) bool
}{
	{"minimum", "is less than", func(n, bound *big.Rat) bool { return n.Cmp(bound) >= 0 }},
	{"maximum", "is greater than", func(n, bound *big.Rat) bool { return n.Cmp(bound) <= 0 }},
	{"exclusiveMinimum", "is not greater than", func(n, bound *big.Rat) bool { return n.Cmp(bound) > 0 }},
	{"exclusiveMaximum", "is not less than", func(n, bound *big.Rat) bool { return n.Cmp(bound) < 0 }},
	{"multipleOf", "is not a multiple of", func(n, bound *big.Rat) bool { return bound.Sign() != 0 && new(big.Rat).Quo(n, bound).IsInt() }},
}

func (v *validator) decideBounds(at *jsonschema.Schema, written map[string]any) {
	at.Minimum, at.Maximum, at.ExclusiveMinimum, at.ExclusiveMaximum, at.MultipleOf = nil, nil, nil, nil, nil
	for _, rule := range bounds {
		limit, given := written[rule.keyword].(json.Number)
		if !given {
			continue
		}
		v.general = false
		for _, scalar := range v.scalars {
			if number, ok := scalar.(json.Number); ok && !holds(rule.holds, number, limit) {
				v.refuse(at, number, fmt.Sprintf("%s: %.80s %s %s", rule.keyword, number, rule.fault, limit))
			}
		}
	}
}

func holds(rule func(n, bound *big.Rat) bool, number, limit json.Number) bool {
	n, okNumber := new(big.Rat).SetString(string(number))
	bound, okLimit := new(big.Rat).SetString(string(limit))
	return okNumber && okLimit && rule(n, bound)
}

func (v *validator) decidePatterns(at *jsonschema.Schema) {
	if _, others, decided := v.match(at.Pattern); decided {
		for _, text := range others {
			v.refuse(at, text, fmt.Sprintf("pattern: %.200q does not match regular expression %q", text, at.Pattern))
		}
		at.Pattern = ""
	}
	named := at.PatternProperties
	if named == nil {
		return
	}
	at.PatternProperties = map[string]*jsonschema.Schema{}
	for pattern, inner := range named {
		if matching, _, decided := v.match(pattern); decided {
			// The first choice matches nothing, and keeps two patterns with the same matches apart.
			pattern = `\b\B` + regexp.QuoteMeta(pattern)
			for _, key := range matching {
				pattern += "|^" + regexp.QuoteMeta(key) + "$"
			}
		}
		at.PatternProperties[pattern] = inner
	}
}

// CompileECMA is set by importing package ecma, as every program does that can call a tool with a schema.
// In any other, a pattern that Go cannot read is passed over.
var CompileECMA func(pattern string) (matches func(string) bool, err error)

// match sorts the instance's strings by an ECMA-262 pattern. It leaves one that Go can read, in linear time, to the library.
func (v *validator) match(pattern string) (matching, others []string, decided bool) {
	if _, err := regexp.Compile(pattern); err == nil {
		return nil, nil, false
	}
	if CompileECMA == nil {
		return nil, nil, true
	}
	matches, err := CompileECMA(pattern)
	if err != nil {
		v.err = cmp.Or(v.err, fmt.Errorf("pattern: %w", err))
		return nil, nil, false
	}
	v.general = false
	for _, scalar := range v.scalars {
		text, isText := scalar.(string)
		if !isText {
			continue
		}
		if matches(text) {
			matching = append(matching, text)
		} else {
			others = append(others, text)
		}
	}
	return matching, others, true
}

// decodeExactly reads valid JSON with each number as it was written.
func decodeExactly(text string) (value any) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	_ = decoder.Decode(&value)
	return value
}
