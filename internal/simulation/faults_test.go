package simulation

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
	"github.com/lsf-dispatch/lsf-dispatch/internal/arvados/arvadostest"
)

// An apiFault is a way for a call to the upstream to go wrong.
type apiFault string

const (
	apiFails       apiFault = "fails"
	apiHangs       apiFault = "hangs"
	apiLosesReply  apiFault = "loses its reply"
	apiIsSlow      apiFault = "lands late"
	apiAnswersLate apiFault = "answers late"
	apiShortPage   apiFault = "gives a short page"
)

// longestDelay bounds how late a request lands upstream.
const longestDelay = 30 * time.Second

func (w *world) apiTrouble(call string) (f apiFault) {
	w.locked(func() {
		if w.apiFault != nil {
			if f = w.apiFault(call); f != "" {
				w.struck["upstream "+string(f)]++
				w.apiTroubledAt = append(w.apiTroubledAt, time.Now())
			}
		}
	})
	return f
}

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

// spoilCommands makes a share of LSF's commands go wrong in every way that
// fakelsf knows. It keeps to the one thing that the promises assume: a working
// LSF shows an accepted job within the settle time. So jobs land at most 20 s
// late, and at most two listings in a row hide anything.
func (w *world) spoilCommands(share float64) {
	lies := 0
	var lastHook time.Time
	w.lsfFault = func(cmd fakelsf.Command) fakelsf.Fault {
		r := w.chance(append([]string{"fault"}, cmd.Args...)...)
		f := fakelsf.Fault{Duration: about(r, 13*time.Second)}
		if r.Float64() < share {
			f.Kind = pick(r, fakelsf.FaultKinds(cmd.Args[0])...)
		}
		hides := f.Kind == fakelsf.Lie || f.Kind == fakelsf.Omit || f.Kind == fakelsf.Stale
		_, err := strconv.Atoi(cmd.Args[len(cmd.Args)-1])
		switch listing := cmd.Args[0] == "bjobs" && err != nil && !slices.Contains(cmd.Args, "all"); {
		case listing && hides && lies >= 2:
			f.Kind, lies = "", 0
		case listing && hides:
			lies++
		case listing:
			lies = 0
		case f.Kind == fakelsf.Esub || f.Kind == fakelsf.RefuseExitZero:
			// A hook that refuses at random is no different from one that
			// dislikes the job, so it does so only now and then.
			if time.Since(lastHook) < 10*settle && !lastHook.IsZero() {
				f.Kind = ""
			} else {
				lastHook = time.Now()
			}
		}
		switch f.Kind {
		case fakelsf.Slow:
			f.Duration = about(r, 2*poll)
		case fakelsf.UnknownField:
			f.Text = pick(r, "queue", "exec_host", "exit_code", "exit_reason", "max_mem")
		}
		return f
	}
}

// A mishap strikes, and returns how to mend it if it lasts.
type mishap struct {
	name   string
	weight int
	strike func(w *world, r *rand.Rand) (mend func())
}

// onJob makes a mishap that befalls one of our unfinished jobs.
func onJob(name string, strike func(w *world, r *rand.Rand, job fakelsf.Job) func()) mishap {
	return mishap{name, 2, func(w *world, r *rand.Rand) func() {
		if jobs := w.liveJobs(""); len(jobs) > 0 {
			return strike(w, r, pick(r, jobs...))
		}
		return nil
	}}
}

// onArvadosOnly makes a mishap that the built-in queue cannot have.
func onArvadosOnly(name string, strike func(s *arvadosSite, r *rand.Rand, id string) func()) mishap {
	return mishap{name, 1, func(w *world, r *rand.Rand) func() {
		if s, ok := w.site.(*arvadosSite); ok && len(w.ids) > 0 {
			return strike(s, r, pick(r, w.ids...))
		}
		return nil
	}}
}

func daemon(state fakelsf.DaemonState) func(*world, *rand.Rand) func() {
	return func(w *world, _ *rand.Rand) func() {
		_ = w.cluster.SetDaemon(state)
		return func() { _ = w.cluster.SetDaemon(fakelsf.DaemonUp) }
	}
}

func host(state fakelsf.HostState) func(*world, *rand.Rand) func() {
	return func(w *world, r *rand.Rand) func() {
		name := pick(r, w.setup.cluster.Hosts...).Name
		for _, job := range w.liveJobs("") {
			if job.Host == name && state != fakelsf.HostClosed {
				w.blame(job, anAccident)
			}
		}
		_ = w.cluster.SetHost(name, state)
		return func() { _ = w.cluster.SetHost(name, fakelsf.HostOK) }
	}
}

