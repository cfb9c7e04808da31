package planedit

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"example.com/dagrun/plan"
)

func script(text string) plan.Command   { return plan.Command{Script: text} }
func argv(words ...string) plan.Command { return plan.Command{Argv: words} }

func command(task string, was, run plan.Command) []Amendment {
	return []Amendment{{Task: task, Was: was, Run: run}}
}

func setEnv(task, value string) []Amendment {
	return []Amendment{{Task: task, Env: map[string]string{"K": value}}}
}

func write(t *testing.T, dir, name, text string) string {
	t.Helper()
	file := filepath.Join(dir, name)
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return file
}

// sides reads a text in which «old→new» marks each change.
func sides(marked string) (before, after string) {
	for {
		same, rest, found := strings.Cut(marked, "«")
		before, after = before+same, after+same
		if !found {
			return before, after
		}
		change, rest, _ := strings.Cut(rest, "»")
		from, to, _ := strings.Cut(change, "→")
		before, after, marked = before+from, after+to, rest
	}
}

var (
	xToY   = command("a", script("x"), script("y"))
	setK   = setEnv("a", "v")
	layout = []struct {
		name, text string
		amendments []Amendment
	}{
		{"plain", "# é\ntasks:\n  - id: a\n    run: go  «vet→test» . # why\n", command("a", script("go  vet ."), script("go  test ."))},
		{"needs quotes", "tasks:\n- id: a\n  run: «x→'echo a: b'» # why\n", command("a", script("x"), script("echo a: b"))},
		{"single quotes", "tasks:\n- id: a\n  run: '«x→it''s»'\n", command("a", script("x"), script("it's"))},
		{"double quotes", "tasks:\n- id: a\n  run: \"«x→\\\"y\\\"»\"\n", command("a", script("x"), script(`"y"`))},
		{"flow", "tasks: [{description: é, id: a, run: «x→'y, z'»}]", command("a", script("x"), script("y, z"))},
		{"block", "tasks:\n- id: a\n  run: | # why\n     x\n\n     «x→y»\n     # z\n\n  # end\n",
			command("a", script("x\n\nx\n# z\n"), script("x\n\ny\n# z\n"))},
		{"block gains lines", "tasks:\n- id: a\n  run: |\n«→    w\n»    x\n  \n    y\n«→      z\n»- {id: b, run: x}\n",
			command("a", script("x\n\ny\n"), script("w\nx\n\ny\n  z\n"))},
		{"block loses its last newline", "tasks:\n- id: a\n  run: |«→-»\n    «x→y»\n", command("a", script("x\n"), script("y"))},
		{"folded", "tasks:\n- id: a\n  run: >-\n    cc -a\n    «-a→-b -c»\n    -d\n", command("a", script("cc -a -a -d"), script("cc -a -b -c -d"))},
		{"becomes a block", "tasks:\n- id: a\n  run: «x # why→|- # why\n    y\n    z»\n", command("a", script("x"), script("y\nz"))},
		{"flow argv", "tasks:\n- id: a\n  run: [go, «→-C, lib, »test, «-v, →»., '«0→1»']\n",
			command("a", argv("go", "test", "-v", ".", "0"), argv("go", "-C", "lib", "test", ".", "1"))},
		{"block argv", "tasks:\n- id: a\n  run:\n    - cc # one\n«    - -x # two\n→»    - f # three\n«→    - g\n»",
			command("a", argv("cc", "-x", "f"), argv("cc", "f", "g"))},
		{"argv to script", "tasks:\n- id: a\n  run:« # why\n  - x→ y # why»\n", command("a", argv("x"), script("y"))},
		{"script to argv", "tasks:\n- id: a\n  run: «x→[y, \"a b\"]»\n", command("a", script("x"), argv("y", "a b"))},
		{"json", "// c\n{\"tasks\": [{\"id\": \"a\", /* d */ \"run\": \"«x→y\\nz»\",}]} // e", command("a", script("x"), script("y\nz"))},
		{"json argv", "{\"tasks\": [{\"id\": \"a\", \"run\": [\n\t\"x\"«,→» // one\n«\t\"y\"\n→»]}]}", command("a", argv("x", "y"), argv("x"))},
		{"json env", "{\"tasks\": [{\n\t\"id\": \"a\",\n\t\"run\": \"x\"«→,» // c\n«→\t\"env\": {\"K\": \"v\"}\n»}]}", setK},
		{"new env", "tasks:\n  - id: a\n    run: |\n      x\n«→    env:\n      K: v\n»\n    # c\n    once: true\n", setK},
		{"new env in flow", "tasks:\n- {id: a, run: x«→, env: {K: v}»}\n", setK},
		{"new variable", "tasks:\n- id: a\n  env:\n      J: 1 # c\n«→      K: v\n»  run: x\n", setK},
		{"empty env", "tasks:\n- id: a\n  env: {«→K: v»}\n  run: x\n", setK},
		{"empty variable", "tasks:\n- id: a\n  env:\n    K: «''→'v'»\n  run: x\n", setK},
		{"set variable", "tasks:\n- {id: a, run: x, env: {K: «1→'null'», L: 1}}\n", setEnv("a", "null")},
		{"overrides a merge", "env: &e {K: u}\ntasks:\n- id: a\n  run: x\n  env:\n    <<: *e\n«→    K: v\n»", setK},
		{"alias of one task", "x-run: &r «x→y»\ntasks:\n- {id: a, run: *r}\n", xToY},
		{"line ends", "\ufefftasks:\r\n- id: a\n  run: x\r\n«→  env:\r\n    K: v\r\n»# end", setK},
		{"subtask", "tasks:\n- {id: a, run: x}\n- {id: p, subtasks: [{id: a, run: «x→y»}]}\n", command("p/a", script("x"), script("y"))},
		{"round", "tasks:\n- {id: p, rounds: 3, subtasks: [{id: a, run: «x→y»}]}\n", command("p#2/a", script("x"), script("y"))},
		{"fallback", "tasks:\n- {id: p, run: x, fallback: [{id: a, run: «x→y»}]}\n", xToY},
		{"matrix", "tasks:\n- {id: a, matrix: {N: [1, 2]}, run: «x→y»}\n",
			append(command("a[1]", script("x"), script("y")), command("a[2]", script("x"), script("y"))...)},
		{"run-time matrix", "tasks:\n- {id: l, run: x}\n- {id: p, matrix: {N: '${{ tasks.l.output }}'}, subtasks: [{id: a, run: «x→y»}]}\n",
			command("p[b/c]/a", script("x"), script("y"))},
		{"in turn", "tasks:\n- id: b\n  run: x\n«→  env:\n    K: v\n»- {id: a, run: «x→z»}\n",
			append(setEnv("b", "v"), xToY[0], Amendment{Task: "a", Was: script("y"), Run: script("z")})},
	}
)

