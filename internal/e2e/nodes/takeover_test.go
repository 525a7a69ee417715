//go:build nodes

package nodes

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit"
)

type (
	Crash     struct{ site }
	Partition struct{ site }
)

func TestCrash(t *testing.T) { inParallel(t, &Crash{}) }

func TestPartition(t *testing.T) { inParallel(t, &Partition{}) }

// submitWork queues tasks that each note that they ran, and returns once some have.
func (s *site) submitWork(c *check.C, tasks int) {
	s.login2.ok(c, fmt.Sprintf(`lsf-dispatch submit --tag work --array 1-%d -- sh -c 'echo $LSB_JOBINDEX >> ran'`, tasks))
	testkit.Eventually(c, "some tasks have run", func() bool { return len(s.runs()) >= tasks/10 })
}

// runs returns the index of each task, as often as it ran, in order.
func (s *site) runs() (indexes []int) {
	for word := range strings.FieldsSeq(s.read("ran")) {
		index, _ := strconv.Atoi(word)
		indexes = append(indexes, index)
	}
	return slices.Sorted(slices.Values(indexes))
}

// startWait returns once a wait for the work has a connection.
func (n *node) startWait(c *check.C, flags string) *testkit.Service {
	wait := n.start(c, "lsf-dispatch wait --tag work "+flags+` &
		until ls -l /proc/$!/fd | grep -q socket; do sleep 0.1; done; echo connected >&2
		wait $!; echo "wait ended with $?" >&2`)
	wait.AwaitLog(c, "connected")
	return wait
}

func (s *site) checkEachRanOnce(c *check.C, tasks int, waits ...*testkit.Service) {
	for part := range 10 { // On a loaded machine, only a lack of progress is a failure.
		testkit.Eventually(c, "more tasks have run", func() bool { return len(s.runs()) >= tasks*(part+1)/10 })
	}
	for _, wait := range waits {
		c.Check(wait.AwaitLog(c, `wait ended with (\d+)`), check.Equals, "0", check.Commentf("%s", wait.Log()))
	}
	var want []int
	for i := range tasks {
		want = append(want, i+1)
	}
	c.Check(s.runs(), check.DeepEquals, want)
	c.Check(strings.Count(s.compute1.ok(c, "lsf-dispatch list --json --tag work --state succeeded"), "\n"), check.Equals, tasks)
}

func (s *Crash) TestTheStandbyTakesOverAmid500Tasks(c *check.C) {
	const tasks = 500
	first := s.login1.serve(c, "--standalone --remote")
	standby := s.login2.serve(c, "--standby")
	port := first.AwaitLog(c, `Remote="https://login1:(\d+)"`)
	s.login1.ok(c, "lsf-dispatch token create watcher --role view > token")
	s.submitWork(c, tasks)
	byURL := fmt.Sprintf("--token-file token --server %s:%s,%s:%[2]s", s.login1.ip, port, s.login2.ip)
	waits := []*testkit.Service{s.login2.startWait(c, ""), s.compute1.startWait(c, ""), s.compute1.startWait(c, byURL)}
	c.Assert(standby.Log(), check.Not(check.Matches), "(?s).*took the queue over.*")

	s.login1.unplug(c) // A node that loses power closes no connection.
	first.Kill()
	s.compute1.ok(c, "lsf-dispatch submit -- touch meanwhile") // It waits for the takeover.
	testkit.Has(c, standby.Log(), "took the queue over")

	s.checkEachRanOnce(c, tasks, waits...)
	c.Check(strings.Count(standby.Log(), "job submitted") > 1, check.Equals, true, check.Commentf("the standby had none of the work left to do"))
	s.compute1.ok(c, "lsf-dispatch wait --all && test -e meanwhile")
}

func (s *Partition) TestAfterAPartitionHealsThereIsOneWriter(c *check.C) {
	const tasks = 150
	// Each node has a lock of its own, so none is in the standby's way. So it is on
	// NFS once a lease has run out, and always where locks hold on one host only.
	for _, n := range []*node{s.login1, s.login2} {
		n.ok(c, fmt.Sprintf("mkdir -p -m 700 %s && touch %s.lock %[1]s/queue.lock && mount --bind %[2]s.lock %[1]s/queue.lock", stateDir, n.name))
	}
	first := s.login1.start(c, `lsf-dispatch serve -config settings.yml --standby & echo $! > first.pid; wait $!; echo "serve ended with $?" >&2`)
	first.AwaitLog(c, "started lsf-dispatch")
	testkit.Eventually(c, "its id is noted", func() bool { return strings.HasSuffix(s.read("first.pid"), "\n") })
	pid, err := strconv.Atoi(strings.TrimSpace(s.read("first.pid")))
	c.Assert(err, check.IsNil)
	standby := s.login2.serve(c, "--standby")
	s.submitWork(c, tasks)
	waits := []*testkit.Service{s.login1.startWait(c, ""), s.compute1.startWait(c, "")}

	// Cut off from its file server, a service stands still wherever it was.
	s.login1.unplug(c)
	c.Assert(syscall.Kill(pid, syscall.SIGSTOP), check.IsNil)
	standby.AwaitLog(c, "(?s)took the queue over.*job submitted")
	s.login1.plugIn(c)
	c.Assert(syscall.Kill(pid, syscall.SIGCONT), check.IsNil)

	c.Check(first.AwaitLog(c, `serve ended with (\d+)`), check.Equals, "1")
	testkit.Has(c, first.Log(), "another service holds it")
	s.checkEachRanOnce(c, tasks, waits...)
	testkit.Has(c, s.read(stateDir+"/service.json"), `"login2"`)

	// The queue is whole, and goes back to the first node at once when the second stops.
	again := s.login1.serve(c, "--standby")
	standby.Stop(c)
	again.AwaitLog(c, "took the queue over")
	s.checkEachRanOnce(c, tasks)
}