func (w *world) setBroken(broken func(host string) bool) { w.breakHosts(noProgram, broken) }

func (w *world) breakHosts(how breakage, broken func(host string) bool) {
	w.locked(func() { w.broken, w.breakage, w.breaks = broken, how, w.breaks+1 })
}

func (w *world) setAPIFault(f func(call string) apiFault) { w.locked(func() { w.apiFault = f }) }

// sameJob runs f only if the id has not gone to another job meanwhile.
func (w *world) sameJob(job fakelsf.Job, f func()) func() {
	return func() {
		if now, ok := w.cluster.Job(job.ID); ok && now.Serial == job.Serial {
			f()
		}
	}
}

var mishaps = []mishap{
	{"LSF restarts", 2, daemon(fakelsf.DaemonDown)},
	{"LSF stalls", 2, daemon(fakelsf.DaemonStalled)},
	{"host unreachable", 2, host(fakelsf.HostUnreachable)},
	{"host down", 1, host(fakelsf.HostDown)},
	{"host closed", 1, host(fakelsf.HostClosed)},
	{"queue closed", 2, func(w *world, r *rand.Rand) func() {
		name := pick(r, "normal", "other")
		_ = w.cluster.SetQueue(name, pick(r, fakelsf.QueueClosed, fakelsf.QueueClosed, fakelsf.QueueInactive))
		return func() { _ = w.cluster.SetQueue(name, fakelsf.QueueOpen) }
	}},
	{"wrong template", 1, func(w *world, _ *rand.Rand) func() {
		w.setArguments("-q", "no-such-queue")
		return func() { w.setArguments() }
	}},
	{"hosts kill every job", 2, func(w *world, r *rand.Rand) func() {
		bad := pick(r, "node1", "node2", "")
		w.breakHosts(pick(r, noProgram, noRuntime, badNode, noMounts), func(host string) bool { return bad == "" || host == bad })
		return func() { w.setBroken(nil) }
	}},
	{"upstream down", 2, func(w *world, _ *rand.Rand) func() {
		w.setAPIFault(func(string) apiFault { return apiFails })
		return func() { w.setAPIFault(nil) }
	}},
	{"upstream unreliable", 4, func(w *world, _ *rand.Rand) func() {
		w.setAPIFault(func(call string) apiFault {
			r := w.chance("trouble", call)
			if r.IntN(100) == 0 {
				return apiHangs
			}
			return pick(r, apiFails, apiLosesReply, apiIsSlow, apiAnswersLate, apiShortPage, "", "", "", "", "", "", "")
		})
		return func() { w.setAPIFault(nil) }
	}},
	{"dispatcher crashes", 6, func(w *world, r *rand.Rand) func() {
		w.addMany(r.IntN(3), plan{work: time.Minute}) // So that it is in the middle of something.
		w.pass(about(r, 40*time.Millisecond))
		pick(r, w.stop, w.crash)()
		if r.IntN(3) == 0 {
			return w.restart
		}
		w.pass(about(r, time.Second))
		w.restart()
		return nil
	}},
	{"dispatcher paused", 1, func(w *world, _ *rand.Rand) func() {
		d := w.dispatcher
		if d == nil {
			return nil
		}
		pause := d.SetPaused
		if s, ok := w.site.(*builtInSite); ok {
			store := s.store
			pause = func(paused bool) { d.SetPaused(paused); store.SetPaused(paused) }
		}
		pause(true)
		return func() { pause(false) }
	}},
	{"operator cancels", 1, func(w *world, r *rand.Rand) func() {
		if w.dispatcher != nil && len(w.ids) > 0 {
			_ = w.dispatcher.Cancel(context.Background(), pick(r, w.ids...))
		}
		return nil
	}},
	{"stranger's job", 3, func(w *world, r *rand.Rand) func() {
		job := fakelsf.Job{Name: "notes.sh", User: submitUser, Status: fakelsf.Held}
		if r.IntN(4) > 0 && len(w.ids) > 0 {
			job.Name, job.User = pick(r, w.ids...), "someone"
		}
		id, _ := w.cluster.Add(job)
		job, _ = w.cluster.Job(id)
		return w.sameJob(job, func() { _ = w.cluster.End(id, 1, "") })
	}},
	onJob("pending copy", func(w *world, _ *rand.Rand, job fakelsf.Job) func() {
		if job.Status == fakelsf.Running && w.state(job.Name) == dispatch.Running {
			id, _ := w.cluster.Add(fakelsf.Job{Name: job.Name, User: submitUser, Status: fakelsf.Pending, PendReason: "Job slot limit reached"})
			job, _ = w.cluster.Job(id)
			return w.sameJob(job, func() { _ = w.cluster.End(id, 1, "") })
		}
		return nil
	}),
	onJob("job suspended", func(w *world, _ *rand.Rand, job fakelsf.Job) func() {
		_ = w.cluster.Suspend(job.ID)
		return w.sameJob(job, func() { _ = w.cluster.Resume(job.ID) })
	}),
	onJob("job looks unsuitable", func(w *world, _ *rand.Rand, job fakelsf.Job) func() {
		_ = w.cluster.SetPendReason(job.ID, "There are no suitable hosts for the job")
		return w.sameJob(job, func() { _ = w.cluster.SetPendReason(job.ID, "") })
	}),
	onJob("job requeued", func(w *world, _ *rand.Rand, job fakelsf.Job) func() {
		w.blame(job, anAccident)
		_ = w.cluster.Requeue(job.ID)
		return nil
	}),
	onJob("job killed", func(w *world, r *rand.Rand, job fakelsf.Job) func() {
		_ = w.cluster.End(job.ID, 130, pick(r, "TERM_ADMIN", "TERM_PREEMPT", "TERM_MEMLIMIT", "TERM_RUNLIMIT"))
		return nil
	}),
	onJob("job forgotten", func(w *world, _ *rand.Rand, job fakelsf.Job) func() {
		w.blame(job, anAccident)
		_ = w.cluster.Forget(job.ID)
		return nil
	}),
	onArvadosOnly("events lost or late", func(s *arvadosSite, r *rand.Rand, _ string) func() {
		s.SetFeed(pick(r, arvadostest.Feed{Down: true}, arvadostest.Feed{Silent: true}, arvadostest.Feed{Loss: .5},
			arvadostest.Feed{Delay: about(r, poll)}, arvadostest.Feed{DisconnectAfter: 3}))
		return func() { s.SetFeed(arvadostest.Feed{}) }
	}),
	onArvadosOnly("another dispatcher locks", func(s *arvadosSite, _ *rand.Rand, id string) func() {
		if len(s.w.liveJobs(id)) > 0 || s.LockAsOther(id) != nil {
			return nil
		}
		return func() { _ = s.UnlockAsOther(id) }
	}),
	onArvadosOnly("admin cancels", func(s *arvadosSite, _ *rand.Rand, id string) func() {
		if !s.w.truth()[id].finished() {
			_ = s.Cancel(id)
		}
		return nil
	}),
	onArvadosOnly("container deleted", func(s *arvadosSite, _ *rand.Rand, id string) func() {
		_ = s.Delete(id)
		return nil
	}),
}