func TestOnlyTheChangeIsWritten(t *testing.T) {
	for _, c := range layout {
		t.Run(c.name, func(t *testing.T) {
			before, after := sides(c.text)
			file := write(t, t.TempDir(), "plan", before)
			edits, err := Amend(file, c.amendments)
			if err != nil || len(edits) != 1 {
				t.Fatalf("got %d edits, error %v", len(edits), err)
			}
			if got := edits[0]; got.File != file || string(got.Old) != before || string(got.New) != after {
				t.Errorf("%s became\n%s\nwant\n%s", got.File, got.New, after)
			}
			if onDisk, _ := os.ReadFile(file); string(onDisk) != before {
				t.Error("the file was written")
			}
		})
	}
}

func TestIncludedPlanInUTF16(t *testing.T) {
	dir := t.TempDir()
	encode := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String
	before, _ := encode("tasks: [{id: a, matrix: {OS: [linux]}, run: x}]")
	after, _ := encode("tasks: [{id: a, matrix: {OS: [linux]}, run: y}]")
	lib := write(t, dir, "lib.yaml", before)
	write(t, dir, "plan.yaml", "tasks: [{id: lib, plan: lib.yaml}]")
	t.Chdir(dir)
	edits, err := Amend("plan.yaml", command("lib/a[linux]", script("x"), script("y")))
	if err != nil || len(edits) != 1 || edits[0].File != lib || string(edits[0].New) != after {
		t.Fatalf("got %q, error %v", edits, err)
	}
}

func TestRefusals(t *testing.T) {
	for _, c := range []struct {
		text, want string
		amendments []Amendment
	}{
		{"tasks: [{id: a, run: &r x}, {id: b, run: *r}]", "alias", xToY},
		{"tasks: [{id: b, run: &r x}, {id: a, run: *r}]", "alias", xToY},
		{"x-t: &t {run: x, env: {J: 1}}\ntasks: [{id: a, <<: *t}, {id: b, <<: *t}]", "alias", setK},
		{"tasks: [{id: b, run: x}]", "not written in", xToY},
		{"tasks: [{id: a, run: z}]", "not the one that ran", xToY},
		{"tasks: [{id: a, group: true}]", `no "run"`, xToY},
		{"tasks: [{id: a, plan: lib.yaml, params: {P: x}}]", "references", command("a/b", script("x"), script("y"))},
		{"tasks: [{id: a, matrix: {N: [1, 2]}, run: x}]", "another value of K", append(setEnv("a[1]", "u"), setEnv("a[2]", "v")...)},
	} {
		dir := t.TempDir()
		write(t, dir, "lib.yaml", "params: {P: p}\ntasks: [{id: b, run: '${{ params.P }}'}]")
		_, err := Amend(write(t, dir, "plan.yaml", c.text), c.amendments)
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got error %v, want %q", c.text, err, c.want)
		}
	}
}

func TestAnyTextCanBeWritten(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"x", "y", " ", "\n", "\t", "\x1b", ": ", " #", "'", `"`, `\`, ",", "]", "}", "- ", "*", "&", "!", "|", "é", "null", "1.0"}
	text := func() (out string) {
		for range 1 + random.IntN(5) {
			out += pieces[random.IntN(len(pieces))]
		}
		return out
	}
	dir := t.TempDir()
	for _, c := range layout {
		before, _ := sides(c.text)
		file := write(t, dir, "plan", before)
		p, err := plan.Load(file)
		if err != nil {
			t.Fatal(err)
		}
		task := p.Tasks[0]
		for i := 0; i < 20 && !task.Run.IsZero() && task.Matrix == nil; i++ {
			run := []plan.Command{script(text()), argv(text(), "x", text())}[i%2]
			value := text()
			edits, err := Amend(file, []Amendment{{Task: task.ID, Was: task.Run, Run: run, Env: map[string]string{"K": value}}})
			if err != nil {
				t.Fatalf("%s: writing %q and %q: %v", c.name, run, value, err)
			}
			got, err := plan.Parse(edits[0].New, file)
			if err != nil || !sameCommand(got.Tasks[0].Run, run) || got.Tasks[0].Env["K"] != value {
				t.Fatalf("%s: writing %q and %q gave\n%s", c.name, run, value, edits[0].New)
			}
			if strings.Contains(before, "# why") && !strings.Contains(string(edits[0].New), "# why") {
				t.Fatalf("%s: the comment is gone from\n%s", c.name, edits[0].New)
			}
		}
	}
}
