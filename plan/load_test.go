package plan_test

import (
	stdjson "encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/google/jsonschema-go/jsonschema"
	"golang.org/x/text/encoding/unicode"

	"example.com/dagrun/internal/fields"
	"example.com/dagrun/internal/flatten"
	"example.com/dagrun/internal/must"
	"example.com/dagrun/internal/textfile"
	"example.com/dagrun/plan"
)

func parse(t testing.TB, name, text string) *plan.Plan {
	t.Helper()
	p, err := plan.Parse([]byte(text), name)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func encode(t testing.TB, v any) string {
	t.Helper()
	data, err := json.Marshal(v, json.Deterministic(true))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const clean = `{"tasks":[{"id":"1.10","run":"a\nb\n","env":{"A":"no","B":"007","C":"1.10","D":""}},{"id":"é 2","dependencies":["1.10"],"run":["x","1"]}]}`
	const asYAML = "tasks:\n  - id: 1.10\n    run: |\n      a\n      b\n    env: {A: no, B: 007, C: 1.10, D: }\n  - id: é 2\n    dependencies: 1.10\n    run: [x, 1]\n"
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(asYAML, "\n", "\r\n"))
	for name, text := range map[string]string{
		"clean.JSON":    clean,
		"bom.json":      "\ufeff" + clean,
		"comments.json": "// top\n" + strings.Replace(clean, `}]}`, `, /* [{ */ },],} // end`, 1),
		"numbers.json":  strings.ReplaceAll(clean, `"1.10"`, `1.10`),
		"crlf.json":     strings.ReplaceAll(clean, `\n`, `\r\n`),
		"clean.yml":     asYAML,
		"marked.yaml":   "---\n" + asYAML + "---\n",
		"utf16.yaml":    utf16,
		"stdin":         asYAML,
		"-":             " " + clean,
	} {
		t.Run(name, func(t *testing.T) { must.Equal(t, encode(t, parse(t, name, text)), clean) })
	}
}

func TestAnchorsAndMergeKeys(t *testing.T) {
	p := parse(t, "plan.yaml", `
x-one: &one {dir: one, pool: p}
x-two: &two {dir: two, shell: sh}
tasks:
  - {<<: [*one, *two], id: a, pool: own, run: &cmd make}
  - {id: b, run: *cmd}`)
	must.Equal(t, encode(t, p.Tasks), `[{"id":"a","run":"make","dir":"one","shell":"sh","pool":"own"},{"id":"b","run":"make"}]`)
}

