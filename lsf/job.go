package lsf

import (
	"bytes"
	"errors"
	"fmt"
	"math/bits"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/gcpace"
	"github.com/lsf-dispatch/lsf-dispatch/internal/lazy"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// collector turns records into jobs, sharing the strings that repeat.
type collector struct {
	user    string
	all     []queue.Job
	texts   map[string]string
	waits   map[string]queue.Wait
	strange []string // The states that were not understood.
}

func newCollector(user string) *collector {
	return &collector{user: user, texts: map[string]string{}, waits: map[string]queue.Wait{}}
}

// bytesPerJob is about what a listed job takes, with its texts and its place in a snapshot.
const bytesPerJob = 220

// expect makes room at once, before any job is added: a slice that keeps growing
// would cost a large site several copies a poll. A better guess may follow.
func (c *collector) expect(n int) {
	if n+n/256 <= cap(c.all) { // With some to spare.
		return
	}
	// The last listing but one is garbage by now, and so is an array that proved too small.
	c.all = nil
	gcpace.MakeRoom(uint64(n) * bytesPerJob)
	c.all = slices.Grow(c.all, capacityFor(n))
}

// capacityFor adds some room for the jobs that a caller adds. It rounds up, so
// that a listing with a few more jobs still fits where an earlier one was in memory.
func capacityFor(jobs int) int {
	step := 1 << bits.Len(uint(jobs/128))
	return (jobs/step + 2) * step
}

func (c *collector) add(r *record) error {
	switch {
	case len(r.failure) > 0 && noSuchJob().Match(r.failure):
		return nil
	case len(r.failure) > 0:
		return fmt.Errorf("it could not tell of job %.20s: %.200s", r.id, r.failure)
	case len(r.id) == 0 || len(r.stat) == 0 || r.name == nil:
		return errors.New("a record lacks JOBID, STAT or JOB_NAME")
	case len(r.user) > 0 && string(r.user) != c.user:
		return nil
	}
	c.all = append(c.all, c.job(r))
	return nil
}

func (c *collector) intern(text []byte) string {
	if len(text) == 0 || string(text) == "-" {
		return ""
	}
	shared, ok := c.texts[string(text)]
	if !ok {
		shared = string(text)
		c.texts[shared] = shared
	}
	return shared
}

// job puts a record in neutral terms. Only DONE and EXIT end a job.
func (c *collector) job(r *record) queue.Job {
	both := string(r.id) + string(r.name) // One allocation serves the two.
	job := queue.Job{
		ID:        strings.TrimSpace(both[:len(r.id)]),
		Container: both[len(r.id):],
		Queue:     c.intern(r.queue),
		Host:      c.intern(firstHost(r.hosts)),
	}
	if len(r.maxMem) > 0 {
		job.PeakMemory = max(parseSize(string(r.maxMem)), 0)
	}
	switch stat := c.intern(r.stat); stat {
	case "PEND":
		job.Phase, job.Text = queue.Pending, c.intern(r.pendReason)
		job.Wait = c.wait(job.Text)
		if job.Queue == "lost_and_found" {
			job.Wait = queue.WaitHeld
		}
	case "PSUSP":
		job.Phase, job.Wait, job.Text = queue.Pending, queue.WaitHeld, c.intern(r.pendReason)
	case "WAIT", "PROV":
		job.Phase, job.Wait, job.Text = queue.Pending, queue.WaitStarting, stat
	case "RUN":
		job.Phase = queue.Running
	case "USUSP", "SSUSP":
		job.Phase, job.Text = queue.Suspended, stat
	case "UNKWN", "ZOMBI":
		job.Phase, job.Text = queue.Unreachable, stat
	case "DONE":
		job.Phase, job.ExitKnown = queue.Ended, true
	case "EXIT":
		job.Phase, job.Text = queue.Ended, c.intern(r.exitReason)
		if code, err := strconv.ParseInt(string(r.exitCode), 10, 32); err == nil && code != 0 {
			job.ExitCode, job.ExitKnown = int32(code), true
		}
		job.Cause = causeOf(job.Text, job.ExitCode)
		// volclava gives no reasons. What ends a job before it has a host is a bkill.
		if r.exitReason == nil && r.hosts != nil && job.Host == "" && !job.ExitKnown {
			job.Cause = queue.CauseOwner
		}
	default:
		job.Phase, job.Text = queue.Running, stat
		if len(c.strange) < 10 && !slices.Contains(c.strange, stat) {
			c.strange = append(c.strange, stat)
		}
	}
	return job
}

// firstHost takes "a" from "a:a:b" or "2*a:b".
func firstHost(hosts []byte) []byte {
	if end := bytes.IndexAny(hosts, ": "); end >= 0 {
		hosts = hosts[:end]
	}
	return hosts[bytes.IndexByte(hosts, '*')+1:]
}

func (c *collector) wait(reasons string) queue.Wait {
	wait, ok := c.waits[reasons]
	if !ok {
		wait = waitOf(reasons)
		c.waits[reasons] = wait
	}
	return wait
}

// waitKinds sorts pending reasons. The first kind that matches wins, so the
// two that can get a job cancelled are narrow, or last.
var waitKinds = []struct {
	wait  queue.Wait
	words func() *regexp.Regexp
}{
	{queue.WaitNever, words(`invalid or never satisfied|no longer satisfies`)},
	{queue.WaitHeld, words(`suspended|inactivated by the admin|lost_and_found`)},
	{queue.WaitCondition, words(`dependency|start time|inactivated by its time|run window`)},
	{queue.WaitLimit, words(`\b(user|queue|group|project|his/her|defined)\b.*\blimit|\blimit\b.*\b(user|queue|group|project|defined)\b`)},
	{queue.WaitBusy, words(`slot|reserv|affinity|just started a job|load.* threshold|exclusive`)},
	{queue.WaitTurn, words(`waiting for (re)?scheduling|not ready for scheduling`)},
	{queue.WaitHostsDown, words(`closed|unavailable|unable to reach|unreachable|locked`)},
	{queue.WaitNoHost, words(`no suitable hosts?|resource requirements? not satisfied|spanning requirement|` +
		`not the same type|not specified in job submission|not usable to the queue`)},
}

// waitOf classifies LSF's pending reasons, of which there may be one for each
// group of hosts. No host suits a job only if every one of them says so.
func waitOf(reasons string) queue.Wait {
	best, unknown := len(waitKinds), false
	for _, reason := range lines(strings.ReplaceAll(withoutNames(reasons), ";", "\n")) {
		kind := 0
		for kind < len(waitKinds) && !waitKinds[kind].words().MatchString(reason) {
			kind++
		}
		best, unknown = min(best, kind), unknown || kind == len(waitKinds)
	}
	if best == len(waitKinds) || unknown && waitKinds[best].wait == queue.WaitNoHost {
		return ""
	}
	return waitKinds[best].wait
}

var exitKeyword = lazy.Regexp(`\bTERM_[A-Z_]+`)

// causeOf says why a job in state EXIT ended. Its code is 0 if unknown.
func causeOf(reason string, code int32) queue.Cause {
	switch keyword := exitKeyword().FindString(reason); {
	case keyword == "TERM_MEMLIMIT":
		return queue.CauseMemoryLimit
	case keyword == "TERM_RUNLIMIT":
		return queue.CauseRunLimit
	case strings.HasSuffix(keyword, "LIMIT"), keyword == "TERM_SWAP", keyword == "TERM_DEADLINE":
		return queue.CauseOtherLimit
	case strings.Contains(keyword, "PREEMPT"), strings.HasPrefix(keyword, "TERM_REQUEUE_"), keyword == "TERM_RC":
		return queue.CausePreempted
	case strings.HasSuffix(keyword, "_OWNER"), keyword == "TERM_BUCKET_KILL":
		return queue.CauseOwner
	case strings.HasSuffix(keyword, "_ADMIN"):
		return queue.CauseAdmin
	case keyword == "TERM_ZOMBIE", keyword == "TERM_REMOVE_HUNG_JOB":
		return queue.CauseHostLost
	case keyword == "TERM_EXTERNAL_SIGNAL":
		return queue.CauseSignal
	case keyword != "" && keyword != "TERM_UNKNOWN", code == 0:
		return queue.CauseOther
	case code > 128 && code < 128+32: // LSF, like a shell, adds 128 to a fatal signal.
		return queue.CauseSignal
	}
	return queue.CauseExitCode
}

var sizeWithUnit = words(`^(\d+(?:\.\d+)?) *([KMGTP])(?:i?B|bytes)?$`)

// parseSize reads "251.5G" or "40.8 Gbytes" as bytes, or returns
// dispatch.Unknown. The unit of a bare number differs between sites.
func parseSize(text string) int64 {
	match := sizeWithUnit().FindStringSubmatch(text)
	if match == nil {
		return dispatch.Unknown
	}
	n, _ := strconv.ParseFloat(match[1], 64)
	n *= float64(int64(1) << (10 * (1 + strings.Index("KMGTP", strings.ToUpper(match[2])))))
	if n >= 1<<62 {
		return dispatch.Unknown
	}
	return int64(n)
}
