package simulation

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"hash/fnv"
	"io"
	"math/rand/v2"
	"os"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/sirupsen/logrus"
	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
	"github.com/lsf-dispatch/lsf-dispatch/lsf"
)

var rootT *testing.T

func Test(t *testing.T) {
	debug.SetGCPercent(400) // Worlds are small and short-lived, so collecting would be most of the work.
	rootT = t
	check.TestingT(t)
}

const (
	poll       = 10 * time.Second
	settle     = 6 * poll
	submitUser = "crunch"
	// laterUser is the submit user once an admin has changed it.
	laterUser = "crunch2"
	forever   = 1000 * time.Hour
)

// A plan is what a user asks for, and how the work then behaves.
type plan struct {
	priority    int // From 1 to 1000; zero means 500.
	cpus        int
	queue       string // Routed to by a rule, or named by the container.
	supervisor  bool
	parent      string
	user, image int // Only Arvados tells these apart.
	memory      int // MiB above the usual, which makes its request unlike others.

	setup, work, cleanup time.Duration
	ignoredSignals       int
	flaw                 flaw
}

// A flaw is something wrong with a container itself.
type flaw string

const (
	tooBig      flaw = "too big"      // For every host.
	overLimit   flaw = "over limit"   // The site's hook refuses it.
	diesEarly   flaw = "dies early"   // Once, before it starts.
	neverStarts flaw = "never starts" // It dies early every time, as with a revoked token.
	badImage    flaw = "bad image"    // Its job cancels it. Only on Arvados.
	givesUp     flaw = "gives up"     // Once, putting itself back in the queue.
	diesRunning flaw = "dies running" // Leaving no result.
)

// A site is an upstream with its users and the program that its jobs run.
type site interface {
	// open returns the upstream of a new dispatcher process, and its settings.
	open(ctx context.Context, log logrus.FieldLogger) (dispatch.Upstream, lsf.Settings, func())
	// add and the user's other actions may come to nothing while it is not open.
	add(plan) (id string)
	setPriority(id string, priority int)
	job(ctx context.Context, p *fakelsf.Process) int
	secrets(id string) []string
	// mostAttempts is after how many unlocks it gives a container up.
	mostAttempts() int
	close()
}

type setup struct {
	seed    uint64
	site    func(*world) site
	cluster fakelsf.Options
	limits  dispatch.Limits
	retry   time.Duration // MinRetryPeriod.
	quiet   bool          // Log at the default level, not at debug.

	only []promise // If set, no other is checked.

	keepsJobs bool // The back end lists ended jobs until they are released.
	oneQueue  bool // The dispatcher is told that all containers go to one queue.
	replaces  bool // Arvados gives a request three containers, as it does by default.
}

// A world is a cluster, an upstream and at most one dispatcher at a time.
type world struct {
	setup
	began, ended time.Time
	cluster      *fakelsf.Cluster
	site         site

	history  []fakelsf.Event // The cluster's, once all is over.
	jobCount int

	dispatcher  *dispatch.Dispatcher
	backend     *lsf.Backend
	settings    lsf.Settings
	registry    *prometheus.Registry
	stopRun     func()
	extraArgs   []string // What the site's admin has added to the template.
	sudoUser    string
	released    sync.Map // The serial numbers of kept jobs that were released.
	podTroubles sync.Map // A podTrouble by job id.
	crashing    atomic.Bool

	mu            sync.Mutex // Guards what follows.
	log           bytes.Buffer
	shown         strings.Builder // What the management API could have shown.
	ids           []string
	plans         map[string]plan
	steps         []step
	outages       []span          // When no dispatcher ran.
	begun         map[string]bool // Containers of which a job has started.
	broken        func(host string) bool
	breakage      breakage        // What is wrong with the hosts that are broken.
	breaks        int             // How often that has changed.
	exits         map[int]culprit // Who cut each job short, by its serial number.
	calms         []calm
	apiTroubledAt []time.Time
	lsfFault      func(fakelsf.Command) fakelsf.Fault
	apiFault      func(call string) apiFault
	struck        map[string]int // Faults, by kind.
	found         []violation    // Those seen as they happened.
}

type span struct{ from, to time.Time }