func TestMistakesNameThePlaceTheCauseAndTheFix(t *testing.T) {
	bomb := "x-0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 12; i++ {
		bomb += fmt.Sprintf("x-%d: &a%d [%s]\n", i, i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 9))
	}
	for _, c := range [][3]string{
		{"p.json", "{\"tasks\": [\n  {\"id\": \"é\", \"depends_on\": []}]}", `p.json:2:15: unknown field "depends_on"; dagrun calls it "dependencies"`},
		{"p.yaml", "tasks: [{id: a, deps: b}]", `calls it "dependencies"`},
		{"p.yaml", "tasks: [{id: a, needs: b}]", `calls it "dependencies"`},
		{"p.yaml", "tasks: [{id: a, cmd: b}]", `calls it "run"`},
		{"p.yaml", "tasks: [{id: a, command: b}]", `calls it "run"`},
		{"p.yaml", "steps: []", `calls it "tasks"`},
		{"p.yaml", "tasks: [{id: a, steps: b}]", `calls it "subtasks"`},
		{"p.yaml", "tasks: [{id: a, retry: {atempts: 2}}]", `p.yaml:1:25: unknown field "atempts"; did you mean "attempts"?`},
		{"p.yaml", "tasks: [{id: a, origin: {model: false}}]", `unknown field "origin"`},
		{"p.yaml", "flat: true", `unknown field "flat"`},
		{"p.json", `{"tasks": [], "tasks": []}`, `p.json:1:15: "tasks" is given twice`},
		{"p.yaml", "env:\n  A: 1\n  A: 2", `p.yaml:3:3: "A" is given twice`},
		{"p.yaml", "tasks:\n  - id: a\n    when: ! test -f x", `p.yaml:3:11: "!" starts a YAML tag`},
		{"p.yaml", "tasks:\n  - id: é\n    when: &w ! test -f x", `starts a YAML tag`},
		{"p.yaml", "tasks:\n  - {id: é, run: !foo bar}", `starts a YAML tag`},
		{"p.yaml", "tasks:\n  - id: a\n    run: echo a: b", `put quotes around`},
		{"p.yaml", "env: {É: 1, TAGS: a,b}", `p.yaml:1:21: "b" has no ": VALUE"`},
		{"p.yaml", "tasks:\n\t- id: a", `indent with spaces`},
		{"p.yaml", "tasks: []\n---\ntasks: []", `p.yaml:3:1: a second YAML document`},
		{"p.yaml", "tasks:\n  build: {run: x}", `tasks must be a list of tasks, each with an "id", not a mapping`},
		{"p.yaml", "tasks: [{id: a, timeout: soon}]", `p.yaml:1:26: timeout: "soon" is not a duration`},
		{"p.yaml", "tasks: [{id: a, timeout: -1}]", `is not a duration`},
		{"p.yaml", "tasks: [{id: a, once: maybe}]", `neither true nor false`},
		{"p.yaml", "tasks: [{id: a, complexity: 1.5}]", `not a whole number`},
		{"p.yaml", "# nothing", `only comments`},
		{"p.yaml", "goal: x\ntasks: [{id: caf\xe9}]", `p.yaml:2:17: not valid YAML`},
		{"p.json", "{\"goal\": \"caf\xe9\"}", `save the file as UTF-8`},
		{"p.json", " \n", `the file is empty`},
		{"p.json", "[]", `must be a mapping with "tasks", not a list`},
		{"p.json", "{\"tasks\": [\n{\"id\": \"a\" \"run\": 1}]}", `p.json:2:12: not valid JSON`},
		{"p.json", `{"tasks": []} {}`, `not valid JSON`},
		{"p.json", `{"version": 2, "novelty": 1}`, `p.json:1:13: the plan has format version 2`},
		{"p.json", `{"tasks": [` + strings.Repeat("{},", 5000) + "{}]}", `more than 1000 tasks have no "id"`},
		{"p.yaml", bomb, `aliases expand to more than`},
		{"p.yaml", "x-a: &a [*a]", `alias contains itself`},
		{"p.json", `{"tasks": [{"args": {"a": ` + strings.Repeat("[", 5000), `nest more than`},
		{"p.json", "//\n" + strings.Repeat("[", 5_000_000), `nest more than`},
	} {
		_, err := plan.Parse([]byte(c[1]), c[0])
		if _, ok := errors.AsType[plan.Diagnostics](err); !ok {
			t.Errorf("%.60q gave %v", c[1], err)
		}
		must.Contain(t, err, c[2])
	}
}

const everyField = `
version: 1
goal: "yes: no"
$schema: s.json
params: {A: {description: d, default: "1.10", enum: ["1.10", "no"]}, B: {}}
secrets: [S]
env: {E: "007", F: "", G: "null", H: " lead\n", I: "<<", J: "! x"}
pools: {p: 1}
targets: [a]
tools: {t: {description: d, parameters: {type: object}, returns: {type: object}, run: [x], env: {A: b}, dir: d, timeout: 1.5, read_only: true}}
builtins: [http]
hosts: [example.com]
mcp: {m: {run: [x], env: {A: b}}}
tasks:
  - {id: a, description: d, after: [b], tool: t, args: {n: 9007199254740993, f: 0.5, o: {l: [true, null, "3"]}}, x-mine: [1]}
  - {id: b, run: "x\ny\n", shell: sh, dir: d, pool: p, queue: q, when: w, confirm: c, sources: [s], generates: [g], timeout: 90s,
     retry: {attempts: 2, delay: 1s}, check: {run: c, every: 1, timeout: 2}, expect: e, cleanup: c, undo: u, estimate: 1, complexity: 2,
     replaceable: true, optional: true, always: true, once: true, secret: true, interactive: true,
     matrix: {Z: [1, 2], A: "${{ params.A }}", exclude: [{Z: 1}]}, fallback: [{id: f, prompt: p}]}
  - {id: c, rounds: 2, subtasks: [{id: s, group: true, dependencies: [a]}]}
  - {id: d, plan: other.yaml, params: {X: {default: y}}}`

