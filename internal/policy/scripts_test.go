package policy

import (
	"testing"

	"example.com/dagrun/plan"
)

func TestWhatAScriptMayDoWithAValue(t *testing.T) {
	const text, programs, code = "handles text", "starts programs", "runs values"
	judge := func(c plan.Command) string {
		switch runs, plain := runsValues(c, ""), onlyHandlesText(c, ""); {
		case runs && plain:
			return "both"
		case runs:
			return code
		case plain:
			return text
		}
		return programs
	}
	for want, scripts := range map[string][]string{
		text: {
			`echo "$V" > report.md`, `printf '%s\n' "${V}" | tee out | wc -l`, "cat > a <<END\n$V\nEND",
			`if [ -n "$V" ]; then echo "$(cat a)"; fi`, `echo "$V" | jq .name`, `grep -q ok <<< "$V"`,
		},
		programs: {
			`go build -ldflags "-X main.v=$V" .`, `python3 build.py "$V"`, `python3 -m pytest`, `./deploy.sh "$V"`, `sudo make V="$V"`, `cp -R . -t out`,
			`echo $((V + 1))`, `echo "${V@P}"`, `echo "${a[$V]}"`, `printf "$V"`, `[ $V ]`, `test -v "$V"`, `test "$A" "$B"`, `[[ $V -eq 1 ]]`,
			`echo x > "$V"`, `tee "$V"`, `echo "$(make)"`, `echo() { make; }; echo`,
		},
		code: {
			`bash -c "$V"`, `eval "$V"`, `$V`, `"$V" --flag`, `echo "$V" | sh`, `echo "$V" | sudo -E /bin/bash`, `sh <<< "$V"`, `python3.12 -c "$V"`,
			`. <(echo "$V")`, `timeout 5 $V`, `ssh host "$V"`, `docker run img sh -c "$V"`, `echo "$V" | xargs -I{} sh -c {}`, `b\ash "$V"`,
			`echo "$V" > x.sh && bash ./x.sh`, `echo "$V" | tee x; chmod +x x; ./x`, `echo "$(eval "$V")"`, `echo "$V" | bash /dev/stdin`,
			"#!/usr/bin/env python3\nprint(1)",
		},
	} {
		for _, script := range scripts {
			if got := judge(plan.Command{Script: script}); got != want {
				t.Errorf("%s: %s, want %s", script, got, want)
			}
		}
	}
	const value = "${{ tasks.a.output }}"
	for want, argvs := range map[string][][]string{
		text: {{"echo", value}}, programs: {{"git", "commit", "-m", value}}, code: {{value}, {"node", "-e", value}, {"env", "A=b", value}},
	} {
		for _, argv := range argvs {
			if got := judge(plan.Command{Argv: argv}); got != want {
				t.Errorf("%q: %s, want %s", argv, got, want)
			}
		}
	}
}
