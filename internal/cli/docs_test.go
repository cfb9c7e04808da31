//go:build unix

package cli_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"mvdan.cc/sh/v3/shell"

	"example.com/dagrun"
	"example.com/dagrun/internal/cli"
	"example.com/dagrun/plan"
)

const projectRoot = "../.."

// block is a fenced block of a page. A comment just above it may say "save" (it is the page's
// plan.yaml), "run: COMMAND" (save it, and run that) or "run" (run it as a script).
type block struct{ directive, language, text string }

func pages(t *testing.T) map[string]string {
	paths, _ := filepath.Glob(projectRoot + "/docs/*.md")
	texts := map[string]string{}
	for _, path := range append(paths, projectRoot+"/README.md") {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		texts[path] = string(text)
	}
	return texts
}

func blocksOf(page string) (blocks []block) {
	for _, match := range regexp.MustCompile("(?ms)^(?:<!-- ([^\n]*) -->\n)?```(\\w*)\n(.*?)^```$").FindAllStringSubmatch(page, -1) {
		blocks = append(blocks, block{match[1], match[2], match[3]})
	}
	return blocks
}

func inFolder(t *testing.T, dir string, env []string, argv ...string) {
	t.Helper()
	command := exec.Command(argv[0], argv[1:]...)
	command.Dir, command.Env = dir, env
	if out, err := command.CombinedOutput(); err != nil {
		t.Errorf("%q: %v\n%s", argv, err, out)
	}
}

// Every plan in the docs validates, every command line parses, and the marked ones run.
func TestDocs(t *testing.T) {
	for path, page := range pages(t) {
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			dir, env := t.TempDir(), []string{"PATH=" + os.Getenv("PATH"), "GORACE=atexit_sleep_ms=0", "DAGRUN_CACHE_DIR=" + t.TempDir()}
			for _, b := range blocksOf(page) {
				script, runs := strings.CutPrefix(b.directive, "run")
				switch b.language {
				case "yaml":
					checkPlan(t, b.text)
					if err := os.WriteFile(filepath.Join(dir, "plan.yaml"), []byte(b.text), 0o600); err != nil {
						t.Fatal(err)
					}
				case "sh":
					checkCommands(t, b.text)
					script = b.text
				}
				if runs {
					inFolder(t, dir, env, "bash", "-ec", strings.TrimPrefix(script, ": "))
				}
			}
		})
	}
}

func checkPlan(t *testing.T, text string) {
	if strings.HasPrefix(strings.TrimSpace(text), "- ") {
		text = "tasks:\n" + text
	}
	p, err := plan.Parse([]byte(text), "plan.yaml")
	if err == nil {
		err = dagrun.Validate(p, dagrun.Options{}).Err()
	}
	if problems, _ := errors.AsType[plan.Diagnostics](err); err != nil && (len(problems) != 1 || problems[0].Code != "unreadable") { // an include
		t.Errorf("%v\n%s", err, text)
	}
}

func checkCommands(t *testing.T, script string) {
	for line := range strings.Lines(strings.ReplaceAll(script, "\\\n", " ")) {
		line, found := strings.CutPrefix(strings.Replace(strings.TrimSpace(line), "go run ./cmd/dagrun ", "dagrun ", 1), "dagrun ")
		if !found {
			continue
		}
		line = regexp.MustCompile(`\s+[#|>&].*`).ReplaceAllString(line, "")
		words, err := shell.Fields(line, func(string) string { return "x" })
		if err == nil {
			root := cli.Root()
			root.InitDefaultCompletionCmd()
			var command *cobra.Command
			if command, words, err = root.Find(words); err == nil {
				err = command.ParseFlags(words)
			}
		}
		if err != nil {
			t.Errorf("dagrun %s: %v", line, err)
		}
	}
}

func TestEveryFlagAndFieldIsInTheDocs(t *testing.T) {
	all := ""
	for _, page := range pages(t) {
		all += page
	}
	for _, command := range cli.Root().Commands() {
		command.Flags().VisitAll(func(flag *pflag.Flag) {
			if !strings.Contains(all, "--"+flag.Name) && (flag.Shorthand == "" || !strings.Contains(all, "`-"+flag.Shorthand)) {
				t.Errorf("dagrun %s --%s is not in the docs", command.Name(), flag.Name)
			}
		})
	}
	schema, _ := plan.Schema()
	for _, match := range regexp.MustCompile(`"(\w+)": \{\s*"allOf"`).FindAllStringSubmatch(string(schema), -1) {
		if !regexp.MustCompile("[`{ ]" + match[1] + "[`:,}]").MatchString(all) {
			t.Errorf("the field %s is not in the docs", match[1])
		}
	}
}

func TestLinksInTheDocsLeadSomewhere(t *testing.T) {
	for path, page := range pages(t) {
		for _, match := range regexp.MustCompile(`\]\(([^):#]*)#?([^):]*)\)`).FindAllStringSubmatch(regexp.MustCompile("(?s)```.*?```").ReplaceAllString(page, ""), -1) {
			target := path
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(path), match[1])
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", path, err)
			}
			text, _ := os.ReadFile(target)
			if match[2] != "" && !regexp.MustCompile(`(?mi)^#+ `+strings.ReplaceAll(match[2], "-", `\W+`)+"$").Match(text) {
				t.Errorf("%s: %s has no heading %q", path, target, match[2])
			}
		}
	}
}

// Each whole program in the docs runs in a module of its own.
func TestProgramsInTheDocs(t *testing.T) {
	root, _ := filepath.Abs(projectRoot)
	programs := 0
	for _, page := range pages(t) {
		for _, b := range blocksOf(page) {
			if b.language != "go" || !strings.HasPrefix(b.text, "package main") {
				continue
			}
			programs++
			dir := t.TempDir()
			requirements, err := os.ReadFile(root + "/go.mod")
			sums, _ := os.ReadFile(root + "/go.sum")
			module := strings.Replace(string(requirements), "module example.com/dagrun", "module user", 1) // so that nothing is downloaded
			if err = errors.Join(err, os.WriteFile(dir+"/go.mod", []byte(module), 0o600), os.WriteFile(dir+"/go.sum", sums, 0o600), os.WriteFile(dir+"/main.go", []byte(b.text), 0o600)); err != nil {
				t.Fatal(err)
			}
			inFolder(t, dir, nil, "go", "mod", "edit", "-require", "example.com/dagrun@v0.0.0", "-replace", "example.com/dagrun="+root)
			inFolder(t, dir, nil, "go", "run", ".")
		}
	}
	if programs < 2 {
		t.Errorf("found %d programs", programs)
	}
}
