package standalone

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/detached"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/internal/units"
)

// An on-done command is marked as running before it starts, and outlives the
// service. The next service takes over the waiting, and starts the command again
// only if it was lost, as with its host.

const (
	// onDoneDir, in the state directory, holds the files of the commands that run.
	onDoneDir = "on-done"
	// defaultOnDoneTimeout is ample for mail or a webhook. Longer work should be a task.
	defaultOnDoneTimeout = 5 * time.Minute
	// maxOnDoneAtOnce bounds the commands that run, and maxOnDoneTries the starts of one that is lost.
	maxOnDoneAtOnce, maxOnDoneTries = 8, 3
	// onDonePause is the least time between two looks for commands that are due.
	onDonePause = 100 * time.Millisecond
)

// tendOnDone runs commands as they fall due, until ctx ends.
func (s *Store) tendOnDone(ctx context.Context) {
	var wg sync.WaitGroup
	defer wg.Wait()
	if s.awaitCatchUp(ctx) != nil {
		return
	}
	attended, ended := map[int64]bool{}, make(chan int64, maxOnDoneAtOnce)
	for {
		for len(ended) > 0 {
			delete(attended, <-ended)
		}
		changed, began := s.nextChange(), time.Now()
		due, more, err := s.dueOnDone(ctx)
		for _, o := range due {
			if !attended[o.id] && len(attended) < maxOnDoneAtOnce {
				attended[o.id] = true
				wg.Go(func() {
					s.attendOnDone(ctx, o)
					ended <- o.id
				})
			}
		}
		// However many commands wait, looking takes a small share of the store's time.
		rest := time.After(max(onDonePause, min(10*time.Since(began), time.Second)))
		var again <-chan time.Time
		if more || err != nil { // The store logs its own trouble.
			again = time.After(time.Second)
		}
		select {
		case <-ctx.Done():
			return
		case id := <-ended:
			delete(attended, id)
		case <-changed:
		case <-again:
		}
		select {
		case <-ctx.Done():
		case <-rest:
		}
	}
}

// isDue holds for a row of on_done whose tasks have all ended.
const isDue = `armed AND NOT EXISTS (SELECT 1 FROM counts
	WHERE scope = on_done.scope AND state IN ('waiting', 'queued', 'submitted', 'running'))`

// isMidCall reports whether a call, or news for dependents, is half carried out,
// so that tasks may only seem to have ended.
func (t *tx) isMidCall() (bool, error) {
	return queryOne[bool](t.database, `SELECT big_call IS NOT NULL OR EXISTS (SELECT 1 FROM news) FROM store`)
}

// dueOnDone returns some of the commands that run or are due. later is set if it
// is too early to tell which are due.
func (s *Store) dueOnDone(ctx context.Context) (due []onDone, later bool, err error) {
	due, err = read(ctx, s, func(t *tx) (_ []onDone, err error) {
		if later, err = t.isMidCall(); err != nil {
			return nil, err
		}
		return t.onDones(`INDEXED BY on_done_to_tend WHERE (armed OR running) AND (running OR NOT ? AND `+isDue+`) LIMIT ?`, later, 2*maxOnDoneAtOnce)
	})
	return due, later, err
}

// attendOnDone sees a command through, unless ctx ends or the store fails.
func (s *Store) attendOnDone(ctx context.Context, o onDone) {
	if err := s.seeThrough(ctx, o); err != nil && ctx.Err() == nil {
		s.log.WithError(err).Error("cannot see to an on-done command; trying again")
		select {
		case <-ctx.Done():
		case <-time.After(10 * time.Second):
		}
	}
}

func (s *Store) seeThrough(ctx context.Context, o onDone) error {
	number := 1
	if o.running { // An earlier service started it.
		outcome, err := s.awaitOnDone(ctx, o)
		if err != nil {
			return err
		}
		if lost := outcome.ExitCode == nil && !outcome.TimedOut; !lost || o.latest.Number >= maxOnDoneTries {
			return s.finishOnDone(ctx, o, outcome, "")
		}
		s.log.WithField("of", o.command.scope()).Warn("an on-done command was lost while the service was away; starting it again")
		_ = os.RemoveAll(s.homeOf(o)) // At worst it leaves a few small files.
		number = o.latest.Number + 1
	}
	summary, err := s.summarize(ctx, o.command.selection())
	if err != nil {
		return err
	}
	o.latest = onDoneTry{Number: number, Home: rand.Text(), StartedAt: now()}
	claimed, err := update(ctx, s, func(t *tx) ([]onDone, error) { return t.claimOnDone(o, summary.Counts) })
	if err != nil || len(claimed) == 0 {
		return err
	}
	o = claimed[0]
	if err := s.startOnDone(o, summary); err != nil {
		return s.finishOnDone(ctx, o, detached.Outcome{}, fmt.Sprintf("It could not be started: %v.", err))
	}
	outcome, err := s.awaitOnDone(ctx, o)
	if err != nil {
		return err
	}
	return s.finishOnDone(ctx, o, outcome, "")
}

