package fakelsf

import (
	"container/heap"
	"context"
	"slices"
	"sync"
	"time"
)

// Cluster is a simulated LSF cluster. Its methods are safe for concurrent use.
type Cluster struct {
	opts   Options
	ctx    context.Context // Ends at Close.
	cancel context.CancelFunc
	bodies sync.WaitGroup

	mu      sync.Mutex // Take it with lock.
	now     time.Time
	turn    int // Counts locks, so that answers can be cached within one.
	alarms  indexedHeap[*alarm]
	timer   *time.Timer // For the first alarm.
	timerAt time.Time
	seq     int // Orders alarms and pending jobs.

	hosts         []*host
	hostByName    map[string]*host
	queues        []*batchQueue
	freeSlots     int
	licencesInUse map[string]int

	jobs     []*job       // In order of submission.
	byID     map[int]*job // Those that LSF remembers.
	finished []*job       // In the order that they are to be cleaned.
	dropped  int          // Entries of jobs that can be discarded.
	serial   int
	nextID   int

	buckets       map[need]*bucket
	reschedule    bool // Room may have appeared for any pending job.
	pending       int
	pendingByUser map[string]int

	daemon   DaemonState
	backlog  []func() // Requests that a stalled daemon has yet to read.
	injected []injection
	history  []Event
}

type host struct {
	Host
	state           HostState
	slots, gpus     int // In use.
	memory, scratch int64
	stored          []func() // What LSF will do once it can reach the host.
}

type batchQueue struct {
	Queue
	slots       int // In use.
	slotsByUser map[string]int
}

// New returns a cluster with no jobs. It starts no goroutine. It panics if
// opts are not valid: check those from outside with [Options.Validate].
func New(opts Options) *Cluster {
	if err := opts.Validate(); err != nil {
		panic("fakelsf: " + err.Error())
	}
	opts = opts.withDefaults()
	c := &Cluster{
		opts:          opts,
		hostByName:    map[string]*host{},
		byID:          map[int]*job{},
		nextID:        opts.FirstJobID,
		buckets:       map[need]*bucket{},
		pendingByUser: map[string]int{},
		licencesInUse: map[string]int{},
		daemon:        DaemonUp,
	}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	for _, spec := range opts.Hosts {
		h := &host{Host: spec.withDefaults(), state: HostOK}
		c.hosts = append(c.hosts, h)
		c.hostByName[h.Name] = h
		c.freeSlots += h.CPUs
	}
	for _, spec := range opts.Queues {
		c.queues = append(c.queues, &batchQueue{Queue: spec, slotsByUser: map[string]int{}})
	}
	return c
}

// Close ends every waiting command and every job's body, and waits for the
// bodies. Jobs and History keep telling how things stood before.
func (c *Cluster) Close() {
	c.lock()
	c.cancel()
	c.alarms = nil
	c.unlock()
	c.bodies.Wait()
}

func (c *Cluster) closed() bool { return c.ctx.Err() != nil }

// lock first does whatever has fallen due, so that an alarm always precedes a
// command of the same instant, whichever goroutine runs first.
func (c *Cluster) lock() {
	c.mu.Lock()
	c.now = time.Now()
	c.turn++
	for len(c.alarms) > 0 && !c.alarms[0].at.After(c.now) {
		heap.Pop(&c.alarms).(*alarm).ring()
	}
	c.clean()
	c.schedule()
}

func (c *Cluster) unlock() {
	defer c.mu.Unlock()
	c.schedule()
	var next time.Time
	if len(c.alarms) > 0 {
		next = c.alarms[0].at
	}
	if next.Equal(c.timerAt) {
		return
	}
	if c.timer != nil {
		c.timer.Stop()
	}
	if c.timerAt = next; !next.IsZero() {
		c.timer = time.AfterFunc(time.Until(next), func() {
			c.lock()
			defer c.unlock()
			c.timerAt = time.Time{}
		})
	}
}

func (c *Cluster) queue(name string) *batchQueue {
	for _, q := range c.queues {
		if q.Name == name {
			return q
		}
	}
	return nil
}

func (c *Cluster) isAdmin(user string) bool {
	return user == "root" && !c.opts.Quirks.RefuseRoot || slices.Contains(c.opts.Admins, user)
}

func (c *Cluster) volclava() bool { return c.opts.Dialect == Volclava }

// allows reports whether a list, where empty means everything, holds name.
func allows(list []string, name string) bool {
	return len(list) == 0 || slices.Contains(list, name)
}

type alarm struct {
	heapPlace
	at   time.Time
	seq  int
	ring func()
}

func (a *alarm) Before(b *alarm) bool {
	return a.at.Before(b.at) || a.at.Equal(b.at) && a.seq < b.seq
}

// after arranges for ring to be called, with the lock held.
func (c *Cluster) after(d time.Duration, ring func()) *alarm {
	c.seq++
	a := &alarm{at: c.now.Add(d), seq: c.seq, ring: ring}
	if !c.closed() {
		heap.Push(&c.alarms, a)
	}
	return a
}
