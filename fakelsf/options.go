// Package fakelsf simulates an IBM Spectrum LSF cluster, for testing programs
// that drive LSF through its commands. Jobs compete for the slots, memory and
// GPUs of hosts, and bsub, bjobs, bkill and the rest answer in LSF's own words.
//
// A [Cluster] lives in memory. It uses package time directly, polls nothing and
// makes no random choice, so it runs on the fake clock of testing/synctest.
// [Serve] puts the same cluster behind executables, and [Exec] makes its jobs
// real processes. A [Fault] spoils one command, the methods of Cluster spoil
// the cluster, and [Cluster.Jobs] and [Cluster.History] tell what truly happened.
package fakelsf

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// Options describes a cluster. The zero value is a small, healthy one.
type Options struct {
	// Hosts defaults to node1 and node2 (4 CPUs, 16 GiB) and node3 (16 CPUs,
	// 64 GiB, 2 GPUs).
	Hosts []Host
	// Queues defaults to one named normal. The first is the default queue.
	Queues []Queue
	// Licences are what the whole cluster has of each resource that rusage[] may
	// reserve besides a host's own. If nil, there are 16 of matlab.
	Licences map[string]int
	// Admins may act on any job, host or queue. So may root.
	Admins []string
	// Body is what a started job does. If nil, it runs until a signal or
	// [Cluster.End] ends it, and costs no goroutine.
	Body Body
	// Hook chooses the fault, if any, for each command. It is given the command
	// behind any sudo, may be called concurrently, and may use the Cluster.
	Hook func(Command) Fault

	Latency       time.Duration // How long each command takes.
	ScheduleDelay time.Duration // How long a new or requeued job pends at least.
	VisibilityLag time.Duration // How old the view is that bjobs answers from.
	KillInterval  time.Duration // JOB_TERMINATE_INTERVAL; 10 s by default.
	CleanPeriod   time.Duration // CLEAN_PERIOD; an hour by default.

	FirstJobID        int    // 1 by default.
	MaxJobID          int    // MAX_JOBID, after which ids are reused; 999999 by default.
	MaxArrayIndex     int    // MAX_JOB_ARRAY_SIZE; 1000 by default.
	MaxPending        int    // MAX_PEND_JOBS for the cluster; 0 is no limit.
	MaxPendingPerUser int    // MAX_PEND_JOBS for each user; 0 is no limit.
	MaxUserPriority   int    // MAX_USER_PRIORITY; if 0, bsub refuses -sp.
	PerSlotMemory     bool   // Multiply -M, rusage[] and GPUs by -n.
	Unit              string // LSF_UNIT_FOR_LIMITS: KB, MB (the default), GB or TB.

	Dialect Dialect
	Quirks  Quirks
	// NoHistory records no events and drops forgotten jobs, for large runs.
	NoHistory bool
}

// Host is an execution host. It has one job slot for each CPU.
type Host struct {
	Name       string
	CPUs       int   // 1 by default.
	MemoryMiB  int64 // 4 GiB for each CPU by default.
	ScratchMiB int64 // 100 GiB for each CPU by default.
	GPUs       int
	Resources  []string // Boolean resources, for select[].
	// SizeUnknown makes lshosts print dashes for the host's sizes.
	SizeUnknown bool
}

// Queue is a batch queue. A limit of zero and an empty list restrict nothing.
type Queue struct {
	Name         string
	Priority     int      // Higher queues are served first.
	Hosts        []string // Where its jobs may run.
	Users        []string // Who may submit.
	Slots        int      // Slots that its started jobs may hold in all.
	UserSlots    int      // The same, for each user.
	MaxCPUs      int      // TASKLIMIT: the largest -n.
	MaxMemoryMiB int64    // MEMLIMIT: the largest and default -M.
	// MaxRunTime is RUNLIMIT: the largest and default -W.
	MaxRunTime time.Duration
	Closed     bool // It refuses jobs.
	Inactive   bool // It accepts jobs but starts none.
}

// Dialect selects which scheduler's options, fields and words are used.
type Dialect string

