package fakelsf

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// Body is what a job does once started. It runs in a goroutine of its own and
// returns the job's exit code: 128+N if it dies of signal N. Its context ends
// at SIGKILL and at [Cluster.Close]. The job runs until the body returns.
type Body func(ctx context.Context, p *Process) int

// Process is one start of a job, as its [Body] sees it.
type Process struct {
	// Job is the job at its start. Its Env includes LSF's own variables.
	Job
	// Signals carries every signal that the job is sent, SIGKILL included.
	Signals <-chan syscall.Signal
	// Closed is closed by [Cluster.Close]. A body that outlives SIGKILL, as a
	// process stuck in the kernel does, must still return then.
	Closed <-chan struct{}

	cluster *Cluster
	process *process
}

// Getenv returns the value of a variable in the job's environment.
func (p *Process) Getenv(name string) string { return getenv(p.Env, name) }

// UseMemory reports how much memory the job holds. Above its limit, LSF kills
// it with TERM_MEMLIMIT, but for [Quirks.SoftMemoryLimit].
func (p *Process) UseMemory(mib int64) {
	c, j := p.cluster, p.process.job
	c.lock()
	defer c.unlock()
	if j.process != p.process {
		return
	}
	j.PeakMemoryMiB = max(j.PeakMemoryMiB, mib)
	if j.MemoryLimitMiB == 0 || mib <= j.MemoryLimitMiB || j.ExitReason != "" {
		return
	}
	if c.opts.Quirks.SoftMemoryLimit && !j.hardMemoryLimit {
		return
	}
	j.ExitReason = "TERM_MEMLIMIT"
	if j.hardMemoryLimit {
		c.signal(p.process, syscall.SIGKILL, "")
	} else {
		c.terminate(p.process, "")
	}
}

// runLimitGrace is the time from SIGUSR2 at the run limit to the kill.
const runLimitGrace = 10 * time.Minute

type process struct {
	job     *job
	host    *host
	signals chan syscall.Signal // Nil if it has no body.
	cancel  context.CancelFunc
	alarms  []*alarm
	exited  bool
	code    int
	// requeued is set if the job is to pend again once this process is gone.
	requeued bool
}

// start runs a job in the given room.
func (c *Cluster) start(j *job, shares []share) {
	p := &process{job: j, host: shares[0].host}
	c.occupy(j, shares)
	j.process, j.Host, j.Started, j.Alive = p, p.host.Name, c.now, true
	j.Starts++
	j.processes++
	c.setStatus(j, Running)
	c.record(j, Event{Kind: JobStarted})
	if j.RunLimit > 0 {
		c.later(p, j.RunLimit, func() {
			j.ExitReason = cmp.Or(j.ExitReason, "TERM_RUNLIMIT")
			c.later(p, runLimitGrace, func() { c.terminate(p, "") })
			c.signal(p, syscall.SIGUSR2, "")
		})
	}
	if c.opts.Body == nil || j.Script == "" || c.closed() {
		return
	}
	ctx, cancel := context.WithCancel(c.ctx)
	p.signals, p.cancel = make(chan syscall.Signal, 32), cancel
	view := &Process{Job: j.Job, Signals: p.signals, Closed: c.ctx.Done(), cluster: c, process: p}
	view.Env = j.environment()
	c.bodies.Go(func() {
		code := 1 // If the body calls runtime.Goexit, as a failed assertion does.
		defer func() {
			cancel()
			c.lock()
			defer c.unlock()
			if !c.closed() {
				c.exit(p, code)
			}
		}()
		code = c.opts.Body(ctx, view)
	})
}

