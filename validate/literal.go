package validate

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/refs"
	"example.com/dagrun/plan"
)

var shellVariable = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\$(\{?)([A-Za-z_]\w*)\}?`) })

// unexpanded reports a "$NAME" or a "~/" in a value that no shell reads. It would make a folder of that name, or match nothing.
func (c *checker) unexpanded(t *plan.Task, field fields.Piece, text string, at locator) {
	if !c.written || !strings.ContainsAny(text, "$~") {
		return
	}
	isPath := field.Name == "dir" || field.Name == "sources" || field.Name == "generates" || field.Name == "dotenv"
	if !isPath && field.Name != "env" {
		return
	}
	text = refs.Replace(text, func(ref refs.Ref, written string) string {
		if value := c.writtenValue(t, ref); isPath && strings.HasPrefix(text, written) && (strings.HasPrefix(value, "~/") || strings.HasPrefix(value, "$HOME")) {
			c.fail("unexpanded", at(field.Name, field.Key), "%s is %q, which no shell reads here; make it relative, and write ${{ env.HOME }}/%[1]s", written, value)
		}
		return "\x00"
	})
	report := func(severity plan.Severity, written, advice string) {
		c.problems.Add(severity, "unexpanded", at(field.Name, field.Key), "no shell reads %s, so %s would stay as text; %s, or for the text itself ${{ '%s' }}%s",
			field.Name, written, advice, written[:1], written[1:])
	}
	if startsAtHome(field, text) {
		report(plan.Error, "~", "write ${{ env.HOME }}")
	}
	for _, match := range shellVariable().FindAllStringSubmatchIndex(text, -1) {
		before, written, name := text[:match[0]], text[match[0]:match[1]], text[match[4]:match[5]]
		advice, known := c.formOf(t, field, name)
		// Not so the "$id" of a route, the "$Inner" of a class file, or a piece of a password.
		looksMeant := len(name) > 1 && name == strings.ToUpper(name) && (before == "" || strings.ContainsAny(before[len(before)-1:], "/:=@ !-.")) ||
			strings.HasPrefix(written, "${")
		switch {
		case isPath && strings.HasSuffix(before, `\`):
		case known, looksMeant && isPath:
			report(plan.Error, written, advice)
		case looksMeant && name != "ORIGIN": // the linker's
			report(plan.Warning, written, advice)
		}
	}
}

// writtenValue returns the matrix value, or the default of the parameter, that a reference names.
func (c *checker) writtenValue(t *plan.Task, ref refs.Ref) string {
	if ref.Root == "matrix" {
		return t.From().Matrix[ref.Name]
	}
	if value := cmp.Or(t.Params[ref.Name].Default, c.plan.Params[ref.Name].Default); ref.Root == "params" && value != nil {
		return *value
	}
	return ""
}

func startsAtHome(field fields.Piece, text string) bool {
	paths := []string{strings.TrimPrefix(text, "!")}
	switch {
	case field.Name == "dotenv":
		paths = fields.AnchorPieces(text)
	case field.Name == "env" && strings.HasSuffix(field.Key, "PATH"):
		paths = strings.Split(text, ":")
	}
	return slices.ContainsFunc(paths, func(path string) bool { return strings.HasPrefix(path, "~/") || path == "~" && field.Name != "env" })
}

// formOf says what to write for a variable, and whether it is surely one.
func (c *checker) formOf(t *plan.Task, field fields.Piece, name string) (advice string, known bool) {
	_, inMatrix := t.From().Matrix[name]
	_, ownParam := t.Params[name]
	_, planParam := c.plan.Params[name]
	_, ownEnv := t.Env[name]
	_, planEnv := c.plan.Env[name]
	extends := field.Name == "env" && field.Key == name
	inherited := extends || slices.Contains([]string{"PATH", "HOME", "USER", "TMPDIR"}, name) ||
		slices.Contains(t.Secrets, name) || slices.Contains(c.plan.Secrets, name)
	switch {
	case inMatrix:
		return fmt.Sprintf("write ${{ matrix.%s }}", name), true
	case ownParam, planParam:
		return fmt.Sprintf("write ${{ params.%s }}", name), true
	case name == "PWD":
		return "write a relative path or set it in the script", true
	case (ownEnv || planEnv) && !inherited:
		return fmt.Sprintf(`move %s to "params" and write ${{ params.%[1]s }}`, name), true
	}
	return fmt.Sprintf("write ${{ env.%s }}", name), inherited
}