// simulate runs script in a fresh world, and returns that world once all is over.
func simulate(t *testing.T, s setup, script func(*world)) (w *world) {
	synctest.Test(t, func(*testing.T) {
		w = &world{setup: s, began: time.Now(), plans: map[string]plan{}, struck: map[string]int{}, begun: map[string]bool{}, exits: map[int]culprit{}, sudoUser: submitUser}
		s.cluster.Body, s.cluster.Hook = w.body, w.hook
		w.cluster = fakelsf.New(s.cluster)
		w.site = s.site(w)
		var wg sync.WaitGroup
		wg.Go(func() { // A failed assertion ends only this goroutine.
			w.start()
			script(w)
		})
		wg.Wait()
		w.ended = time.Now()
		w.stop()
		w.history, w.jobCount = w.cluster.History(), len(w.cluster.Jobs())
		w.cluster.Close()
		w.site.close()
		time.Sleep(time.Hour) // Requests that were given up land.
	})
	return w
}

// chance returns a generator that depends only on the seed, the time and key,
// so that goroutines which run at one instant cannot affect each other's luck.
func (w *world) chance(key ...string) *rand.Rand {
	h := fnv.New64a()
	_, _ = fmt.Fprint(h, time.Since(w.began))
	for _, word := range key {
		// A temporary directory's name is random. Arvados's template names /tmp,
		// which must count the same wherever TMPDIR is.
		if !strings.HasPrefix(word, os.TempDir()) && !strings.HasPrefix(word, "/tmp") {
			_, _ = io.WriteString(h, word)
		}
	}
	return rand.New(rand.NewPCG(w.seed, h.Sum64()))
}

// about returns a time near d. Such times keep any two events apart, which
// makes their order a matter of the seed alone.
func about(r *rand.Rand, d time.Duration) time.Duration {
	if d <= 0 {
		return d
	}
	return d/2 + time.Duration(r.Int64N(int64(d)))
}

func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}

// pass lets time go by, and the world come to rest.
func (w *world) pass(d time.Duration) {
	time.Sleep(d + time.Duration(w.chance("pass").Int64N(1000)) + 1)
	synctest.Wait()
}

// until passes time until done, for at most limit, and reports whether it was.
func (w *world) until(limit time.Duration, done func() bool) bool {
	for end := time.Now().Add(limit); !done(); w.pass(poll / 2) {
		if time.Now().After(end) {
			return false
		}
	}
	return true
}

func (w *world) locked(f func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f()
}

func (w *world) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.log.Write(p)
}

// start begins a dispatcher process that knows nothing of any earlier one.
func (w *world) start() {
	log := logrus.New()
	log.SetOutput(w)
	log.SetFormatter(&logrus.TextFormatter{DisableColors: true, TimestampFormat: "15:04:05.000"})
	if !w.quiet {
		log.SetLevel(logrus.DebugLevel)
	}
	ctx, cancel := context.WithCancel(context.Background())
	upstream, settings, closeUpstream := w.site.open(ctx, log)
	w.settings = settings
	settings.ExtraArguments = w.extraArgs
	var err error
	w.backend, err = lsf.New(lsf.Options{Settings: settings, SudoUser: w.sudoUser, User: "root", Env: []string{"PATH=/bin"}, Runner: w.run, Logger: log})
	if err != nil {
		panic(err)
	}
	w.registry = prometheus.NewRegistry()
	opts := dispatch.Options{
		Upstream: upstream, Backend: w.backend, Scheduler: "LSF", PollInterval: poll, UnknownHostGrace: 3 * settle,
		MinRetryPeriod: w.retry, Limits: w.limits, Logger: log, Registry: w.registry,
		OneQueue: func() bool { return w.oneQueue },
	}
	_, opts.OtherDispatchers = w.site.(*arvadosSite)
	if w.keepsJobs {
		opts.Backend = &keeper{w.backend, w}
	}
	d := dispatch.New(opts)
	var wg sync.WaitGroup
	wg.Go(func() { _ = d.Run(ctx) })
	w.dispatcher, w.stopRun = d, func() { cancel(); wg.Wait(); closeUpstream() }
	w.locked(func() {
		if n := len(w.outages); n > 0 {
			w.outages[n-1].to = time.Now()
		}
	})
}

// stop ends the dispatcher wherever it is, as SIGTERM does: nothing that it has
// under way gets an answer.
func (w *world) stop() {
	if w.dispatcher == nil {
		return
	}
	synctest.Wait()
	w.locked(func() { w.outages = append(w.outages, span{time.Now(), time.Now().Add(forever)}) })
	w.stopRun()
	w.dispatcher = nil
}

// setArguments is an admin changing the template, and reloading.
func (w *world) setArguments(args ...string) {
	w.extraArgs = args
	settings := w.settings
	settings.ExtraArguments = args
	if err := w.backend.Reload(settings); err != nil {
		panic(err)
	}
}

