// Command cluster measures the Temporal driver against a development server that it starts on loopback.
// It needs "temporal" on PATH. Its workers are in this process, each with its own connection.
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"time"
)

func main() {
	large := flag.Int("large", 20_000, "tasks in the large plan; 0 leaves it out")
	wide := flag.Int("wide", 160, "one-second tasks, for four workers against one; 0 leaves it out")
	quick := flag.Int("quick", 1000, "tasks that do nothing, for throughput; at most 2,000")
	rounds := flag.Int("rounds", 3, "pairs of throughput runs; 0 leaves them out")
	calls := flag.Duration("calls", 30*time.Second, "how long the tasks last whose calls to the server are counted; 0 leaves them out")
	chatty := flag.Int("chatty", 500, "tasks that print 48 KiB and keep running, for the size of the run's state; 0 leaves them out")
	disk := flag.Bool("disk", false, "give the server a database file, in place of memory")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	r, err := start(ctx, *disk)
	if err == nil {
		fmt.Printf("%s/%s, %d CPUs\n", runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
		err = cmp.Or(
			r.scaling(ctx, *wide), r.throughput(ctx, *quick, *rounds),
			r.callRates(ctx, *calls), r.stateSize(ctx, *chatty), r.large(ctx, *large),
		)
		r.close()
	}
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func (r *rig) scaling(ctx context.Context, tasks int) error {
	if tasks == 0 {
		return nil
	}
	const slots = 4
	p := widePlan(tasks, "sleep 1")
	one, err := r.run(ctx, p, 1, slots)
	if err != nil {
		return err
	}
	four, err := r.run(ctx, p, 4, slots)
	if err != nil {
		return err
	}
	fmt.Printf("%d one-second tasks, %d slots a worker: one worker %.1fs, four %.1fs: %.2fx faster\n",
		tasks, slots, one.Seconds(), four.Seconds(), one.Seconds()/four.Seconds())
	return nil
}

// busySlots is high enough that the server, not the worker, is the bottleneck.
const busySlots = 32

func (r *rig) throughput(ctx context.Context, tasks, rounds int) error {
	var ratios []float64
	rate := func(took time.Duration) float64 { return float64(tasks) / took.Seconds() }
	for range rounds {
		bare, err := r.bare(ctx, tasks, busySlots)
		if err != nil {
			return err
		}
		ours, err := r.run(ctx, widePlan(tasks, "/usr/bin/true"), 1, busySlots)
		if err != nil {
			return err
		}
		ratios = append(ratios, rate(ours)/rate(bare))
		fmt.Printf("  %d tasks: bare workflow %.0f a second, dagrun %.0f\n", tasks, rate(bare), rate(ours))
	}
	slices.Sort(ratios)
	if rounds > 0 {
		fmt.Printf("throughput: %.2fx that of a bare workflow (median of %d; %.2f to %.2f)\n",
			ratios[rounds/2], rounds, ratios[0], ratios[rounds-1])
	}
	return nil
}

func (r *rig) large(ctx context.Context, tasks int) error {
	if tasks == 0 {
		return nil
	}
	const width = 200
	p := widePlan(tasks, "/usr/bin/true")
	for i := width; i < tasks; i++ {
		p.Tasks[i].Dependencies = []string{p.Tasks[i-width].ID, p.Tasks[i/width*width-1-i%width].ID}
	}
	took, err := r.run(ctx, p, 2, busySlots)
	if err == nil {
		fmt.Printf("%d tasks in layers of %d, two workers: completed in %.0fs, %.0f a second\n",
			tasks, width, took.Seconds(), float64(tasks)/took.Seconds())
	}
	return err
}
