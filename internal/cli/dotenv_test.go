//go:build unix

package cli_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"example.com/dagrun/internal/modeltest"
	"example.com/dagrun/internal/must"
	"example.com/dagrun/internal/sandbox"
)

func TestRepairIsShownNothingOfADotenvFile(t *testing.T) {
	t.Parallel()
	if _, err := sandbox.Available(); err != nil {
		t.Skip(err)
	}
	dir := t.TempDir()
	for name, text := range map[string]string{
		"plan.yaml": "dotenv: settings\ntasks: [{id: a, dotenv: own, run: test -e ok}]",
		"settings":  "CUSTOMER=unrecognised-one",
		"own":       "TENANT=unrecognised-two",
	} {
		must.Pass(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	var mu sync.Mutex
	var sent []string
	server := modeltest.New(t, func(request modeltest.Request) modeltest.Reply {
		mu.Lock()
		defer mu.Unlock()
		if sent = append(sent, request.Text()); len(sent) > 1 {
			return modeltest.Text(`{"reason": "enough", "decision": "abort", "tasks": []}`)
		}
		return modeltest.Calls(
			modeltest.Call{Name: "run", Args: `{"script": "echo looked-$((1 + 1)) $CUSTOMER $TENANT; cat settings own"}`},
			modeltest.Call{Name: "read_file", Args: `{"path": "settings"}`},
		)
	})
	command := exec.Command("dagrun", "exec", "--replan")
	command.Dir = dir
	command.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "OPENAI_BASE_URL=" + server.URL, "DAGRUN_MODEL=scripted"}
	printed, _ := command.CombinedOutput()
	mu.Lock()
	defer mu.Unlock()
	if all := strings.Join(sent, "\n"); !strings.Contains(all, "looked-2") || strings.Contains(all, "unrecognised") {
		t.Errorf("the model was sent:\n%s\nand dagrun printed:\n%s", all, printed)
	}
}
