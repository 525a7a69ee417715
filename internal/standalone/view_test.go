package standalone

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"
	"testing/synctest"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/node/runner"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
)

// scripted is a dispatcher that knows what it is told.
type scripted struct {
	status func() dispatch.Status
	known  []dispatch.Summary
}

func (d scripted) Status() dispatch.Status {
	if d.status == nil {
		return dispatch.Status{}
	}
	return d.status()
}

func (d scripted) Containers(context.Context, dispatch.Filter) ([]dispatch.Summary, error) {
	return d.known, nil
}

func (d scripted) Explain(_ context.Context, id string) (dispatch.Detail, error) {
	for _, s := range d.known {
		if s.ID == id {
			return dispatch.Detail{Summary: s, Timeline: []dispatch.Event{{Time: time.Now(), State: s.State, Explanation: s.Explanation}}}, nil
		}
	}
	return dispatch.Detail{}, dispatch.ErrNotFound
}

func (*Suite) TestTheViewAddsLiveReasons(c *check.C) {
	withStore(c, Options{}, func(f *fixture) {
		ids := f.addAll(task.Request{}, task.Request{Name: "Align"}, task.Request{Queue: "long", Command: task.Strings{"bash", "-c", "bwa a.fq >A.sam"}}, after("", "Align"), task.Request{})
		f.take(ids[0])
		f.take(ids[1])
		f.run(ids[4], runner.Result{})
		busy := because(dispatch.ReasonClusterBusy, "The cluster is busy.")
		v := f.View(scripted{known: []dispatch.Summary{
			{ID: ids[0], State: dispatch.Locked, Attempt: 1, Explanation: busy, JobID: "job-41", Queue: "long"},
			{ID: ids[1], State: dispatch.Queued, Explanation: busy}, // It lags behind the store.
		}})
		page, err := v.List(ctx, task.Filter{})
		f.ok(err)
		f.is(page.Tasks[0].Explanation, page.Tasks[0].Last().JobID, page.Tasks[1].Reason)(busy, "job-41", dispatch.ReasonSubmitting)

		for filter, want := range map[dispatch.Filter][]string{
			{}:                                   ids,
			{After: ids[3], Limit: 2}:            ids[1:3],
			{State: dispatch.Queued}:             ids[2:4],
			{State: dispatch.Cancelled}:          nil,
			{Reason: dispatch.ReasonClusterBusy}: ids[:1],
			{Reason: dispatch.ReasonSubmitting, Limit: 1}:        ids[1:2],
			{Reason: dispatch.ReasonDependency}:                  ids[3:4],
			{Reason: dispatch.ReasonComplete}:                    ids[4:],
			{Queue: "long"}:                                      {ids[0], ids[2]},
			{Host: "node1"}:                                      ids[4:],
			{Search: "aLIGN"}:                                    ids[1:2],
			{Search: "fq >a.s"}:                                  ids[2:3],
			{Search: "Succeeded"}:                                ids[4:],
			{Search: "TRUE", Reason: dispatch.ReasonClusterBusy}: ids[:1],
			{Search: "job-41"}:                                   ids[:1],
		} {
			summaries, err := v.Containers(ctx, filter)
			var got []string
			for _, s := range summaries {
				got = append(got, s.ID)
			}
			slices.Reverse(got)
			f.is(filter, got, err)(filter, want, nil)
			if filter.State != "" || filter.Limit != 0 {
				continue
			}
			// The queue's own listing has the same filter.
			page, err := v.List(ctx, task.Filter{Search: task.Search{Reason: string(filter.Reason), Queue: filter.Queue, Host: filter.Host, Text: filter.Search}})
			got = nil
			for _, t := range page.Tasks {
				got = append(got, t.ID)
			}
			f.is(filter, got, err)(filter, want, nil)
		}

		for id, want := range map[string][]string{
			ids[0]: {"It entered the queue.", "The cluster is busy."},
			ids[4]: {"It entered the queue.", "Attempt 1 started on node1.", "It succeeded on node1."},
		} {
			detail, err := v.Explain(ctx, id[:4])
			var got []string
			for _, e := range detail.Timeline {
				got = append(got, e.Sentence)
			}
			f.is(got, err)(want, nil)
		}
		f.is(v.Withheld(ctx))(map[dispatch.Reason]int{dispatch.ReasonDependency: 1, dispatch.ReasonNamedLimit: 0}, nil)
		f.is(v.Cancel(ctx, ids[2]), f.task(ids[2]).State, errors.Is(v.Cancel(ctx, "u"), dispatch.ErrNotFound))(nil, task.Cancelled, true)
	})
}

