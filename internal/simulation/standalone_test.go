package simulation

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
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

const (
	usersSecret = "hunter2hunter2"
	storeID     = "abc123"
)

// builtInSite is the real store on a real directory. It lives and dies with
// the dispatcher, while runners go on writing to its shared directory.
type builtInSite struct {
	w     *world
	dir   string
	store *standalone.Store // Nil while the service is down.

	shared *sharedFS
	// thorough is set if LSF tells the truth, so that every cause can be checked.
	thorough bool
	// tasks holds each acknowledged task, as it was last seen.
	tasks       map[string]task.Task
	killed      map[string][]kill
	oldDatabase []byte

	mu     sync.Mutex
	latest map[string]step
	habits map[string]habits
	runs   map[string][]*run
	// workerJobs holds the workers whose runners are alive.
	workerJobs map[string]*builtInJob
	recorded   map[string]string // The latest job id that was stored.
}

func onBuiltInQueue(w *world) site {
	dir, err := os.MkdirTemp("", "simulation")
	if err != nil {
		panic(err)
	}
	return &builtInSite{
		w: w, dir: dir, shared: &sharedFS{visibleAt: map[string]time.Time{}}, tasks: map[string]task.Task{}, killed: map[string][]kill{},
		latest: map[string]step{}, habits: map[string]habits{}, runs: map[string][]*run{}, recorded: map[string]string{},
		workerJobs: map[string]*builtInJob{},
	}
}

func (s *builtInSite) mostAttempts() int { return 5 }

func (s *builtInSite) close() {
	s.checkVerdicts()
	for _, id := range slices.Sorted(maps.Keys(s.latest)) {
		if runner.IsWorker(id) { // So that their jobs are held to the promises too.
			s.w.ids, s.w.plans[id] = append(s.w.ids, id), plan{}
		}
	}
	s.mu.Lock()
	for _, j := range s.workerJobs { // No limit ends the command of a worker that LSF takes for dead.
		j.die()
	}
	s.mu.Unlock()
	_ = os.RemoveAll(s.dir)
}

func (s *builtInSite) secrets(string) []string { return []string{usersSecret} }

// options are those of a process that lasts until ctx ends.
func (s *builtInSite) options(ctx context.Context, log logrus.FieldLogger) standalone.Options {
	launcher := standalone.ThroughRunner{Command: []string{"run"}}
	if s.thorough {
		launcher.Scheduler = presentBackend{s.w}
	}
	return standalone.Options{
		StateDir: s.dir, Launcher: launcher, SettleTime: settle, Logger: log, FS: mount{sharedFS: s.shared, alive: ctx},
		ID: storeID, ScanInterval: about(s.w.chance("scan"), 4*time.Second), Volatile: true,
	}
}

// presentBackend is the world's back end, which is made after the store.
type presentBackend struct{ w *world }

func (b presentBackend) Hosts(ctx context.Context) ([]dispatch.Size, error) {
	return b.w.backend.Hosts(ctx)
}

func (b presentBackend) Inspect(ctx context.Context, jobs []queue.Job) ([]queue.Job, error) {
	return b.w.backend.Inspect(ctx, jobs)
}

func (b presentBackend) QueueLimits(ctx context.Context, name string) (int64, time.Duration, error) {
	return b.w.backend.QueueLimits(ctx, name)
}

func (b presentBackend) RequestedEnd(ctx context.Context, id string) queue.Cause {
	return b.w.backend.RequestedEnd(ctx, id)
}

func (b presentBackend) QueueFor(spec dispatch.Spec) string { return b.w.backend.QueueFor(spec) }

func (b presentBackend) DefaultQueue(ctx context.Context) string {
	return b.w.backend.DefaultQueue(ctx)
}

func (presentBackend) ReadReport([]byte, string) (queue.Job, bool) { return queue.Job{}, false }

func (s *builtInSite) open(ctx context.Context, log logrus.FieldLogger) (dispatch.Upstream, lsf.Settings, func()) {
	store, err := standalone.Open(s.options(ctx, log))
	// It refuses to start on a shared directory that hangs or is full.
	for tries := 0; err != nil && tries < 100; tries++ {
		time.Sleep(poll)
		store, err = standalone.Open(s.options(ctx, log))
	}
	if err != nil {
		panic(err)
	}
	s.takeStock(store)
	var settings lsf.Settings
	if s.w.setup.cluster.Dialect == fakelsf.Volclava {
		settings.Template = []string{"-J", "%U", "-M", "%M"}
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
	return watchedQueue{store.Upstream(), s}, settings, func() {
		wg.Wait()
		s.takeStock(store)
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
	luck := s.w.chance("habits")
	if s.thorough && luck.IntN(2) == 0 {
		r.Retries = 1
	}
	receipt, err := s.store.Submit(context.Background(), task.Batch{Dir: "/", Env: task.Strings{"PASSWORD=" + usersSecret}, Tasks: []task.Request{r}})
	if err != nil {
		panic(err)
	}
	id := receipt.IDs[0]
	if _, taken := s.tasks[id]; taken {
		s.w.violate(nothingIsLost, id, time.Now(), "its id was given to a second task")
	}
	s.tasks[id] = task.Task{}
	s.mu.Lock()
	s.habits[id] = habits{traps: luck.IntN(2) == 0, hog: s.thorough && luck.IntN(6) == 0}
	s.mu.Unlock()
	s.look(s.store.Upstream(), byUser, "", id)
	return id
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

func (u watchedQueue) RecordJob(ctx context.Context, c dispatch.Container, jobID string) error {
	err := u.Upstream.RecordJob(ctx, c, jobID)
	u.site.mu.Lock()
	defer u.site.mu.Unlock()
	if err == nil {
		u.site.recorded[c.ID] = jobID
	}
	return err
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
