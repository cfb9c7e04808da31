//go:build unix

package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"example.com/dagrun"
	"example.com/dagrun/internal/journal"
	"example.com/dagrun/internal/must"
	"example.com/dagrun/plan"
)

// The two plans mean the same, and write savedResult to "dé jà/out".
const (
	savedYAML = `# a comment
x-common: &common
  dir: dé jà
  env: {FLAG: no, VERSION: 1.10}
tasks:
  - {id: no, run: mkdir "dé jà"}
  - <<: *common
    id: 1.10
    dependencies: no
    run: |
      echo "$FLAG" \
        "$VERSION"
      cat <<END
      é
      END
  - id: dé jà
    dependencies: [1.10]
    env:
      GOT: ${{ tasks['1.10'].output }}
    run: echo "$GOT" >"dé jà/out"
`
	savedJSON = `// a comment
{"tasks": [
  {"id": "no", "run": ["mkdir", "dé jà"]}, /* another */
  {"id": 1.10, "dependencies": "no", "dir": "dé jà", "env": {"FLAG": "no", "VERSION": 1.10},
   "run": "echo \"$FLAG\" \\\n  \"$VERSION\"\ncat <<END\né\nEND\n"},
  {"id": "dé jà", "dependencies": [1.10,], "env": {"GOT": "${{ tasks['1.10'].output }}"}, "run": "echo \"$GOT\" >\"dé jà/out\"",},
],}
`
	savedResult = "no 1.10\né\n"
)

func (p *project) execFile(name, text string) error {
	p.write(name, text)
	loaded, err := plan.Load(p.path(name))
	if err == nil {
		p.result, err = dagrun.Exec(p.t.Context(), loaded, p.watched(dagrun.Options{}))
	}
	return err
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	crlf := strings.NewReplacer("\n", "\r\n", `\n`, `\r\n`).Replace
	utf16 := func(order unicode.Endianness) func(string) string {
		return func(text string) string {
			encoded, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(crlf(text))
			must.Pass(t, err)
			return encoded
		}
	}
	for form, save := range map[string]func(string) string{
		"clean":            strings.Clone,
		"no final newline": strings.TrimSpace,
		"BOM":              func(text string) string { return "\ufeff" + text },
		"CRLF":             crlf,
		"UTF-16LE":         utf16(unicode.LittleEndian),
		"UTF-16BE":         utf16(unicode.BigEndian),
	} {
		for name, text := range map[string]string{"mön plan.YML": savedYAML, "plan.json": savedJSON} {
			t.Run(form+" "+name, func(t *testing.T) {
				p := newProject(t, "")
				p.succeeds(p.execFile(name, save(text)))
				p.wantStarted("1.10", "dé jà", "no")
				p.wantFile("dé jà/out", savedResult)
			})
		}
	}
}

func TestMistakesInFilesAreNamed(t *testing.T) {
	for text, cause := range map[string]string{
		`tasks: [{id: a, run: x, depends_on: []}]`:       `"dependencies"`,
		`tasks: [{id: a, run: x, deps: []}]`:             `"dependencies"`,
		`tasks: [{id: a, run: x, needs: []}]`:            `"dependencies"`,
		`tasks: [{id: a, cmd: x}]`:                       `"run"`,
		`tasks: [{id: a, command: x}]`:                   `"run"`,
		`steps: [{id: a, run: x}]`:                       `"tasks"`,
		`tasks: [{id: a, run: x, run: y}]`:               `"run"`,
		"tasks:\n- id: a\n  run: x\n  when: ! test -f x": "tag",
		"goal:\u00a0Ship\ntasks: []":                     "no-break space",
		"tasks:\n\t- id: a":                              "tab",
		"tasks: [{id: caf\xe9, run: x}]":                 "UTF-8",
		"version: 2\ntasks: [{id: a, run: x}]":           "version",
		"":                                               "empty",
	} {
		p := newProject(t, text)
		p.fails(p.exec(dagrun.Options{}), cause)
	}
}

func TestIDsNeitherEscapeTheStateFolderNorCollide(t *testing.T) {
	ids := []string{"../../../../escape", "..", "/escape", "Build", "build", "BUILD", "é", "e\u0301", "a:b", "a*b", strings.Repeat("long", 60)}
	text := "tasks:\n"
	for _, id := range ids {
		text += `- {id: "` + id + `", run: [echo, "` + id + `"]}` + "\n"
	}
	p := newProject(t, text)
	p.succeeds(p.exec(dagrun.Options{}))
	store, names := journal.Store{Dir: p.path(".dagrun")}, map[string]bool{}
	for _, id := range ids {
		path := store.LogPath(p.result.RunID, id, false)
		said, err := os.ReadFile(path)
		if names[strings.ToLower(path)] = true; err != nil || string(said) != id+"\n" || filepath.Dir(filepath.Dir(path)) != store.RunDir(p.result.RunID) {
			t.Errorf("the log of %q is %s, and holds %q: %v", id, path, said, err)
		}
	}
	if len(names) != len(ids) {
		t.Errorf("%d tasks share %d names", len(ids), len(names))
	}
}

// testdata/v1 is a folder as version 1 left it, after a run that failed. It is never written again.
func TestVersion1StillOpens(t *testing.T) {
	p := &project{t: t, dir: t.TempDir()}
	must.Pass(t, os.CopyFS(p.dir, os.DirFS("../../testdata/v1")))
	must.Pass(t, os.Rename(p.path("state"), p.path(".dagrun")))

	if run := p.latestRun(); run.Status != plan.Failed || run.Cause != "deploy" || len(run.Revisions) != 2 {
		t.Fatalf("the run is %s because of %q, with %d patches", run.Status, run.Cause, len(run.Revisions))
	}
	var remembered []string
	for _, task := range dagrun.ReadStats(dagrun.Options{StateDir: p.path(".dagrun")}).Slowest {
		remembered = append(remembered, task.Task)
	}
	if !slices.Contains(remembered, "version") {
		t.Errorf("history has durations of %q", remembered)
	}

	p.write("mended", "")
	given := dagrun.Options{Yes: true, Environ: []string{"DEPLOY_TOKEN=another-token"}}
	p.succeeds(p.resume(given))
	p.wantStarted("deploy", "lock")
	p.wantFile("deployed", `prod 1.0 {"darwin":"darwin-1.0","linux":"linux-1.0"} from-mirror`+"\n")
	p.succeeds(p.undo(given))
	p.wantNoFile("deployed")
	p.succeeds(p.exec(given))
}