// claimOnDone marks a command as running with o's latest try, and returns its row.
// If its tasks are no longer as they were counted, it is left for their next end.
func (t *tx) claimOnDone(o onDone, counted task.Counts) ([]onDone, error) {
	midCall, err := t.isMidCall()
	if err != nil {
		return nil, err
	}
	counts, err := t.tally(query{scope: o.command.scope(), states: task.States()})
	if err != nil {
		return nil, err
	}
	if midCall || !maps.Equal(counts, counted) || counts.Sum(task.Unfinished()...) > 0 {
		return nil, t.exec(`UPDATE on_done SET armed = 1, running = 0 WHERE id = ?`, o.id)
	}
	if err := t.exec(`UPDATE on_done SET armed = 0, running = 1, latest = ? WHERE id = ?`, toJSON{o.latest}, o.id); err != nil {
		return nil, err
	}
	return t.onDones(`WHERE id = ?`, o.id)
}

func (s *Store) homeOf(o onDone) string {
	return filepath.Join(s.opts.StateDir, onDoneDir, o.latest.Home)
}

func (s *Store) onDoneTimeout() time.Duration {
	return cmp.Or(s.opts.OnDoneTimeout, defaultOnDoneTimeout)
}

func (s *Store) startOnDone(o onDone, summary task.Summary) error {
	home := s.homeOf(o)
	asJSON, summaryFile := new(bytes.Buffer), filepath.Join(home, "summary.json")
	if err := cmp.Or(json.NewEncoder(asJSON).Encode(summary), os.MkdirAll(home, 0o700), os.WriteFile(summaryFile, asJSON.Bytes(), 0o600)); err != nil {
		return err
	}
	c := detached.Command{Text: string(o.command.Text), Dir: string(o.command.Dir), Umask: *cmp.Or(o.command.Umask, new(0o077)), Input: []byte(summary.Text)}
	if info, err := os.Stat(c.Dir); err != nil || !info.IsDir() { // The word must go out all the same.
		c.Dir = home
	}
	headline, _, _ := strings.Cut(summary.Text, "\n")
	batch := ""
	if summary.Batch != 0 {
		batch = strconv.FormatInt(summary.Batch, 10)
	}
	// Later entries win. Of the service's own variables, which may be secret, it gets no others.
	c.Env = slices.Concat([]string{"PATH=" + os.Getenv("PATH"), "HOME=" + os.Getenv("HOME")}, o.command.Env, []string{
		"LSF_DISPATCH_DONE_RUN=" + summary.Run, "LSF_DISPATCH_DONE_BATCH=" + batch, "LSF_DISPATCH_DONE_RESULT=" + string(summary.Result),
		"LSF_DISPATCH_DONE_HEADLINE=" + headline, "LSF_DISPATCH_DONE_JSON=" + summaryFile, "LSF_DISPATCH_DONE_TRY=" + strconv.Itoa(o.latest.Number),
	})
	return detached.Start(home, c)
}

func (s *Store) awaitOnDone(ctx context.Context, o onDone) (detached.Outcome, error) {
	return detached.Await(ctx, s.homeOf(o), o.latest.StartedAt.Add(s.onDoneTimeout()))
}

// finishOnDone stores how a command ended. sentence, unless it is empty, says why it never began.
func (s *Store) finishOnDone(ctx context.Context, o onDone, outcome detached.Outcome, sentence string) error {
	switch {
	case sentence != "":
	case outcome.TimedOut:
		sentence = "It did not end within its deadline of " + units.FormatDuration(s.onDoneTimeout()) + "."
	case outcome.ExitCode == nil:
		sentence = "It was killed before it had ended."
	case *outcome.ExitCode != 0:
		sentence = fmt.Sprintf("It failed with exit code %d.", *outcome.ExitCode)
	default:
		sentence = "It succeeded."
	}
	try := o.latest
	try.EndedAt, try.ExitCode, try.Sentence, try.Output = now(), outcome.ExitCode, sentence, outcome.Output
	err := commitOnly(ctx, s, func(t *tx) error {
		if err := t.exec(`UPDATE on_done SET running = 0, latest = ? WHERE id = ?`, toJSON{try}, o.id); err != nil {
			return err
		}
		// It was kept while it was still to run, though its tasks may be gone.
		return t.exec(`DELETE FROM on_done WHERE id = ? AND NOT armed AND NOT EXISTS (SELECT 1 FROM counts WHERE scope = on_done.scope)`, o.id)
	})
	if err != nil {
		return err
	}
	if !try.succeeded() {
		s.log.WithField("of", o.command.scope()).WithField("output", try.Output).Warn("an on-done command did not succeed: " + sentence)
	}
	_ = os.RemoveAll(s.homeOf(o)) // At worst it leaves a few small files.
	return nil
}
