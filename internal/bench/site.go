package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"sync"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
	"github.com/lsf-dispatch/lsf-dispatch/internal/arvados/arvadostest"
)

const (
	requestTime = 5 * time.Millisecond
	commandTime = 20 * time.Millisecond
	defaultPoll = 10 * time.Second
	submitUser  = "crunch"
	hostCPUs    = 64
)

// endless is a container that runs until it is killed.
var endless = arvadostest.Request{Behavior: arvadostest.Behavior{Work: arvadostest.Forever}}

// A layout is how a site differs from the usual one.
type layout struct {
	// slots is how many jobs can run at once, at least.
	slots int
	// instant takes the delays out of both fakes.
	instant bool
}

// A site is a fake Arvados and a fake LSF, and at most one dispatcher.
type site struct {
	*bench
	dir      string
	arvados  *arvadostest.Server
	api      *httptest.Server
	apiPause sync.RWMutex
	lsf      *fakelsf.Cluster
	commands *fakelsf.Server
	calls    calls

	dispatcher *process
}

func (b *bench) newSite(l layout) (s *site, err error) {
	s = &site{bench: b}
	arvados := arvadostest.Options{NoHistory: true}
	if !l.instant {
		arvados.Latency, s.calls.latency = requestTime, commandTime
	}
	lsf := fakelsf.Options{NoHistory: true, Hook: s.calls.take, Body: s.crunchRun}
	for i := 0; i == 0 || i*hostCPUs < l.slots; i++ {
		lsf.Hosts = append(lsf.Hosts, fakelsf.Host{Name: fmt.Sprintf("node%04d", i), CPUs: hostCPUs, MemoryMiB: 1 << 20})
	}
	s.arvados, s.lsf = arvadostest.New(arvados), fakelsf.New(lsf)
	if s.commands, err = fakelsf.Serve(s.lsf, b.fakelsf); err != nil {
		return nil, err
	}
	s.api = httptest.NewUnstartedServer(http.HandlerFunc(s.serveAPI))
	s.api.Config.ErrorLog = log.New(io.Discard, "", 0) // A stopped dispatcher leaves handshakes half done.
	s.api.StartTLS()
	if s.dir, err = os.MkdirTemp("", "bench-"); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *site) close() {
	s.stop()
	s.api.Close()
	_ = s.commands.Close() // At worst it leaves a temporary directory, as does the last line.
	s.lsf.Close()
	_ = os.RemoveAll(s.dir)
}

func (s *site) serveAPI(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Upgrade") == "" {
		s.apiPause.RLock()
		defer s.apiPause.RUnlock()
	}
	s.arvados.ServeHTTP(w, r)
}

// atOnce makes many changes to Arvados, of which no request sees only a part.
func (s *site) atOnce(change func()) {
	s.apiPause.Lock()
	defer s.apiPause.Unlock()
	change()
}

// crunchRun is the body of every job. Any signal ends it.
func (s *site) crunchRun(ctx context.Context, p *fakelsf.Process) int {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		select {
		case <-p.Signals:
			stop()
		case <-ctx.Done():
		}
	}()
	if s.arvados.CrunchRun(ctx, p.Name, nil) != nil {
		return 1
	}
	return 0
}

// The kinds of job that an earlier dispatcher leaves.
var (
	running = fakelsf.Job{User: submitUser, Status: fakelsf.Running}
	pending = fakelsf.Job{User: submitUser, Status: fakelsf.Pending, PendReason: "Job slot limit reached"}
)

// preload adds containers that run and containers whose jobs pend, and returns
// the first kind.
func (s *site) preload(run, pend int) ([]string, error) {
	uuids := s.arvados.AddMany(run, arvadostest.Request{State: arvadostest.Running, Age: 2 * time.Hour})
	if _, err := s.addJobs(uuids, running); err != nil {
		return nil, err
	}
	_, err := s.addJobs(s.arvados.AddMany(pend, arvadostest.Request{State: arvadostest.Locked, Age: time.Hour}), pending)
	return uuids, err
}

func (s *site) addJobs(uuids []string, kind fakelsf.Job) (ids []int, err error) {
	ids = make([]int, len(uuids))
	for i, uuid := range uuids {
		kind.Name = uuid
		if ids[i], err = s.lsf.Add(kind); err != nil {
			return nil, err
		}
	}
	return ids, nil
}

// sleep and await end early if the dispatcher does.
func (s *site) sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-s.dispatcher.ended:
		return s.dispatcher.failure()
	}
}

func (s *site) await(ctx context.Context, what string, holds func() bool) error {
	for !holds() {
		if err := s.sleep(ctx, 5*time.Millisecond); err != nil {
			return fmt.Errorf("while waiting for %s: %w", what, err)
		}
	}
	return nil
}

// awaitPolls waits until n more listings of jobs have begun.
func (s *site) awaitPolls(ctx context.Context, n int) error {
	n += s.calls.count(listing)
	return s.await(ctx, "bjobs", func() bool { return s.calls.count(listing) >= n })
}

// submitOne queues a container, and waits until its bsub has come.
func (s *site) submitOne(ctx context.Context) error {
	before := s.calls.count("bsub")
	s.arvados.Add(endless)
	return s.await(ctx, "a first bsub", func() bool { return s.calls.count("bsub") > before })
}
