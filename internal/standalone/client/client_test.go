package client

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/httpapi"
	"github.com/lsf-dispatch/lsf-dispatch/internal/node/runner"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/api"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

func Test(t *testing.T) { check.TestingT(t) }

// Suite has a store whose directory is too long for a socket's address.
type Suite struct {
	dir     string
	store   *standalone.Store
	handler http.Handler
	server  *http.Server
	client  *Client
	wg      sync.WaitGroup
	stop    context.CancelFunc
}

var (
	_   = check.Suite(&Suite{})
	ctx = context.Background()
)

func (s *Suite) SetUpTest(c *check.C) {
	var err error
	s.dir = filepath.Join(c.MkDir(), strings.Repeat("long", 40))
	s.store, err = standalone.Open(standalone.Options{StateDir: s.dir, Launcher: standalone.ThroughRunner{Command: []string{"run"}}, ScanInterval: 10 * time.Millisecond, Volatile: true})
	c.Assert(err, check.IsNil)
	s.handler = api.Handler(s.store.View(dispatch.New(dispatch.Options{Upstream: s.store.Upstream()})))
	s.server, s.client = &http.Server{}, New(Options{StateDir: s.dir, Patience: time.Minute})
	running, stop := context.WithCancel(ctx)
	s.stop = stop
	s.wg.Go(func() { c.Check(s.store.Run(running), check.IsNil) })
}

func (s *Suite) TearDownTest(c *check.C) {
	s.stop()
	s.client.Close()
	c.Check(s.server.Close(), check.IsNil)
	s.wg.Wait()
	c.Check(s.store.Close(), check.IsNil)
}

func (s *Suite) serve(c *check.C, h http.Handler) {
	listener, err := s.store.Listen()
	c.Assert(err, check.IsNil)
	server := &http.Server{Handler: h}
	s.server = server
	s.wg.Go(func() { _ = server.Serve(listener) })
}

// run plays the dispatcher and the job for one attempt.
func (s *Suite) run(c *check.C, id string) {
	u := s.store.Upstream()
	found, err := u.Get(ctx, []string{id})
	c.Assert(err, check.IsNil)
	specs, err := u.Load(ctx, found)
	c.Assert(err, check.IsNil)
	_, err = u.Lock(ctx, found[0])
	c.Assert(err, check.IsNil)
	if runner.Run(specs[id].Command[1], runner.Options{Volatile: true}, nil, &runner.Meter{}) != 0 {
		// A failure waits for the scheduler's word if this process, and so the task, is large.
		found, err = u.Get(ctx, []string{id})
		c.Assert(err, check.IsNil)
		_, err = u.Finish(ctx, found[0], dispatch.Outcome{Job: queue.Job{Phase: queue.Ended, Cause: queue.CauseExitCode}})
		c.Assert(err, check.IsNil)
	}
	_, err = s.client.Wait(ctx, task.Selection{IDs: []string{id}, States: []task.State{task.Submitted, task.Running}}, nil)
	c.Assert(err, check.IsNil)
}

func batch(n int, script string) task.Batch {
	r := task.Request{Command: task.Strings{"sh", "-c", script}, Tags: []string{"a,b&c"}, Retries: 1}
	return task.Batch{Tasks: slices.Repeat([]task.Request{r}, n)}
}

func (s *Suite) TestACallWaitsForAServiceThatIsStarting(c *check.C) {
	done := make(chan error)
	go func() {
		_, err := s.client.Submit(ctx, batch(1, "true"))
		done <- err
	}()
	time.Sleep(100 * time.Millisecond)
	s.serve(c, s.handler)
	c.Check(<-done, check.IsNil)
}

func (s *Suite) TestNoServiceIsExplained(c *check.C) {
	for record, want := range map[string]string{
		"":                          ".*none is running for .*",
		`{"host":"login9","pid":5}`: `.*it was started on login9 \(process 5\); run this command there.*`,
	} {
		dir := c.MkDir()
		c.Assert(os.WriteFile(filepath.Join(dir, "service.json"), []byte(record), 0o600), check.IsNil)
		_, err := New(Options{StateDir: dir, Patience: time.Millisecond}).Get(ctx, "a")
		c.Check(err, check.ErrorMatches, want)
		c.Check(errors.Is(err, httpapi.ErrNoService), check.Equals, true)
	}
}

func (s *Suite) TestALostReplyQueuesNothingTwice(c *check.C) {
	var calls atomic.Int32
	s.serve(c, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if calls.Add(1) == 1 {
			s.handler.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		}
		s.handler.ServeHTTP(w, r)
	}))
	receipt, err := s.client.Submit(ctx, batch(5, "true"))
	c.Assert(err, check.IsNil)
	var ids []string
	for t, err := range s.client.All(ctx, task.Filter{Limit: 2}) {
		c.Assert(err, check.IsNil)
		ids = append(ids, t.ID)
	}
	c.Check(ids, check.DeepEquals, receipt.IDs)
}

func (s *Suite) TestSteering(c *check.C) {
	server := httptest.NewServer(s.handler)
	defer server.Close()
	client := New(Options{URL: server.URL + "/"})
	receipt, err := client.Submit(ctx, batch(3, "true"))
	c.Assert(err, check.IsNil)
	change, err := client.Cancel(ctx, task.Selection{Tags: []string{"a,b&c"}})
	c.Check([]any{change.Changed, err}, check.DeepEquals, []any{3, nil})
	change, err = client.Retry(ctx, task.Retry{Selection: task.Selection{IDs: receipt.IDs[:1]}})
	c.Check([]any{change.Changed, err}, check.DeepEquals, []any{1, nil})
	p, err := client.Progress(ctx, task.Selection{IDs: receipt.IDs[:2], Tags: []string{"a,b&c"}, Batch: receipt.Batch}, "")
	c.Check([]any{p.Counts, err}, check.DeepEquals, []any{task.Counts{task.Queued: 1, task.Cancelled: 1}, nil})
	_, err = client.Get(ctx, "u")
	c.Check(errors.Is(err, dispatch.ErrNotFound), check.Equals, true)
}

// chunks passes on each write.
type chunks chan string

func (ch chunks) Write(p []byte) (int, error) {
	ch <- string(p)
	return len(p), nil
}

func (s *Suite) TestFollowingGoesOnThroughARetryAndARestart(c *check.C) {
	following := make(chan struct{}, 100)
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/output") {
			following <- struct{}{}
		}
		s.handler.ServeHTTP(w, r)
	})
	s.serve(c, handler)
	receipt, err := s.client.Submit(ctx, batch(1, `echo "try $LSF_DISPATCH_ATTEMPT"; exit 1`))
	c.Assert(err, check.IsNil)
	id, output, done := receipt.IDs[0], make(chunks, 10), make(chan error)
	go func() { done <- s.client.Output(ctx, id[:3], task.Output{Follow: true}, output) }()
	<-following
	s.run(c, id)
	c.Check(<-output, check.Equals, "try 1\n")
	c.Check(s.server.Close(), check.IsNil)
	s.serve(c, handler)
	s.run(c, id)
	c.Check(<-done, check.IsNil)
	c.Check([]any{<-output, len(output)}, check.DeepEquals, []any{"try 2\n", 0})

	c.Check(s.client.Output(ctx, id, task.Output{Attempt: 1, Offset: 4}, output), check.IsNil)
	c.Check(<-output, check.Equals, "1\n")
}
