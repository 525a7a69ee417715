package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sync/errgroup"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

const (
	// witnessesPerCall is how many running tasks can be ended during one big call.
	// Each is a real job, whose upkeep takes CPU from what is measured.
	witnessesPerCall = 8
	// killAt is how much of a big call is done when the service is killed.
	killAt = 0.9
)

// samples picks the million by name, so that a count reads every row. byTag is
// quick, and serves to follow a call.
var samples, byTag = task.Selection{NamePrefix: "sample"}, task.Selection{Tags: []string{"big"}}

// sampleLine is task i in a task file. One that starts runs until it is cancelled.
func sampleLine(i int) string {
	return fmt.Sprintf(`{"name":"sample%07d","command":["sleep","9999"],"cpus":1,"tags":["big"]}`+"\n", i)
}

// A bigCall is a command that changes every one of the million.
type bigCall struct {
	args []string
	// done counts the tasks that it has changed.
	done func(task.Counts) int
}

// million submits, cancels and retries a million tasks, while others run and
// users look on. To be short, it kills the service near the end of each of those
// same calls.
func (b *bench) million(ctx context.Context) (figures []figure, err error) {
	n, perCall := b.count(1_000_000), max(witnessesPerCall/b.divisor, 2)
	s, err := b.newQueueSite(ctx, 3*perCall+2)
	if err != nil {
		return nil, err
	}
	defer s.close()
	file, err := s.writeLines("tasks", n, sampleLine)
	if err != nil {
		return nil, err
	}
	witnesses, err := s.startWitnesses(ctx, 3*perCall)
	if err != nil {
		return nil, err
	}
	submit := []string{"submit", "--file", file, "--env", "NOTE=" + strings.Repeat("x", 200)}
	for i, call := range []bigCall{
		{submit, func(c task.Counts) int { return c.Sum() }},
		{[]string{"cancel", "--tag", "big"}, func(c task.Counts) int { return n - c[task.Queued] }},
		{[]string{"retry", "--tag", "big"}, func(c task.Counts) int { return n - c[task.Cancelled] }},
	} {
		more, err := s.measureCall(ctx, call, n, witnesses[i*perCall:][:perCall])
		if err != nil {
			return nil, fmt.Errorf("%s: %w", call.args[0], err)
		}
		figures = append(figures, more...)
		err = s.await(ctx, "cancelled jobs to end", func() bool {
			p, err := s.queue.Progress(ctx, byTag, "")
			return call.args[0] != "cancel" || err == nil && p.Done()
		})
		if err != nil {
			return nil, err
		}
	}
	early, err := s.killEarly(ctx, submit, n)
	return append(figures, early), err
}

// A witness is a running task that ends when its pipe is opened.
type witness struct{ id, pipe string }

func (s *queueSite) startWitnesses(ctx context.Context, n int) ([]witness, error) {
	witnesses := make([]witness, n)
	var batch task.Batch
	for i := range witnesses {
		witnesses[i].pipe = s.path(fmt.Sprint("pipe", i))
		if err := syscall.Mkfifo(witnesses[i].pipe, 0o600); err != nil {
			return nil, err
		}
		batch.Tasks = append(batch.Tasks, task.Request{Command: task.Strings{"cat", witnesses[i].pipe}})
	}
	receipt, err := s.queue.Submit(ctx, batch)
	if err != nil {
		return nil, err
	}
	for i, id := range receipt.IDs {
		witnesses[i].id = id
	}
	return witnesses, s.await(ctx, "tasks to run", func() bool {
		p, _ := s.queue.Progress(ctx, task.Selection{Batch: receipt.Batch}, "")
		return p.Counts[task.Running] == n
	})
}

// settle ends a witness, and returns the seconds until it shows as succeeded.
func (s *queueSite) settle(ctx context.Context, w witness) (float64, error) {
	if err := os.WriteFile(w.pipe, nil, 0o600); err != nil {
		return 0, err
	}
	began := time.Now()
	err := s.await(ctx, "a task to succeed", func() bool {
		t, _ := s.queue.Get(ctx, w.id)
		return t.State == task.Succeeded
	})
	return time.Since(began).Seconds(), err
}

// onlookers is the longest that each kind of them has waited, in seconds.
type onlookers struct{ status, list, settle float64 }

