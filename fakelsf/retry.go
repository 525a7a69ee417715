package fakelsf

import (
	"strconv"
	"time"
)

// try is one sending of a request, and the answer once done is closed.
type try struct {
	request
	done    chan struct{}
	refused bool // Nobody listened.
	result  Result
}

// send makes one try. An injected stall lasts until the given time.
func (k *call) send(stalledUntil time.Time) *try {
	c := k.cluster
	c.lock()
	defer c.unlock()
	t := &try{request: k.request, done: make(chan struct{}), refused: c.daemon == DaemonDown && !k.noDaemon}
	expiry := c.now.Add(tryInterval)
	land := func() {
		if k.changes || !c.now.After(expiry) {
			t.result = k.run(c, &t.request)
			close(t.done)
		}
	}
	switch {
	case t.refused:
	case c.now.Before(stalledUntil):
		c.after(stalledUntil.Sub(c.now), func() { c.deliver(land) })
	case k.noDaemon:
		land()
	default:
		c.deliver(land)
	}
	return t
}

// answered reports whether the answer has come, or is due at this instant.
func (k *call) answered(t *try) bool {
	k.cluster.lock()
	defer k.cluster.unlock()
	select {
	case <-t.done:
		return true
	default:
		return false
	}
}

// retry sends the request until it is answered or LSB_NTRIES is used up.
func (k *call) retry() Result {
	var stalledUntil time.Time
	if k.fault.Kind == Stall {
		stalledUntil = time.Now().Add(k.fault.Duration)
	}
	tries, _ := strconv.Atoi(getenv(k.Env, "LSB_NTRIES"))
	for n := 1; ; n++ {
		t, last := k.send(stalledUntil), n == tries
		if t.refused && last {
			return k.fail("Connection refused by server")
		}
		if !k.answered(t) && !k.wait(tryInterval, t.done) {
			return Result{Exit: abandoned}
		}
		switch answered := k.answered(t); {
		case !answered && last:
			return k.fail(timedOut)
		case !answered:
			k.printWaitLine(t.refused)
		case t.submitted != nil && t.submitted.ended != nil:
			return k.await(t.submitted, t.result)
		case t.threshold == "" || last || tries <= 0 && n >= 6 && k.cluster.volclava():
			return t.result
		default:
			k.print(Result{Stderr: t.threshold + ": Pending job threshold reached. Retrying in 60 seconds...\n"})
			if !k.wait(thresholdInterval, nil) {
				return Result{Exit: abandoned}
			}
		}
	}
}

func (k *call) printWaitLine(down bool) {
	line := stillWorking
	if k.cluster.volclava() {
		line = "batch system daemon not responding ... still trying"
	} else if down {
		line = "LSF is down. Please wait ..."
	}
	if k.cluster.opts.Quirks.WaitLinesOnStdout {
		k.print(Result{Stdout: line + "\n"})
	} else {
		k.print(Result{Stderr: line + "\n"})
	}
}

// wait returns after d or when done is closed. It reports whether the caller
// is still there.
func (k *call) wait(d time.Duration, done <-chan struct{}) bool {
	var expired <-chan time.Time
	if d > 0 {
		expired = time.After(d)
	}
	if d != 0 {
		select {
		case <-expired:
		case <-done:
		case <-k.ctx.Done():
		case <-k.cluster.ctx.Done():
		}
	}
	deadline, bounded := k.ctx.Deadline()
	if bounded && !time.Now().Before(deadline) {
		<-k.ctx.Done() // A deadline wins a tie, so that runs repeat.
	}
	return k.ctx.Err() == nil && !k.cluster.closed()
}
