package main

import (
	"path"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
)

// listing is the name under which a bjobs that names no job is recorded.
const listing = "bjobs listing"

// A call is a command as it reached LSF.
type call struct {
	fakelsf.Command
	at time.Time
}

// container returns the name that a bsub gives its job.
func (c call) container() string {
	if i := slices.Index(c.Args, "-J"); i >= 0 && i+1 < len(c.Args) {
		return c.Args[i+1]
	}
	return ""
}

// jobs returns the ids that a bjobs or bkill names.
func (c call) jobs() (ids []int) {
	for _, arg := range c.Args {
		if id, err := strconv.Atoi(arg); err == nil {
			ids = append(ids, id)
		}
	}
	return ids
}

// calls records the commands that reach LSF, by name, and delays each.
type calls struct {
	latency time.Duration

	mu               sync.Mutex
	byName           map[string][]call
	bsubs, mostBsubs int // In their delay at one time.
}

func (cs *calls) take(cmd fakelsf.Command) fakelsf.Fault {
	c, name := call{cmd, time.Now()}, path.Base(cmd.Args[0])
	if name == "bjobs" && c.jobs() == nil {
		name = listing
	}
	cs.mu.Lock()
	if cs.byName == nil {
		cs.byName = map[string][]call{}
	}
	cs.byName[name] = append(cs.byName[name], c)
	cs.mu.Unlock()
	if name == "bsub" {
		cs.addBsubs(1)
		defer cs.addBsubs(-1)
	}
	time.Sleep(cs.latency)
	return fakelsf.Fault{}
}

func (cs *calls) addBsubs(n int) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.bsubs += n
	cs.mostBsubs = max(cs.mostBsubs, cs.bsubs)
}

func (cs *calls) mostAtOnce() int {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	return cs.mostBsubs
}

// of returns the calls of one name so far, oldest first.
func (cs *calls) of(name string) []call {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	return slices.Clip(cs.byName[name])
}

func (cs *calls) count(name string) int { return len(cs.of(name)) }
