// Deploytool rolls a static site out to a fleet of hosts: to one canary first, and to the rest once that is healthy.
//
//	deploytool serve &                 a fleet to try it on, at 127.0.0.1:8780
//	deploytool deploy -site site       build, upload, canary, health check, promote
//	deploytool resume                  go on after a failure, Ctrl-C or kill -9
//	deploytool undo                    put every host back
//	deploytool report > report.html
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"

	"example.com/dagrun/flow"
)

const defaultAddress = "127.0.0.1:8780"

func main() {
	if len(os.Args) < 2 {
		fmt.Fprintln(os.Stderr, "usage: deploytool serve|deploy|resume|undo|report [FLAG...] [RUN]")
		os.Exit(2)
	}
	err := run(context.Background(), os.Args[1], os.Args[2:])
	if err != nil {
		fmt.Fprintln(os.Stderr, "deploytool:", err)
	}
	if err != nil && !errors.Is(err, flow.ErrNothingToDo) {
		os.Exit(1)
	}
}

func run(ctx context.Context, command string, args []string) (err error) {
	var d deployment
	opts := flow.Options{Live: true}
	flags := flag.NewFlagSet(command, flag.ExitOnError)
	flags.StringVar(&d.address, "fleet", "", "the fleet's `address` (default "+defaultAddress+", or that of the run)")
	flags.BoolVar(&opts.Yes, "yes", false, "do not ask before promoting or undoing")
	flags.BoolVar(&opts.Keep, "keep", false, "resume: keep what an earlier build of this tool has done")
	flags.BoolVar(&opts.Redo, "redo", false, "resume: do that again")
	flags.StringVar(&d.site, "site", "", "deploy: the `folder` to deploy")
	flags.Func("skip", "resume, undo: go on without the `task`", func(id string) error {
		opts.Skip = append(opts.Skip, id)
		return nil
	})
	_ = flags.Parse(args) // it exits on an error

	g, promoted := d.graph()
	var result *flow.Result
	switch command {
	case "serve":
		return http.ListenAndServe(cmp.Or(d.address, defaultAddress), newFleet("web1", "web2", "web3"))
	case "deploy":
		if d.site == "" {
			return errors.New("name the folder to deploy with -site")
		}
		if d.site, err = filepath.Abs(d.site); err != nil {
			return err
		}
		d.address = cmp.Or(d.address, defaultAddress)
		result, err = g.Run(ctx, opts)
	case "resume":
		result, err = g.Resume(ctx, flags.Arg(0), opts)
	case "undo":
		_, err = g.Undo(ctx, flags.Arg(0), opts)
		return err
	case "report":
		return g.Report(ctx, os.Stdout, flags.Arg(0), "html", opts)
	default:
		return fmt.Errorf("there is no command %q; use serve, deploy, resume, undo or report", command)
	}
	if err != nil {
		return err
	}
	releases, err := promoted.Get(result)
	for _, r := range releases {
		fmt.Printf("http://%s/hosts/%s/site/ serves %.12s\n", d.address, r.Host, r.Digest)
	}
	return err
}
