package fresh

import (
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"example.com/dagrun/internal/paths"
)

const (
	// maxAlternatives bounds what the braces of one glob may stand for.
	maxAlternatives = 1024
	wildcards       = `*?[{\`
)

// glob is one entry of sources or generates. It matches what any of its patterns does.
type glob struct {
	text     string
	excludes bool
	// keepsLinks takes a symlink for a file of its own, and does not follow it.
	keepsLinks bool
	patterns   []pattern
}

// pattern is a literal path and what must match below it. With no rest it means that file, or all in that folder.
type pattern struct{ root, rest string }

// parse reads the globs of a task that runs in dir.
func (t *tree) parse(dir string, texts []string) ([]glob, error) {
	if dir = filepath.ToSlash(dir); dir == "" {
		dir = t.dir
	} else {
		dir = resolve(t.dir, dir)
	}
	list := make([]glob, len(texts))
	for i, text := range texts {
		body, excludes := strings.CutPrefix(text, "!")
		list[i] = glob{text: text, excludes: excludes}
		if body != "" && !strings.ContainsAny(body, wildcards) {
			list[i].patterns = []pattern{{root: resolve(dir, body)}}
			continue
		}
		if body == "" || !doublestar.ValidatePattern(body) {
			return nil, fmt.Errorf(`%q is not a valid glob; close each "[" and "{", or put "\" before it`, text)
		}
		forms := expandBraces(body)
		if len(forms) > maxAlternatives {
			return nil, fmt.Errorf("the braces of the glob %q stand for more than %d patterns; use a wildcard", text, maxAlternatives)
		}
		for _, form := range forms {
			if wildcard := strings.IndexAny(form, "*?["); wildcard >= 0 && strings.Contains(form[wildcard:]+"/", "/../") {
				return nil, fmt.Errorf(`the glob %q has ".." after a wildcard; put it at the start`, text)
			}
			list[i].patterns = appendPatterns(list[i].patterns, dir, form)
			// A path such as pages/[id].tsx is far more often meant as it stands than as a choice of letters.
			if strings.Contains(form, "[") && !strings.Contains(form, `\`) {
				list[i].patterns = appendPatterns(list[i].patterns, dir, strings.NewReplacer("[", `\[`, "]", `\]`).Replace(form))
			}
		}
	}
	// An exclusion applies to the globs before it. With none before it, it can only mean all of them.
	first := max(0, slices.IndexFunc(list, func(g glob) bool { return !g.excludes }))
	return append(list[first:], list[:first]...), nil
}

func appendPatterns(patterns []pattern, dir, form string) []pattern {
	// The added element makes a path with no wildcard come out whole as the base.
	base, rest := doublestar.SplitPattern(form + "/.")
	p := pattern{root: resolve(dir, base), rest: path.Clean(rest)}
	switch {
	case p.rest == ".":
		p.rest = ""
	case path.Base(p.rest) == "**":
		p.rest += "/*" // or it would also match a file in the folder's place
	case strings.HasSuffix(form, "/"):
		p.rest += "/**/*"
	case !strings.ContainsAny(path.Base(p.rest), "*?"):
		patterns = append(patterns, pattern{p.root, p.rest + "/**/*"}) // it may name folders
	}
	return append(patterns, p)
}

// resolve joins name to dir as the kernel would, for which ".." after a symlink is the parent of its target.
func resolve(dir, name string) string {
	if up := strings.LastIndex("/"+name+"/", "/../"); up >= 0 {
		head := name[:up+len("..")]
		if !filepath.IsAbs(head) {
			head = dir + "/" + head
		}
		if physical, err := filepath.EvalSymlinks(head); err == nil && !sameFile(physical, path.Clean(head)) {
			return path.Join(filepath.ToSlash(physical), name[up+len(".."):])
		}
	}
	if filepath.IsAbs(name) {
		return path.Clean(name)
	}
	if name = path.Clean(name); name[0] != '.' {
		return strings.TrimSuffix(dir, "/") + "/" + name // dir is clean, and far longer
	}
	return path.Join(dir, name)
}

// expandBraces returns the forms of a valid glob that have no braces. It stops once there are too many.
func expandBraces(text string) []string {
	var cuts []int
	for i, depth := 0, 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case c == '[':
			i += max(0, strings.IndexByte(text[i:], ']'))
		case c == '{':
			if depth++; depth == 1 {
				cuts = append(cuts, i)
			}
		case c == ',' && depth == 1:
			cuts = append(cuts, i)
		case c == '}' && depth > 1:
			depth--
		case c == '}' && depth == 1:
			cuts = append(cuts, i)
			var forms []string
			for n := 1; n < len(cuts) && len(forms) <= maxAlternatives; n++ {
				forms = append(forms, expandBraces(text[:cuts[0]]+text[cuts[n-1]+1:cuts[n]]+text[i+1:])...)
			}
			return forms
		}
	}
	return []string{text}
}

func (p pattern) matches(full string) bool {
	rel, ok := paths.Below(p.root, full)
	return ok && (p.rest == "" || rel != "" && doublestar.MatchUnvalidated(p.rest, rel))
}

// covers reports whether p matches everything in a folder.
func (p pattern) covers(folder string) bool {
	if p.rest == "" || strings.HasSuffix("/"+p.rest, "/**/*") {
		return pattern{p.root, strings.TrimSuffix(p.rest, "/*")}.matches(folder)
	}
	return false
}

// reaches reports whether p can match anything in a folder below its root.
func (p pattern) reaches(folder string) bool {
	rel, _ := paths.Below(p.root, folder)
	rest := p.rest
	for name := range strings.SplitSeq(rel, "/") {
		element, after, more := strings.Cut(rest, "/")
		if p.rest == "" || element == "**" {
			return true
		}
		if !more || !doublestar.MatchUnvalidated(element, name) {
			return false
		}
		rest = after
	}
	return true
}

// spells reports whether p has this very name as an element below its root.
func (p pattern) spells(name string) bool { return strings.Contains("/"+p.rest+"/", "/"+name+"/") }

func (g glob) any(test func(pattern, string) bool, full string) bool {
	return slices.ContainsFunc(g.patterns, func(p pattern) bool { return test(p, full) })
}

// selects reports whether a list of globs takes in a file. The last glob that matches decides.
func selects(list []glob, full string) bool {
	for _, g := range slices.Backward(list) {
		if g.any(pattern.matches, full) {
			return !g.excludes
		}
	}
	return false
}

// isName reports whether g is one path, with no wildcard.
func (g glob) isName() bool { return !g.excludes && len(g.patterns) == 1 && g.patterns[0].rest == "" }