func (w *world) restart() {
	if w.dispatcher == nil {
		w.start()
	}
}

// chooseMishaps returns a random subset, each as often as its weight. Seeds
// that leave most kinds out reach depths that all kinds together do not.
func chooseMishaps(r *rand.Rand) (chosen []mishap) {
	share := pick(r, .2, .5, 1)
	for _, m := range mishaps {
		if r.Float64() < share {
			chosen = append(chosen, slices.Repeat([]mishap{m}, m.weight)...)
		}
	}
	return chosen
}

// troubles strikes with some mishaps, and mends those that last.
type troubles struct {
	w      *world
	chosen []mishap
	mends  map[string]func()
	ends   map[string]time.Time
}

func newTroubles(w *world, chosen []mishap) *troubles {
	return &troubles{w, chosen, map[string]func(){}, map[string]time.Time{}}
}

func (t *troubles) strike(r *rand.Rand) {
	if len(t.chosen) == 0 {
		return
	}
	if m := pick(r, t.chosen...); t.mends[m.name] == nil {
		t.w.locked(func() { t.w.struck[m.name]++ })
		if undo := m.strike(t.w, r); undo != nil {
			t.mends[m.name], t.ends[m.name] = undo, time.Now().Add(about(r, pick(r, 2*poll, settle, 4*settle)))
		}
	}
}

// mend ends those that are due by then.
func (t *troubles) mend(by time.Time) {
	for _, name := range slices.Sorted(maps.Keys(t.mends)) {
		if t.ends[name].Before(by) {
			t.mends[name]()
			delete(t.mends, name)
			t.w.pass(time.Millisecond)
		}
	}
}