func (j *job) environment() []string {
	var perHost, perSlot []string
	for _, s := range j.shares {
		perHost = append(perHost, s.host.Name, strconv.Itoa(s.slots))
		perSlot = append(perSlot, slices.Repeat([]string{s.host.Name}, s.slots)...)
	}
	return setenv(setenv(slices.Clone(j.Env), j.arrayVariables()...),
		"LSB_JOBID="+strconv.Itoa(j.ID), "LSB_JOBNAME="+j.Name, "LSB_QUEUE="+j.Queue,
		"LSB_DJOB_NUMPROC="+strconv.Itoa(j.CPUs), "LSB_MCPU_HOSTS="+strings.Join(perHost, " "),
		"LSB_HOSTS="+strings.Join(perSlot, " "), "LSB_PROJECT_NAME="+j.project(),
		"LSB_SUB_HOST="+submitHost, "LS_SUBCWD="+j.submitDir, "HOSTNAME="+j.Host, "USER="+j.User)
}

// later arranges for ring to be called unless p has exited by then.
func (c *Cluster) later(p *process, d time.Duration, ring func()) {
	if !p.exited {
		p.alarms = append(p.alarms, c.after(d, ring))
	}
}

// terminate begins LSF's kill sequence.
func (c *Cluster) terminate(p *process, by string) {
	c.later(p, c.opts.KillInterval, func() { c.signal(p, syscall.SIGTERM, by) })
	c.later(p, 2*c.opts.KillInterval, func() { c.signal(p, syscall.SIGKILL, by) })
	if s := p.job.Status; s == UserSuspended || s == SystemSuspended {
		c.signal(p, syscall.SIGCONT, by)
	}
	c.signal(p, syscall.SIGINT, by)
}

// abort kills the processes, if any, that LSF is about to let go of.
func (c *Cluster) abort(p *process) {
	if p != nil {
		p.job.process = nil
		c.signal(p, syscall.SIGKILL, "")
	}
}

func (c *Cluster) signal(p *process, sig syscall.Signal, by string) {
	if p.exited {
		return
	}
	c.record(p.job, Event{Kind: JobSignalled, Signal: sig, By: by})
	if p.signals == nil {
		if sig != syscall.SIGSTOP && sig != syscall.SIGCONT {
			c.exit(p, 128+int(sig))
		}
		return
	}
	select {
	case p.signals <- sig:
	default: // The body does not listen.
	}
	if sig == syscall.SIGKILL {
		p.cancel()
	}
}

func (c *Cluster) exit(p *process, code int) {
	p.exited, p.code = true, code
	for _, a := range p.alarms {
		c.alarms.remove(a)
	}
	p.job.processes--
	p.job.Alive = p.job.processes > 0
	c.record(p.job, Event{Kind: JobExited})
	c.reap(p)
}

// reap ends the job of a process that has exited, if LSF can learn of that.
func (c *Cluster) reap(p *process) {
	j := p.job
	switch {
	case !p.exited || j.process != p || !p.host.reachable():
	case p.requeued && j.ExitReason == "" && c.volclava():
		// It shows as EXIT until the scheduler's next round.
		c.vacate(j)
		j.process = nil
		c.setStatus(j, Exited)
		c.after(c.opts.KillInterval, func() { c.requeue(j) })
	case p.requeued && j.ExitReason == "":
		c.requeue(j)
	case p.code == 0 && j.ExitReason == "":
		c.finish(j, Done, 0)
	default:
		c.finish(j, Exited, p.code)
	}
}

// onHost does something to a process now, or when its host is back.
func (c *Cluster) onHost(p *process, do func()) {
	if p.host.reachable() {
		do()
	} else {
		p.host.stored = append(p.host.stored, do)
	}
}

func getenv(env []string, name string) string {
	for _, pair := range slices.Backward(env) {
		if envName(pair) == name {
			return strings.TrimPrefix(pair[len(name):], "=")
		}
	}
	return ""
}

// setenv puts NAME=value pairs in env, in place of any of the same name.
func setenv(env []string, pairs ...string) []string {
	for _, pair := range pairs {
		env = append(unsetenv(env, envName(pair)), pair)
	}
	return env
}

func unsetenv(env []string, names ...string) []string {
	return slices.DeleteFunc(env, func(pair string) bool { return slices.Contains(names, envName(pair)) })
}

func envName(pair string) string {
	name, _, _ := strings.Cut(pair, "=")
	return name
}