func TestWhatIsWrittenReadsBackTheSame(t *testing.T) {
	p := parse(t, "plan.yaml", everyField)
	want := encode(t, p)
	must.Contain(t, want, `"n":9007199254740993`)
	must.Contain(t, want, `"matrix":{"Z":["1","2"],"A":`)
	for _, name := range []string{"again.json", "again.yaml"} {
		data, err := plan.Marshal(p, textfile.IsYAML(name))
		must.Equal(t, err, nil)
		must.Equal(t, encode(t, parse(t, name, string(data))), want)
	}
	var again plan.Plan
	data, err := stdjson.Marshal(p)
	must.Equal(t, errors.Join(err, stdjson.Unmarshal(data, &again)), nil)
	must.Equal(t, encode(t, &again), want)
}

func TestTheSchemaAcceptsEveryFieldAndNoOther(t *testing.T) {
	data, err := plan.Schema()
	var schema jsonschema.Schema
	must.Equal(t, errors.Join(err, stdjson.Unmarshal(data, &schema)), nil)
	resolved, err := schema.Resolve(nil)
	must.Equal(t, err, nil)
	for text, valid := range map[string]bool{
		encode(t, parse(t, "plan.yaml", everyField)):                               true,
		`{"tasks": [{"id": 1, "dependencies": "a", "retry": 3, "check": "true"}]}`: true,
		`{"tasks": [{"id": "a", "subtasks": [{"id": "b", "cmd": "x"}]}]}`:          false,
		`{"tasks": [{"id": "a", "origin": {}}]}`:                                   false,
		`{"tasks": [{"run": "x"}]}`:                                                false,
	} {
		var instance any
		must.Equal(t, stdjson.Unmarshal([]byte(text), &instance), nil)
		if err := resolved.Validate(instance); (err == nil) != valid {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestARewriteReachesEveryTextAndLeavesTheOriginal(t *testing.T) {
	p := parse(t, "plan.yaml", strings.NewReplacer("{id: c,", "{id: c,", "{id: d,", "{id: d,", // ids are not rewritten
		": d,", ": MARK,", "[x]", "[MARK]", ": b}", ": MARK}", ": c,", ": MARK,", `"3"`, "MARK", "prompt: p", "prompt: MARK").Replace(everyField))
	before := encode(t, p)
	must.Equal(t, encode(t, fields.RewritePlan(p, func(text string) string { return strings.ReplaceAll(text, "MARK", "GONE") })), strings.ReplaceAll(before, "MARK", "GONE"))
	must.Equal(t, encode(t, p), before)

	anchored := parse(t, "plan.yaml", "x-env: &env {KEY: MARK}\nx-other: 1\nenv: *env\ntasks: []")
	must.Equal(t, encode(t, fields.RewritePlan(anchored, func(text string) string { return strings.ReplaceAll(text, "MARK", "GONE") })), `{"env":{"KEY":"GONE"},"tasks":[],"x-env":null,"x-other":1}`)
}

// Any input is refused with a position, or gives a plan that flattens and reads back the same.
func FuzzParse(f *testing.F) {
	f.Add(everyField, true)
	f.Add(encode(f, parse(f, "plan.yaml", everyField)), false)
	f.Add("// c\n{\"tasks\": [{\"id\": 1,},]}", false)
	f.Add("x-a: &a {id: a}\ntasks: [{<<: *a}, *a]", true)
	f.Fuzz(func(t *testing.T, text string, asYAML bool) {
		name := map[bool]string{true: "p.yaml", false: "p.json"}[asYAML]
		p, err := plan.Parse([]byte(text), name)
		if problems, ok := errors.AsType[plan.Diagnostics](err); err != nil {
			if !ok || problems[0].File == "" {
				t.Fatalf("no place: %v", err)
			}
			return
		}
		data, err := plan.Marshal(p, asYAML)
		if err != nil {
			t.Fatal(err)
		}
		again, err := plan.Marshal(parse(t, name, string(data)), asYAML)
		if err != nil || !strings.Contains(text, `\r`) && string(again) != string(data) {
			t.Fatalf("%s\nbecame\n%s\n%v", data, again, err)
		}
		if !strings.Contains(string(data), "plan") { // an include would read any file
			_, _ = flatten.Plan(p)
		}
	})
}
