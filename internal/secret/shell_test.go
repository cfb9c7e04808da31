package secret

import (
	"math/rand/v2"
	"os/exec"
	"strings"
	"testing"
)

func TestMaskWhatShellsPrint(t *testing.T) {
	pieces := strings.Split("'|''|\\|\"|$|`|!| |\t|\n|\r|\x01|\x1b|\x7f|\a|é|§|Ü|😀|\xff|#|~|=~|:|,|*|{|^|&|;|(|<|%", "|")
	random := rand.New(rand.NewPCG(1, 2))
	piece := func() string { return pieces[random.IntN(len(pieces))] }
	var values []string
	for _, p := range pieces {
		values = append(values, "Zq1"+p+"Zq2", p+"Zq1Zq2"+p)
	}
	for range 200 {
		values = append(values, piece()+"Zq1"+piece()+piece()+"Zq2"+piece()+"Zq3"+piece())
	}
	const trace = `(set -x; : "$V" "it's $V" "é$V"; X=$V); `
	for shell, script := range map[string]string{
		"bash": trace + `printf '%q\n' "$V" "a $V"; declare -p V; set | grep -a -A9 ^V=`,
		"dash": trace + `export -p; set`,
		"zsh":  trace + `printf '%q\n' "$V" "a $V"; typeset -p V`,
	} {
		for _, locale := range []string{"C", "C.UTF-8"} {
			t.Run(shell+"/"+locale, func(t *testing.T) {
				if _, err := exec.LookPath(shell); err != nil {
					t.Skip(err)
				}
				loop := `for V; do export V; ` + script + `; printf '\0'; done`
				cmd := exec.CommandContext(t.Context(), shell, append([]string{"-c", loop, shell}, values...)...)
				cmd.Env = []string{"PATH=/usr/bin:/bin", "LC_ALL=" + locale}
				out, err := cmd.CombinedOutput()
				printed := strings.Split(string(out), "\x00")
				if err != nil || len(printed) != len(values)+1 {
					t.Fatalf("%v: %s", err, out)
				}
				for i, value := range values {
					if got := masking(value).Mask(printed[i]); strings.Contains(got, "Zq") || !strings.Contains(got, mask) {
						t.Fatalf("%q is left in %q", value, got)
					}
				}
			})
		}
	}
}
