package simulation

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
	"github.com/lsf-dispatch/lsf-dispatch/internal/node/runner"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/lsf"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

const usersSecret = "hunter2hunter2"

// builtInSite is the real store on a real directory. It lives and dies with
// the dispatcher, while runners go on writing to its shared directory.
type builtInSite struct {
	w     *world
	dir   string
	store *standalone.Store // Nil while the service is down.

	mu     sync.Mutex
	latest map[string]step
	starts map[string]int
}

func onBuiltInQueue(w *world) site {
	dir, err := os.MkdirTemp("", "simulation")
	if err != nil {
		panic(err)
	}
	return &builtInSite{w: w, dir: dir, latest: map[string]step{}, starts: map[string]int{}}
}

func (s *builtInSite) mostAttempts() int { return 5 }

func (s *builtInSite) close() { _ = os.RemoveAll(s.dir) }

func (s *builtInSite) secrets(string) []string { return []string{usersSecret} }

func (s *builtInSite) open(ctx context.Context, log logrus.FieldLogger) (dispatch.Upstream, lsf.Settings, func()) {
	store, err := standalone.Open(standalone.Options{
		StateDir: s.dir, Launcher: standalone.ThroughRunner{Command: []string{"run"}}, SettleTime: settle, Logger: log,
		ID: "abc123", ScanInterval: about(s.w.chance("scan"), 4*time.Second), Volatile: true,
	})
	if err != nil {
		panic(err)
	}
	s.store = store
	var wg sync.WaitGroup
	wg.Go(func() { _ = store.Run(ctx) })
	wg.Go(func() { // Some endings are nobody's write, and reach no dispatcher.
		for sleep(ctx, about(s.w.chance("look"), 3*poll)) {
			var unfinished []string
			s.mu.Lock()
			for id, st := range s.latest {
				if !st.finished() {
					unfinished = append(unfinished, id)
				}
			}
			s.mu.Unlock()
			s.look(store.Upstream(), byJob, "", unfinished...)
		}
	})
	return watchedQueue{store.Upstream(), s}, lsf.Settings{}, func() {
		wg.Wait()
		s.store = nil
		_ = store.Close()
	}
}

// look records whatever has changed in some tasks as someone's doing.
func (s *builtInSite) look(u standalone.Upstream, by actor, why string, ids ...string) {
	found, _ := u.Get(context.Background(), ids)
	s.saw(by, why, found...)
}

func (s *builtInSite) saw(by actor, why string, containers ...dispatch.Container) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range containers {
		was := s.latest[c.ID]
		st := step{id: c.ID, by: by, from: was.to, to: c.State, wanted: c.Priority > 0, attempts: c.Attempt, why: why}
		if st.finished() {
			st.wanted = was.wanted
		}
		if st.to != was.to || st.wanted != was.wanted {
			s.latest[c.ID] = st
			s.w.record(st)
		}
	}
}

func (s *builtInSite) add(p plan) string {
	if s.store == nil {
		return ""
	}
	r := task.Request{Command: task.Strings{"work"}, CPUs: p.cpus, Memory: 1<<30 + int64(p.memory)<<20, Priority: p.priority, Supervisor: p.supervisor, Queue: p.queue}
	switch p.flaw {
	case tooBig:
		r.Memory = 1 << 40
	case givesUp:
		r.Retries = 1
	}
	receipt, err := s.store.Submit(context.Background(), task.Batch{Dir: "/", Env: task.Strings{"PASSWORD=" + usersSecret}, Tasks: []task.Request{r}})
	if err != nil {
		panic(err)
	}
	s.look(s.store.Upstream(), byUser, "", receipt.IDs...)
	return receipt.IDs[0]
}

// setPriority cancels or retries, which is all that this queue's users can do.
func (s *builtInSite) setPriority(id string, priority int) {
	if s.store == nil {
		return
	}
	s.look(s.store.Upstream(), byJob, "", id)
	if one := (task.Selection{IDs: []string{id}}); priority == 0 {
		_, _ = s.store.CancelTasks(context.Background(), one)
	} else {
		_, _ = s.store.Retry(context.Background(), task.Retry{Selection: one})
	}
	s.look(s.store.Upstream(), byUser, "", id)
}

// job plays the runner.
func (s *builtInSite) job(ctx context.Context, p *fakelsf.Process) int {
	plan := s.w.plan(p.Name)
	s.mu.Lock()
	s.starts[p.Name]++
	first := s.starts[p.Name] == 1
	s.mu.Unlock()
	ignored := plan.ignoredSignals
	spend := func(d time.Duration) (exit int) {
		for done := time.After(d); ; {
			select {
			case <-done:
				return 0
			case <-ctx.Done():
				return 137
			case sig := <-p.Signals:
				if !sleep(ctx, about(s.w.chance("signal", p.Name), time.Millisecond)) {
					return 137
				}
				if ends(sig) {
					if ignored--; ignored < 0 {
						return 128 + int(sig)
					}
				}
			}
		}
	}
	if exit := spend(plan.setup); exit != 0 || p.Script == "" {
		return max(exit, 1)
	}
	words := strings.Fields(p.Script)
	attempt, err := runner.Claim(strings.Trim(words[len(words)-1], "'"), runner.Options{Host: p.Host, JobID: fmt.Sprint(p.ID), Volatile: true})
	if errors.Is(err, runner.ErrClaimed) {
		return 0
	} else if err != nil {
		return runner.ExitSetup
	}
	result := runner.Result{ExitCode: spend(plan.work)}
	switch {
	case result.ExitCode == 137 || plan.flaw == diesRunning:
		return 137
	case result.ExitCode != 0:
		result.Signal, result.Interrupted = result.ExitCode-128, true
	case plan.flaw == givesUp && first:
		result.ExitCode = 3
	}
	_ = attempt.Finish(result)
	return max(result.ExitCode, spend(plan.cleanup))
}