// run is the lsf.Runner.
func (w *world) run(ctx context.Context, argv, env []string, stdin io.Reader, stdout, stderr io.Writer) (int, error) {
	r := w.chance(argv...)
	if !sleep(ctx, about(r, 20*time.Millisecond)) {
		return -1, ctx.Err()
	}
	exit, err := w.runOutlivingCrash(ctx, argv, env, stdin, stdout, stderr)
	if !sleep(ctx, about(r, 10*time.Millisecond)) {
		return -1, ctx.Err()
	}
	return exit, err
}

func (w *world) hook(cmd fakelsf.Command) (f fakelsf.Fault) {
	w.locked(func() {
		if w.plans[jobName(cmd)].flaw == overLimit {
			f = fakelsf.Fault{Kind: fakelsf.Esub, Text: "This project has no allocation for such jobs."}
		} else if w.lsfFault != nil {
			f = w.lsfFault(cmd)
		}
		if f.Kind != "" {
			w.struck[cmd.Args[0]+" "+string(f.Kind)]++
		}
	})
	return f
}

// jobName returns the name that a bsub gives its job.
func jobName(cmd fakelsf.Command) string {
	for i, arg := range cmd.Args[:max(len(cmd.Args)-1, 0)] {
		if arg == "-J" {
			return cmd.Args[i+1]
		}
	}
	return ""
}

// A breakage is what is wrong with a broken host.
type breakage string

const (
	noProgram breakage = ""           // The shell cannot find the job's program.
	noRuntime breakage = "no runtime" // The program exits at once.
	// On Arvados, crunch-run then puts the container back in the queue, or cancels it.
	badNode  breakage = "bad node"
	noMounts breakage = "no mounts"
)

func (w *world) body(ctx context.Context, p *fakelsf.Process) int {
	plan, broken, how, first := w.plan(p.Name), false, noProgram, false
	w.locked(func() {
		broken, how, first = w.broken != nil && w.broken(p.Host), w.breakage, !w.begun[p.Name]
		w.begun[p.Name] = true
	})
	if !sleep(ctx, about(w.chance("start", p.Name, fmt.Sprint(p.ID)), time.Second/2)) {
		return 137
	}
	if broken {
		w.blame(p.Job, theSite)
	} else if plan.flaw != "" {
		w.blame(p.Job, itself)
	}
	arvados, isArvados := w.site.(*arvadosSite)
	switch {
	case broken && how == noProgram:
		return 127
	case broken && isArvados && how != noRuntime:
		return arvados.jobOn(ctx, p, nodeFailures[how])
	case broken, plan.flaw == neverStarts, plan.flaw == diesEarly && first:
		return 1
	}
	return w.site.job(ctx, p)
}

func isOurs(user string) bool { return user == submitUser || user == laterUser }

func ends(sig syscall.Signal) bool { return sig != syscall.SIGSTOP && sig != syscall.SIGCONT }

// add is a user submitting work. It returns "" if the upstream is not there.
func (w *world) add(p plan) string {
	r := w.chance("add", fmt.Sprint(len(w.ids)))
	p.priority, p.cpus = cmp.Or(p.priority, 500), max(p.cpus, 1)
	p.setup, p.work, p.cleanup = about(r, max(p.setup, time.Second)), about(r, max(p.work, time.Second)), about(r, p.cleanup)
	id := w.site.add(p)
	if id != "" {
		w.locked(func() { w.ids, w.plans[id] = append(w.ids, id), p })
	}
	return id
}

func (w *world) addMany(n int, p plan) (ids []string) {
	for range n {
		ids = append(ids, w.add(p))
	}
	return ids
}

func (w *world) plan(id string) (p plan) {
	w.locked(func() { p = w.plans[id] })
	return p
}

// explain returns what the dispatcher says of a container.
func (w *world) explain(id string) dispatch.Detail {
	detail, _ := w.dispatcher.Explain(context.Background(), id)
	return detail
}

// problems returns why health is red.
func (w *world) problems() (reasons []dispatch.Reason) {
	for _, why := range w.dispatcher.Status().Problems {
		reasons = append(reasons, why.Reason)
	}
	return reasons
}

// liveJobs returns the unfinished jobs of the submit user, or of one container.
func (w *world) liveJobs(id string) (jobs []fakelsf.Job) {
	for _, job := range w.cluster.Jobs() {
		if isOurs(job.User) && (id == "" || job.Name == id) && !job.Status.Finished() && !job.Forgotten {
			jobs = append(jobs, job)
		}
	}
	return jobs
}

// hosts returns n equal hosts.
func hosts(n, cpus int) (all []fakelsf.Host) {
	for i := range n {
		all = append(all, fakelsf.Host{Name: fmt.Sprintf("node%d", i+1), CPUs: cpus})
	}
	return all
}