// The dialects. The zero value means IBM.
const (
	IBM      Dialect = "ibm"      // IBM Spectrum LSF 10.1.
	Volclava Dialect = "volclava" // volclava 2.2, an open relative.
)

// Quirks are behaviours that differ between sites, or that nobody has
// confirmed either way. A program that drives LSF should bear all of them.
type Quirks struct {
	BusyLooksUnsuitable bool // Any want of room reads "no suitable hosts".
	TextWhenEmpty       bool // bjobs -json says "No unfinished job found" for no jobs.
	NotFoundFails       bool // bjobs exits 255 for no jobs, or for any unknown id.
	WaitLinesOnStdout   bool // "Please wait" lines go to stdout.
	UnescapedJSON       bool // bjobs -json does not escape quotes and backslashes.
	NoDataLimitSuffix   bool // bsub -D takes no unit.
	RefuseRoot          bool // root may not submit and is no administrator, as from Fix Pack 10.
	OwnJobsOnly         bool // Ordinary users cannot see the jobs of others.
	NoUserForceKill     bool // bkill ignores -r from ordinary users.
	SoftMemoryLimit     bool // -M is enforced only if it ends in "!".
	ChildrenFirst       bool // [Exec] signals children a moment before their parents.
	// MissingFields are bjobs -o fields that this version lacks.
	MissingFields []string
}

// Validate reports the first mistake in o, if there is one.
func (o Options) Validate() error {
	o = o.withDefaults()
	hosts, queues := map[string]bool{}, map[string]bool{}
	for _, h := range o.Hosts {
		if h.Name == "" || hosts[h.Name] {
			return fmt.Errorf("each host needs a name of its own, not %q", h.Name)
		}
		if h.CPUs < 0 || h.MemoryMiB < 0 || h.ScratchMiB < 0 || h.GPUs < 0 {
			return fmt.Errorf("host %s has a negative size", h.Name)
		}
		hosts[h.Name] = true
	}
	for _, q := range o.Queues {
		if q.Name == "" || queues[q.Name] {
			return fmt.Errorf("each queue needs a name of its own, not %q", q.Name)
		}
		if i := slices.IndexFunc(q.Hosts, func(name string) bool { return !hosts[name] }); i >= 0 {
			return fmt.Errorf("queue %s names host %q, which does not exist", q.Name, q.Hosts[i])
		}
		queues[q.Name] = true
	}
	if o.FirstJobID < 1 || o.FirstJobID > o.MaxJobID {
		return fmt.Errorf("the first job id, %d, is not from 1 to %d", o.FirstJobID, o.MaxJobID)
	}
	return cmp.Or(oneOf(o.Unit, "KB", "MB", "GB", "TB"), oneOf(o.Dialect, IBM, Volclava))
}

func (o Options) withDefaults() Options {
	if len(o.Hosts) == 0 {
		o.Hosts = []Host{{Name: "node1", CPUs: 4}, {Name: "node2", CPUs: 4}, {Name: "node3", CPUs: 16, GPUs: 2}}
	}
	if len(o.Queues) == 0 {
		o.Queues = []Queue{{Name: "normal", Priority: 30}}
	}
	if o.Licences == nil {
		o.Licences = map[string]int{"matlab": 16}
	}
	o.MaxArrayIndex = cmp.Or(o.MaxArrayIndex, 1000)
	o.KillInterval = cmp.Or(o.KillInterval, 10*time.Second)
	o.CleanPeriod = cmp.Or(o.CleanPeriod, time.Hour)
	o.FirstJobID = cmp.Or(o.FirstJobID, 1)
	o.MaxJobID = cmp.Or(o.MaxJobID, 999999)
	o.Unit = cmp.Or(o.Unit, "MB")
	o.Dialect = cmp.Or(o.Dialect, IBM)
	return o
}

func (h Host) withDefaults() Host {
	h.CPUs = cmp.Or(h.CPUs, 1)
	h.MemoryMiB = cmp.Or(h.MemoryMiB, int64(h.CPUs)*4<<10)
	h.ScratchMiB = cmp.Or(h.ScratchMiB, int64(h.CPUs)*100<<10)
	return h
}
