package managetest

import (
	"fmt"
	"strconv"
	"time"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// ID returns the id of the i-th container of [Busy].
func ID(i int) string { return fmt.Sprintf("task-%06d", i) }

var kinds = []struct {
	state dispatch.State
	why   dispatch.Explanation
	job   queue.Job
}{
	{dispatch.Running, dispatch.Explanation{Reason: dispatch.ReasonRunning, Sentence: "It is running."},
		queue.Job{Phase: queue.Running, Host: "node07", Queue: "normal", Started: true}},
	{dispatch.Locked, dispatch.Explanation{
		Reason: dispatch.ReasonClusterBusy, Sentence: "Its job waits for a free slot.", Quote: "Job slot limit reached: 12 hosts",
	}, queue.Job{Phase: queue.Pending, Wait: queue.WaitBusy, Queue: "normal"}},
	{dispatch.Locked, dispatch.Explanation{
		Reason: dispatch.ReasonJobHeld, Sentence: "Its job is held.", Quote: "The job was suspended by the user while pending",
		Help: "Release it with bresume.", NeedsPerson: true,
	}, queue.Job{Phase: queue.Pending, Wait: queue.WaitHeld, Queue: "bigmem"}},
	{dispatch.Cancelled, dispatch.Explanation{Reason: dispatch.ReasonJobEnded, Sentence: "Its job ran out of memory."},
		queue.Job{
			Phase: queue.Ended, Host: "node02", Queue: "normal", Cause: queue.CauseMemoryLimit, Text: "TERM_MEMLIMIT",
			PeakMemory: 9 << 30, ExitCode: 130, ExitKnown: true,
		}},
	{dispatch.Queued, dispatch.Explanation{Reason: dispatch.ReasonInLine, Sentence: "More urgent work goes first."}, queue.Job{}},
}

// Busy returns a healthy world of n containers, which are by turns running,
// pending, held, out of memory and queued. One host is avoided.
func Busy(n int) World {
	now := time.Now().UTC().Truncate(time.Second)
	w := World{
		Status: dispatch.Status{
			Jobs: map[queue.Phase]int{}, SnapshotAt: now, UpstreamAt: now, OldestWait: now.Add(-time.Hour),
		},
		Output: map[string]string{ID(0) + "/stdout": "reading\naligning\n", ID(0) + "/stderr": "a warning\n"},
		Hosts:  []dispatch.AvoidedHost{{Host: "node13", Deaths: 3, Until: now.Add(10 * time.Minute)}},
	}
	for i := range n {
		kind := kinds[i%len(kinds)]
		c := dispatch.Detail{
			Summary: dispatch.Summary{
				ID: ID(i), Name: fmt.Sprintf("align sample %d", i), State: kind.state, Priority: 1<<62 + 1, Attempt: 1,
				Explanation: kind.why, Since: now.Add(-time.Minute), Queue: kind.job.Queue, Host: kind.job.Host,
			},
			Size: dispatch.Size{CPUs: 4, Memory: 8 << 30},
			Timeline: []dispatch.Event{
				{Time: now.Add(-time.Hour), State: dispatch.Queued, Explanation: kinds[len(kinds)-1].why},
				{Time: now.Add(-time.Minute), State: kind.state, Explanation: kind.why},
			},
		}
		if job := kind.job; job.Phase != "" {
			job.ID, job.Container = strconv.Itoa(700000+i), c.ID
			c.JobID, c.Jobs = job.ID, []queue.Job{job}
			if job.Alive() {
				w.Status.Jobs[job.Phase]++
			}
		}
		w.Containers = append(w.Containers, c)
	}
	return w
}
