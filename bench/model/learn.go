package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"example.com/dagrun"
	"example.com/dagrun/decompose"
	"example.com/dagrun/internal/history"
	"example.com/dagrun/llm"
	"example.com/dagrun/plan"
)

// operations are the tools that every goal of the learning measurement is offered.
func operations() []service {
	return []service{
		{"build_image", "Build the container image of a service from its latest commit", "service"},
		{"scan_image", "Scan the container image of a service for known vulnerabilities", "service"},
		{"restart_service", "Restart all instances of a service, one at a time", "service"},
		{"check_health", "Check the health of a service and report how many instances are up", "service"},
		{"fetch_logs", "Fetch the last hundred lines of the logs of a service", "service"},
		{"backup_database", "Back up a database to long-term storage", "database"},
		{"vacuum_database", "Vacuum a database to free its unused space", "database"},
		{"migrate_database", "Migrate a database to the newest schema", "database"},
		{"renew_certificate", "Renew the TLS certificate of a domain", "domain"},
		{"purge_cache", "Purge the cache of a domain at every edge location", "domain"},
		{"lookup_dns", "Look up the DNS records of a domain", "domain"},
		{"notify_team", "Notify a team in its chat channel that work is done", "team"},
	}
}

// family is goals that differ in their subject. The last also asks for more, to show whether learning hides a tool that is needed.
type family struct {
	text     string
	tools    []string
	subjects []string
	more     string
	moreTool string
}

// families are model-written.
func families() []family {
	return []family{
		{"Restart the service '%s', then check its health.", []string{"restart_service", "check_health"},
			[]string{"billing", "search", "gateway", "checkout"}, " Then fetch its logs.", "fetch_logs"},
		{"Back up the database '%s', then vacuum it.", []string{"backup_database", "vacuum_database"},
			[]string{"orders", "users", "inventory", "payments"}, " Then migrate it.", "migrate_database"},
		{"Renew the certificate of the domain '%s', then purge its cache.", []string{"renew_certificate", "purge_cache"},
			[]string{"shop.example", "blog.example", "docs.example", "mail.example"}, " Then look up its DNS records.", "lookup_dns"},
		{"Build the image of the service '%s', then scan it for vulnerabilities.", []string{"build_image", "scan_image"},
			[]string{"auth", "media", "reports", "worker"}, " Then restart the service.", "restart_service"},
	}
}

func (f family) goal(i int) (text string, calls []string) {
	text = fmt.Sprintf(f.text, f.subjects[i])
	for _, name := range f.tools {
		calls = append(calls, callName(name, f.subjects[i]))
	}
	if i == len(f.subjects)-1 {
		return text + f.more, append(calls, callName(f.moreTool, f.subjects[i]))
	}
	return text, calls
}

// teach puts the right plan for the first goal into a history, as if it had run.
func (f family) teach(stateDir string) {
	var tasks []plan.Task
	for i, name := range f.tools {
		s := where(operations(), func(s service) bool { return s.name == name })[0]
		task := plan.Task{ID: fmt.Sprint("t", i+1), Tool: name, Args: plan.Args{s.argument: f.subjects[0]}}
		if task.Description = strings.ReplaceAll(name, "_", " "); i > 0 {
			task.Dependencies = []string{tasks[i-1].ID}
		}
		tasks = append(tasks, task)
	}
	db := history.Open(stateDir, history.Options{Warn: func(text string) { fmt.Fprintln(os.Stderr, text) }})
	defer db.Close()
	text, _ := f.goal(0)
	db.RecordGoal(history.Goal{Text: text, Tasks: tasks, Tools: f.tools, Detail: decompose.DefaultDetail, Succeeded: true, Basis: []byte("[]")})
}

// The rows of the table.
const (
	firstGoal   = "first of its kind"
	sameGoal    = "identical, plan cache"
	withoutPast = "similar, no learning"
	withPast    = "similar, learning"
	// A weak model's first plan may run well and still be wrong. This row shows learning apart from that.
	withLesson = "similar, learning from a right plan"
)

func learnCommand(ctx context.Context, args []string, stdout io.Writer) error {
	flags, all := flag.NewFlagSet("learn [flags]", flag.ExitOnError), families()
	config := modelFlags(flags)
	count := flags.Int("n", len(all), "how many families of goals")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if flags.NArg() > 0 || *count < 1 || *count > len(all) {
		return fmt.Errorf("learn takes only flags, and -n is from 1 to %d", len(all))
	}
	results, err := inTempFolder(func(dir string) (map[string][]goalResult, error) {
		return measureLearning(ctx, *config, dir, all[:*count])
	})
	reportLearning(stdout, results)
	return err
}

// measureLearning keeps one history for all families, as a user would. Runs without learning neither read it nor add to it.
func measureLearning(ctx context.Context, config llm.Config, dir string, families []family) (map[string][]goalResult, error) {
	results := map[string][]goalResult{}
	taught := filepath.Join(dir, "taught")
	for _, f := range families {
		f.teach(taught)
		for i := range f.subjects {
			rows := []string{withoutPast, withPast, withLesson}
			if i == 0 {
				rows = []string{firstGoal, sameGoal}
			}
			for _, row := range rows {
				log := &callLog{}
				opts := dagrun.Options{Dir: dir, Model: config, NoLearn: row == withoutPast, NoCache: row != sameGoal}
				if row == withLesson {
					opts.StateDir = taught
				}
				for _, s := range operations() {
					opts.Tools = append(opts.Tools, log.tool(s))
				}
				goal, want := f.goal(i)
				r, err := log.runGoal(ctx, goal, want, opts)
				if err != nil {
					return results, fmt.Errorf("%q: %w", goal, err)
				}
				results[row] = append(results[row], r)
				fmt.Fprintf(os.Stderr, "%-13s %-35s %v\n", f.subjects[i], row, r)
			}
		}
	}
	return results, nil
}

func reportLearning(stdout io.Writer, results map[string][]goalResult) {
	fmt.Fprintf(stdout, "Model-written goals, with %d tools on offer. A success made the right calls and no others. Means over all runs.\n\n", len(operations()))
	fmt.Fprintln(stdout, "| Goal | Runs | Successes | Model calls | Planning tokens | All tokens |\n|---|---|---|---|---|---|")
	for _, row := range []string{firstGoal, sameGoal, withoutPast, withPast, withLesson} {
		runs := results[row]
		right := where(runs, func(r goalResult) bool { return len(r.missing) == 0 && r.extra == 0 })
		fmt.Fprintf(stdout, "| %s | %d | %d | %.1f | %.0f | %.0f |\n", row, len(runs), len(right), mean(runs, modelCalls), mean(runs, planningTokens), mean(runs, allTokens))
	}
	saved := func(before, after string) float64 {
		return 100 * (1 - mean(results[after], allTokens)/mean(results[before], allTokens))
	}
	fmt.Fprintf(stdout, "\nOf all tokens, learning saved %.0f%% (%.0f%% from a right plan) and the plan cache %.0f%%.\n",
		saved(withoutPast, withPast), saved(withoutPast, withLesson), saved(firstGoal, sameGoal))
}
