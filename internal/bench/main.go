// Command bench measures a dispatcher from outside, between a fake Arvados and
// the fakelsf executables, and prints each figure beside its target. It knows
// the dispatcher only as a command that takes -config, and needs Linux's /proc.
// The last loads are of the built-in queue, and need lsf-dispatch itself.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"time"
)

// A load is one situation to put a dispatcher in.
type load struct {
	name, title string
	measure     func(*bench, context.Context) ([]figure, error)
}

var loads = []load{
	{"idle", "Idle", (*bench).idle},
	{"burst", "2,000 queued at once", (*bench).burst},
	{"steady", "20,000 running, nothing changing", (*bench).steady},
	{"restart", "Restart with 20,000 running", (*bench).restart},
	{"cancel", "2,000 cancelled at once", (*bench).cancel},
	{"size", "200,000 and 500,000 jobs in LSF", (*bench).size},
	{"backlog", "1,000,000 waiting behind a limit", (*bench).backlog},
	{"churn", "100,000 come and gone", (*bench).churn},
	{"million", "1,000,000 tasks in one call", (*bench).million},
	{"refusal", "1,000,000 tasks refused", (*bench).refusal},
	{"rerun", "A run of 100,000 tasks, submitted twice", (*bench).rerun},
	{"report", "A finished run of 100,000 tasks", (*bench).report},
	{"workers", "Packed tasks, on 8 slots", (*bench).workers},
}

// A bench is one run.
type bench struct {
	command  []string
	fakelsf  string
	database string
	divisor  int
	patience time.Duration

	curve []cost // What the load "size" found, for the chart.
}

// count and time give a load's numbers, made smaller for a trial.
func (b *bench) count(n int) int { return max(n/b.divisor, 2) }

func (b *bench) time(d time.Duration) time.Duration {
	return max(d/time.Duration(b.divisor), 100*time.Millisecond)
}

var errMissed = errors.New("not every target was met")

func main() {
	actAsReplayer()
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdout)
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, out io.Writer) error {
	var names []string
	for _, l := range loads {
		names = append(names, l.name)
	}
	all := strings.Join(names, ",")

	b, flags := &bench{}, flag.NewFlagSet("bench [FLAGS] COMMAND [ARG...]", flag.ContinueOnError)
	wanted := flags.String("loads", all, "measure only these `LOADS`")
	page := flags.String("write", "", "replace the table in this Markdown `FILE`, and the chart beside it")
	flags.StringVar(&b.fakelsf, "fakelsf", "bin/fakelsf", "the fakelsf `PROGRAM`")
	flags.StringVar(&b.database, "database", "", "give the dispatcher this PostgreSQL.Connection, as a YAML `MAPPING` on one line")
	flags.IntVar(&b.divisor, "divide", 1, "divide all counts and times by `N`, for a trial whose figures mean little")
	flags.DurationVar(&b.patience, "patience", 30*time.Minute, "give up a load after this `TIME`")
	if err := flags.Parse(args); err != nil {
		return err
	}
	chosen := strings.Split(*wanted, ",")
	unknown := slices.IndexFunc(chosen, func(name string) bool { return !slices.Contains(names, name) })
	switch b.command = flags.Args(); {
	case len(b.command) == 0:
		return errors.New("name the dispatcher's command, such as bin/lsf-dispatch")
	case unknown >= 0:
		return fmt.Errorf("there is no load %q; choose from %s", chosen[unknown], all)
	case b.divisor < 1:
		return errors.New("-divide must be at least 1")
	case *page != "" && (*wanted != all || b.divisor != 1):
		return errors.New("-write needs a whole run; leave out -loads and -divide")
	}

	var table strings.Builder
	missed := b.measure(ctx, chosen, io.MultiWriter(out, &table))
	if *page != "" && (missed == nil || errors.Is(missed, errMissed)) {
		return errors.Join(writePage(*page, table.String(), b.curve), missed)
	}
	return missed
}

// measure prints the table as it goes. A load that fails does not stop the rest.
func (b *bench) measure(ctx context.Context, chosen []string, out io.Writer) error {
	before, err := loadAverage()
	if err != nil {
		return fmt.Errorf("cannot measure without Linux's /proc: %w", err)
	}
	var failed, missed error
	began := time.Now()
	printHead(out)
	for _, l := range loads {
		if !slices.Contains(chosen, l.name) || ctx.Err() != nil {
			continue
		}
		debug.FreeOSMemory() // The last load's garbage must not slow the fakes.
		ctx, stop := context.WithTimeoutCause(ctx, b.patience, fmt.Errorf("out of patience after %v", b.patience))
		figures, err := l.measure(b, ctx)
		stop()
		if err != nil {
			failed = errors.Join(failed, fmt.Errorf("%s: %w", l.name, err))
			figures = []figure{{what: "could not be measured", verdict: verdictMissed}}
		}
		printLoad(out, l.title, figures)
		if slices.ContainsFunc(figures, func(f figure) bool { return f.verdict == verdictMissed }) {
			missed = errMissed
		}
	}
	fmt.Fprintf(out, "\nMeasured in %v on %s. The load average was %.1f at the start.\n", time.Since(began).Round(time.Second), machine(), before)
	if b.divisor > 1 {
		fmt.Fprintf(out, "Counts and times were divided by %d.\n", b.divisor)
	}
	if failed = errors.Join(failed, ctx.Err()); failed != nil {
		return failed
	}
	return missed
}
