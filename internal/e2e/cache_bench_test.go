//go:build unix

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/dagrun"
	"example.com/dagrun/internal/cache"
	"example.com/dagrun/internal/must"
	"example.com/dagrun/plan"
	"example.com/dagrun/scheduler"
)

// BenchmarkRestore times a whole run that restores 6,000 files of 1 KiB, in 60 tasks that form ten chains.
func BenchmarkRestore(b *testing.B) {
	const tasks, chains = 60, 10
	dir := b.TempDir()
	var text strings.Builder
	text.WriteString("cache: true\ntasks:\n")
	for i := range tasks {
		folder, dependency := filepath.Join(dir, fmt.Sprint("p", i)), ""
		must.Pass(b, os.Mkdir(folder, 0o700))
		must.Pass(b, os.WriteFile(filepath.Join(folder, "src"), fmt.Appendf(nil, "%1024d", i), 0o600))
		if i >= chains {
			dependency = fmt.Sprint("p", i-chains)
		}
		fmt.Fprintf(&text, "- {id: p%d, dir: p%[1]d, dependencies: [%s], sources: [src], generates: [dist], run: %q}\n", i, dependency,
			`mkdir -p dist; text=$(<src); for i in {1..100}; do echo "$text$i" >dist/$i.js; done`)
	}
	must.Pass(b, os.WriteFile(filepath.Join(dir, "plan.yaml"), []byte(text.String()), 0o600))
	opts := dagrun.Options{Environ: []string{"PATH=" + os.Getenv("PATH"), cache.DirVariable + "=" + b.TempDir()}}
	run := func() *dagrun.Result {
		return must.Get(dagrun.Exec(b.Context(), must.Get(plan.Load(filepath.Join(dir, "plan.yaml"))), opts))
	}
	run()

	for _, c := range []struct{ name, lost string }{{"all files", "p*/dist"}, {"one file of each task", "p*/dist/1.js"}} {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				b.StopTimer()
				for _, path := range must.Get(filepath.Glob(filepath.Join(dir, c.lost))) {
					must.Pass(b, os.RemoveAll(path))
				}
				b.StartTimer()
				for task := range run().Tasks() {
					must.Equal(b, task.Restored, scheduler.LocalCache)
				}
			}
		})
	}
}