// lookOn asks for status and list, and ends witnesses, until stop is closed.
func (s *queueSite) lookOn(ctx context.Context, stop <-chan struct{}, witnesses []witness) (longest onlookers, err error) {
	var group errgroup.Group
	repeat := func(times int, pause time.Duration, longest *float64, ask func(i int) (float64, error)) {
		group.Go(func() error {
			for i := range times {
				took, err := ask(i)
				if *longest = max(*longest, took); err != nil {
					return err
				}
				select {
				case <-stop:
					return nil
				case <-time.After(pause):
				}
			}
			return nil
		})
	}
	const always, pause = 1 << 30, 500 * time.Millisecond
	repeat(always, pause, &longest.status, func(int) (float64, error) { return s.timed("status") })
	repeat(always, pause, &longest.list, func(int) (float64, error) { return s.timed("list") })
	repeat(len(witnesses), s.time(5*time.Second), &longest.settle, func(i int) (float64, error) { return s.settle(ctx, witnesses[i]) })
	err = group.Wait()
	return longest, err
}

func (s *queueSite) measureCall(ctx context.Context, call bigCall, n int, witnesses []witness) ([]figure, error) {
	began, name := time.Now(), call.args[0]
	command, err := s.launch("call.log", call.args...)
	if err != nil {
		return nil, err
	}
	defer command.kill()
	commandPeak, servicePeak := command.watchPeak(), s.dispatcher.watchPeak()
	var longest onlookers
	var looking errgroup.Group
	stop := make(chan struct{})
	looking.Go(func() (err error) {
		longest, err = s.lookOn(ctx, stop, witnesses)
		return err
	})
	err = s.await(ctx, "most of it", func() bool {
		time.Sleep(50 * time.Millisecond)
		p, err := s.queue.Progress(ctx, byTag, "")
		return err == nil && float64(call.done(p.Counts)) >= killAt*float64(n) || command.failed()
	})
	close(stop)
	if err = errors.Join(err, looking.Wait()); err != nil {
		return nil, err
	} else if command.failed() {
		return nil, command.failure()
	}

	s.dispatcher.kill()
	peak := servicePeak()
	if err := s.serve(ctx); err != nil {
		return nil, err
	}
	p, err := s.queue.Progress(ctx, samples, "")
	if err != nil {
		return nil, err
	}
	took, commandMost := time.Since(began).Seconds(), commandPeak() // A submit asks again, for its ids.
	after, err := s.dispatcher.usage()
	return []figure{
		shown(name+": time, with a restart", seconds, took),
		atMost(name+": slowest status", seconds, longest.status, 1),
		atMost(name+": slowest list", seconds, longest.list, 1),
		atMost(name+": slowest task's end to show", seconds, longest.settle, 2),
		atMost(name+": service's peak memory", bytes, max(peak, after.peak), 300e6),
		atMost(name+": command's peak memory", bytes, commandMost, 300e6),
		exactly(name+": tasks done after kill -9", call.done(p.Counts), n),
	}, err
}

func (p *process) failed() bool {
	select {
	case <-p.ended:
		return !p.cmd.ProcessState.Success()
	default:
		return false
	}
}

// exactly is a count that must be one of those wanted.
func exactly(what string, count int, wanted ...int) figure {
	var targets []string
	for _, n := range wanted {
		targets = append(targets, humanize.Comma(int64(n)))
	}
	return figure{what: what, value: humanize.Comma(int64(count))}.judged(strings.Join(targets, " or "), slices.Contains(wanted, count))
}

// killEarly kills a second submit, and the service, as soon as that has written
// to the database.
func (s *queueSite) killEarly(ctx context.Context, submit []string, n int) (figure, error) {
	command, err := s.launch("call.log", submit...)
	if err != nil {
		return figure{}, err
	}
	defer command.kill()
	lastWrite := func() time.Time {
		info, err := os.Stat(s.path("state/queue.db"))
		if err != nil {
			return time.Time{}
		}
		return info.ModTime()
	}
	before := lastWrite()
	err = s.await(ctx, "the submit to write", func() bool {
		select {
		case <-command.ended:
			return true
		default:
			return lastWrite() != before
		}
	})
	command.kill()
	s.dispatcher.kill()
	if err = cmp.Or(err, s.serve(ctx)); err != nil {
		return figure{}, err
	}
	p, err := s.queue.Progress(ctx, samples, "")
	return exactly("submit: tasks after early kill -9", p.Counts.Sum()-n, 0, n), err
}
