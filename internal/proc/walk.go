package proc

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"mvdan.cc/sh/v3/syntax"

	"example.com/dagrun/internal/environ"
)

// walker goes through one parsed shell script, and hands its commands to a scanner.
type walker struct {
	*scanner
	text, home string
	// dirs are the folders that the script has been in. A subshell may have undone a cd, so a name is looked for in each.
	dirs     []string
	assigned map[string]string
	looping  bool
}

func (w *walker) visit(node syntax.Node) bool {
	switch node := node.(type) {
	case *syntax.ParamExp:
		if node.Param != nil && environ.IsName(node.Param.Value) {
			w.Variables = append(w.Variables, node.Param.Value)
		}
	case *syntax.ArithmExp, *syntax.ArithmCmd:
		w.Variables = append(w.Variables, identifiers(w.text[node.Pos().Offset():node.End().Offset()])...)
	case *syntax.UnaryTest:
		if word, ok := node.X.(*syntax.Word); ok && node.Op == syntax.TsVarSet {
			w.Variables = append(w.Variables, identifiers(word.Lit())...)
		}
	case *syntax.Assign:
		w.assign(node)
	case *syntax.ForClause:
		w.loop(node)
	case *syntax.Stmt:
		w.redirected(node)
	case *syntax.BinaryCmd:
		if from := w.wordsOf(node.X); node.Op == syntax.Pipe && len(from) > 1 && from[0] == "cat" {
			w.feed(w.wordsOf(node.Y), from[1])
		}
	case *syntax.CallExpr:
		for _, assignment := range node.Assigns {
			w.assign(assignment)
		}
		w.run(w.words(node.Args))
	}
	return true
}

func (w *walker) run(words []string) {
	if len(words) > 1 && (words[0] == "cd" || words[0] == "pushd") && len(w.dirs) < maxScripts {
		to := words[len(words)-1]
		w.dirs = slices.Compact(append(w.dirs, w.locate(to, w.dirs[len(w.dirs)-1], w.home), w.locate(to, w.dirs[0], w.home)))
	}
	for _, dir := range w.dirs {
		w.call(words, dir, w.home)
	}
}

func (w *walker) assign(node *syntax.Assign) {
	if node.Name == nil || node.Value == nil {
		return
	}
	value := w.expand(node.Value.Parts)
	if node.Name.Value != "PATH" {
		w.assigned[node.Name.Value] = value
		return
	}
	folders := filepath.SplitList(value)
	for i, folder := range folders {
		folders[i] = w.locate(folder, w.dirs[len(w.dirs)-1], w.home)
	}
	w.env = environ.With(w.env, map[string]string{"PATH": strings.Join(folders, string(filepath.ListSeparator))})
}

// loop scans the body of a "for" with each of its values. An inner loop is scanned only once, which bounds the work.
func (w *walker) loop(node *syntax.ForClause) {
	items, ok := node.Loop.(*syntax.WordIter)
	if !ok || w.looping {
		return
	}
	var values []string
	for _, item := range w.words(items.Items) {
		matches, _ := filepath.Glob(w.locate(item, w.dirs[len(w.dirs)-1], w.home)) // a bad pattern is a plain word
		if !strings.ContainsAny(item, "*?[") {
			matches = []string{item}
		}
		values = append(values, matches...)
	}
	w.looping = true
	for _, value := range values[:min(len(values), maxScripts)] {
		w.assigned[items.Name.Value] = value
		dirs := slices.Clone(w.dirs)
		for _, statement := range node.Do {
			syntax.Walk(statement, w.visit)
		}
		w.dirs = dirs
	}
	w.looping = false
}

// redirected scans the script that an interpreter reads from a file or a here-document.
func (w *walker) redirected(node *syntax.Stmt) {
	for _, redirect := range node.Redirs {
		switch {
		case redirect.Hdoc != nil:
			w.feed(w.wordsOf(node), "-c", w.expand(redirect.Hdoc.Parts))
		case redirect.Op == syntax.WordHdoc:
			w.feed(w.wordsOf(node), "-c", w.expand(redirect.Word.Parts))
		case redirect.Op == syntax.RdrIn:
			w.feed(w.wordsOf(node), w.expand(redirect.Word.Parts))
		}
	}
}

// feed scans a command as if it had these arguments, if it is an interpreter that takes its script from its input.
func (w *walker) feed(words []string, args ...string) {
	isOperand := func(word string) bool { return !strings.HasPrefix(word, "-") && word != "pipefail" }
	if len(words) == 0 || !RunsScripts(words[0]) {
		return
	}
	if slices.Contains(words, "-") || slices.Contains(words, "-s") || !slices.ContainsFunc(words[1:], isOperand) {
		w.run(append(words[:1:1], args...))
	}
}

func (w *walker) wordsOf(statement *syntax.Stmt) []string {
	if call, ok := statement.Cmd.(*syntax.CallExpr); ok {
		return w.words(call.Args)
	}
	return nil
}

func (w *walker) words(args []*syntax.Word) []string {
	words := make([]string, len(args))
	for i, word := range args {
		words[i] = w.expand(word.Parts)
	}
	return words
}

func (w *walker) expand(parts []syntax.WordPart) (text string) {
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			text += part.Value
		case *syntax.SglQuoted:
			text += part.Value
		case *syntax.DblQuoted:
			text += w.expand(part.Parts)
		case *syntax.ParamExp:
			text += w.parameter(part)
		default:
			text += unknown
		}
	}
	return text
}

func (w *walker) parameter(p *syntax.ParamExp) string {
	if p.Param == nil || p.Param.Value == "PWD" {
		return unknown
	}
	value := cmp.Or(w.assigned[p.Param.Value], environ.Get(w.env, p.Param.Value))
	if p.Exp != nil && p.Exp.Word != nil && value == "" {
		value = w.expand(p.Exp.Word.Parts)
	}
	return cmp.Or(value, unknown)
}

func identifiers(text string) []string {
	words := strings.FieldsFunc(text, func(r rune) bool { return r != '_' && !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	return slices.DeleteFunc(words, func(word string) bool { return !environ.IsName(word) })
}