// watchedQueue records what the dispatcher does to the store, and spoils its
// calls as a slow or full disk might.
type watchedQueue struct {
	standalone.Upstream
	site *builtInSite
}

func through[T any](ctx context.Context, u watchedQueue, key string, call func() (T, error)) (result T, err error) {
	r, trouble := u.site.w.chance("store", key), u.site.w.apiTrouble(key)
	before, after := about(r, 2*time.Millisecond), about(r, time.Millisecond)
	switch trouble {
	case apiHangs:
		before = forever
	case apiIsSlow:
		before = about(r, longestDelay/2)
	case apiAnswersLate:
		after = about(r, longestDelay/2)
	default:
	}
	if !sleep(ctx, before) || trouble == apiFails {
		return result, errors.New("disk I/O error")
	}
	answer, err := call()
	// A poll's answer cannot be lost between two halves of one process.
	if !sleep(ctx, after) && key != "changes" || trouble == apiLosesReply && key != "changes" {
		return result, errors.New("disk I/O error")
	}
	return answer, err
}

func (u watchedQueue) Changes(ctx context.Context, all bool) ([]dispatch.Container, error) {
	return through(ctx, u, "changes", func() ([]dispatch.Container, error) {
		changes, err := u.Upstream.Changes(ctx, all)
		u.site.saw(byJob, "", changes...)
		return changes, err
	})
}

func (u watchedQueue) Queue(ctx context.Context, after dispatch.Container, limit int) (dispatch.Page, error) {
	return through(ctx, u, "queue", func() (dispatch.Page, error) {
		page, err := u.Upstream.Queue(ctx, after, limit)
		u.site.saw(byJob, "", page.Containers...)
		return page, err
	})
}

func (u watchedQueue) Get(ctx context.Context, ids []string) ([]dispatch.Container, error) {
	return through(ctx, u, fmt.Sprint("get", ids), func() ([]dispatch.Container, error) {
		found, err := u.Upstream.Get(ctx, ids)
		u.site.saw(byJob, "", found...)
		return found, err
	})
}

func (u watchedQueue) Load(ctx context.Context, cs []dispatch.Container) (map[string]dispatch.Spec, error) {
	return through(ctx, u, fmt.Sprint("load", cs), func() (map[string]dispatch.Spec, error) { return u.Upstream.Load(ctx, cs) })
}

func (u watchedQueue) write(ctx context.Context, c dispatch.Container, why dispatch.Outcome, call func() (dispatch.Container, error)) (dispatch.Container, error) {
	return through(ctx, u, "write"+c.ID, func() (dispatch.Container, error) {
		u.site.look(u.Upstream, byJob, "", c.ID)
		result, err := call()
		by := byDispatcher
		if why.Reason == dispatch.ReasonOperator {
			by = byUser
		} else if result.State == dispatch.Complete || result.Ran && c.State == dispatch.Locked {
			by = byJob // The write only brought the runner's result to light.
		}
		u.site.look(u.Upstream, by, why.String(), c.ID)
		return result, err
	})
}

func (u watchedQueue) Lock(ctx context.Context, c dispatch.Container) (dispatch.Container, error) {
	return u.write(ctx, c, dispatch.Outcome{}, func() (dispatch.Container, error) { return u.Upstream.Lock(ctx, c) })
}

func (u watchedQueue) Start(ctx context.Context, c dispatch.Container, job queue.Job) (dispatch.Container, error) {
	return u.write(ctx, c, dispatch.Outcome{}, func() (dispatch.Container, error) { return u.Upstream.Start(ctx, c, job) })
}

func (u watchedQueue) Unlock(ctx context.Context, c dispatch.Container, why dispatch.Outcome) (dispatch.Container, error) {
	return u.write(ctx, c, why, func() (dispatch.Container, error) { return u.Upstream.Unlock(ctx, c, why) })
}

func (u watchedQueue) Cancel(ctx context.Context, c dispatch.Container, why dispatch.Outcome) (dispatch.Container, error) {
	return u.write(ctx, c, why, func() (dispatch.Container, error) { return u.Upstream.Cancel(ctx, c, why) })
}

func (u watchedQueue) Finish(ctx context.Context, c dispatch.Container, how dispatch.Outcome) (dispatch.Container, error) {
	return u.write(ctx, c, how, func() (dispatch.Container, error) { return u.Upstream.Finish(ctx, c, how) })
}