func (*Suite) TestTasksBehindTheHeadShareItsReason(c *check.C) {
	down := because(dispatch.ReasonSchedulerDown, "LSF does not answer.")
	for want, status := range map[dispatch.Explanation]dispatch.Status{
		awaitsTurn: {}, down: {Line: down},
	} {
		withStore(c, Options{}, func(f *fixture) {
			id, v := f.add(task.Request{}), f.View(scripted{status: func() dispatch.Status { return status }})
			t, err := v.Get(ctx, id)
			f.is(t.Explanation, err)(want, nil)
			found, err := v.Containers(ctx, dispatch.Filter{Reason: want.Reason})
			f.is(len(found), err)(1, nil)
		})
	}
}

func (*Suite) TestProgressWaitsForAChangeOrAProblem(c *check.C) {
	withStore(c, Options{}, func(f *fixture) {
		began, refusal := time.Now(), because(dispatch.ReasonSiteFault, "LSF refuses every job.")
		v := f.View(scripted{status: func() (s dispatch.Status) {
			if time.Since(began) > 40*time.Second {
				s.Problems = []dispatch.Explanation{refusal}
			}
			return s
		}})
		id, other := f.add(task.Request{}), f.add(task.Request{})
		var wg sync.WaitGroup
		defer wg.Wait()
		wg.Go(func() {
			time.Sleep(45 * time.Second)
			f.cancel(other)
			time.Sleep(5 * time.Second)
			f.cancel(id)
		})
		var p task.Progress
		var seconds []int
		for len(seconds) == 0 || !p.Done() {
			var err error
			p, err = v.Progress(ctx, task.Selection{IDs: []string{id}}, p.Version)
			f.ok(err)
			seconds = append(seconds, int(time.Since(began).Seconds()))
		}
		f.is(seconds, p.Problems)([]int{0, 30, 41, 50}, []dispatch.Explanation{refusal})
	})
}

func (*Suite) TestOutputIsFollowedFromBeforeTheStartToTheEnd(c *check.C) {
	withStore(c, Options{}, func(f *fixture) {
		id, v := f.add(task.Request{}), f.View(scripted{})
		_, err := v.Output(ctx, id, task.Stdout)
		f.is(errors.Is(err, fs.ErrNotExist))(true)
		_, err = v.Output(ctx, id, "order")
		f.is(codeOf(err))(task.Invalid)

		source, err := f.Source(ctx, id, task.Output{Follow: true, Offset: 1})
		f.ok(err)
		var followed strings.Builder
		var wg sync.WaitGroup
		wg.Go(func() { c.Check(source.Copy(ctx, &followed), check.IsNil) })
		time.Sleep(time.Minute)
		f.take(id)
		f.claim(id)
		f.ok(os.WriteFile(f.shared.File(source.ref, task.Stdout), []byte("one"), 0o600))
		time.Sleep(time.Minute + time.Millisecond)
		f.ok(os.WriteFile(f.shared.File(source.ref, task.Stdout), []byte("one two"), 0o600))
		f.ok(f.claimed[id].Finish(runner.Result{}))
		wg.Wait()

		file, err := v.Output(ctx, id, task.Stdout)
		f.ok(err)
		whole, _ := io.ReadAll(file)
		f.is(followed.String(), string(whole), file.Close())("ne two", "one two", nil)
	})
}

func (*Suite) TestWatchWakesOnASubmit(c *check.C) {
	withStore(c, Options{}, func(f *fixture) {
		watching, stop := context.WithCancel(ctx)
		defer stop()
		wakes := make(chan struct{}, 10)
		go f.Upstream().Watch(watching, func() { wakes <- struct{}{} })
		<-wakes
		time.Sleep(time.Minute)
		f.is(len(wakes))(0)
		f.add(task.Request{})
		synctest.Wait()
		f.is(len(wakes))(1)
	})
}

func (*Suite) TestTheTimelineHasNoWaitAfterAStart(c *check.C) {
	withStore(c, Options{}, func(f *fixture) {
		id := f.add(task.Request{})
		f.run(id, runner.Result{})
		time.Sleep(time.Second)
		late := dispatch.Summary{ID: id, State: dispatch.Locked, Attempt: 1, Explanation: because(dispatch.ReasonSubmitted, "It waits.")}
		d, err := f.View(scripted{known: []dispatch.Summary{late}}).Explain(ctx, id)
		f.is(len(d.Timeline), d.Timeline[2].Sentence, err)(3, "It succeeded on node1.", nil)
	})
}
