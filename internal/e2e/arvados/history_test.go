package arvados_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
	"github.com/lsf-dispatch/lsf-dispatch/internal/arvados/arvadostest"
	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit"
)

const (
	queued    = arvadostest.Queued
	locked    = arvadostest.Locked
	running   = arvadostest.Running
	complete  = arvadostest.Complete
	cancelled = arvadostest.Cancelled
)

// Stories are the changes of a container's state, and who made each.
const (
	started   = "Locked by dispatcher, Running by crunch-run"
	completed = started + ", Complete by crunch-run"
	stopped   = started + ", Cancelled by crunch-run"
	died      = started + ", Cancelled by dispatcher"
	givenUp   = "Locked by dispatcher, Cancelled by dispatcher"
	requeued  = "Locked by dispatcher, Queued by dispatcher"
)

const unsuitable = "There are no suitable hosts for the job"

func (s *site) checkStory(c *check.C, want string, uuids ...string) {
	stories := map[string][]string{}
	for _, e := range s.arvados.History() {
		if e.Kind != arvadostest.KindAdd && e.From != e.State {
			stories[e.UUID] = append(stories[e.UUID], fmt.Sprintf("%s by %s", e.State, e.Who))
		}
	}
	for _, uuid := range uuids {
		c.Check(strings.Join(stories[uuid], ", "), check.Equals, want, check.Commentf("%s", uuid))
	}
}

// checkUndisturbed checks that each container has had one job, which nobody
// has tried to kill.
func (s *site) checkUndisturbed(c *check.C, story string, uuids ...string) {
	s.checkStory(c, story, uuids...)
	for _, uuid := range uuids {
		c.Check(s.bkills(s.job(c, uuid).ID), check.Equals, 0, check.Commentf("bkills of %s", uuid))
	}
}

// checkKilled checks that each container has had one job, and that bkill ends it.
func (s *site) checkKilled(c *check.C, story string, uuids ...string) {
	for _, uuid := range uuids {
		s.awaitKilled(c, s.job(c, uuid).ID)
	}
	s.checkStory(c, story, uuids...)
}

func (s *site) awaitKilled(c *check.C, ids ...int) {
	for _, id := range ids {
		var job fakelsf.Job
		testkit.Eventually(c, fmt.Sprintf("job %d has ended", id), func() bool {
			job, _ = s.lsf.Job(id)
			return job.Status.Finished() && !job.Alive
		})
		c.Check(s.bkills(id), check.Not(check.Equals), 0, check.Commentf("bkills of %s", job.Name))
	}
}

func (s *site) await(c *check.C, state arvadostest.State, uuids ...string) {
	for _, uuid := range uuids {
		testkit.Eventually(c, uuid+" is "+string(state), func() bool { return s.container(uuid).State == state })
	}
}

func (s *site) container(uuid string) arvadostest.Container {
	container, _ := s.arvados.Container(uuid)
	return container
}

// jobs returns every job that the submit user has had for a container.
func (s *site) jobs(uuid string) []fakelsf.Job {
	return slices.DeleteFunc(s.lsf.Jobs(), func(j fakelsf.Job) bool { return j.Name != uuid || j.User != s.config.SudoUser })
}

// job waits for a container's job, and insists that it has had no other.
func (s *site) job(c *check.C, uuid string) fakelsf.Job {
	testkit.Eventually(c, uuid+" has a job", func() bool { return len(s.jobs(uuid)) > 0 })
	jobs := s.jobs(uuid)
	c.Assert(len(jobs), check.Equals, 1, check.Commentf("jobs of %s", uuid))
	return jobs[0]
}

func is(cmd fakelsf.Command, name string) bool { return filepath.Base(cmd.Args[0]) == name }

// checkStruck checks that a fault was not injected in vain.
func (s *site) checkStruck(c *check.C, name string, kind fakelsf.FaultKind, atLeast int) {
	struck := slices.DeleteFunc(s.commands(name, fakelsf.CommandEnded), func(e fakelsf.Event) bool { return e.Fault != kind })
	c.Check(len(struck) >= atLeast, check.Equals, true, check.Commentf("%s struck %d of %s", kind, len(struck), name))
}

// commands returns the events of one kind for one of LSF's commands.
func (s *site) commands(name string, kind fakelsf.EventKind) []fakelsf.Event {
	return slices.DeleteFunc(s.lsf.History(), func(e fakelsf.Event) bool { return e.Kind != kind || !is(e.Command, name) })
}

func (s *site) awaitCommands(c *check.C, name string, n int) {
	testkit.Eventually(c, fmt.Sprint(n, " of ", name, " have begun"), func() bool { return len(s.commands(name, fakelsf.CommandBegan)) >= n })
}

// bkills counts the runs of bkill that named a job, whatever came of them.
func (s *site) bkills(id int) (n int) {
	for _, e := range s.commands("bkill", fakelsf.CommandBegan) {
		if slices.Contains(e.Command.Args, fmt.Sprint(id)) {
			n++
		}
	}
	return n
}

// addJob puts a running job in LSF that does nothing until it is killed.
func (s *site) addJob(c *check.C, user, name string) int {
	id, err := s.lsf.Add(fakelsf.Job{User: user, Name: name, Status: fakelsf.Running})
	c.Assert(err, check.IsNil)
	return id
}

// addRunning adds n endless containers, and waits until a snapshot has their jobs.
func (s *site) addRunning(c *check.C, n int) []string {
	uuids := s.arvados.AddMany(n, endless)
	s.await(c, running, uuids...)
	s.awaitPolls(c, 1)
	return uuids
}

// addPending adds a container whose job pends for a reason, until the reason is cleared.
func (s *site) addPending(c *check.C, request arvadostest.Request, reason string) string {
	c.Assert(s.lsf.SetQueue("normal", fakelsf.QueueInactive), check.IsNil)
	uuid := s.arvados.Add(request)
	c.Assert(s.lsf.SetPendReason(s.job(c, uuid).ID, reason), check.IsNil)
	c.Assert(s.lsf.SetQueue("normal", fakelsf.QueueOpen), check.IsNil)
	return uuid
}

// runOne shows that dispatching goes on, by seeing a new container through.
func (s *site) runOne(c *check.C) {
	uuid := s.arvados.Add(quick)
	s.await(c, complete, uuid)
	s.checkUndisturbed(c, completed, uuid)
}

// crash ends a container's job as running out of memory does.
func (s *site) crash(c *check.C, uuid string) {
	c.Assert(s.lsf.End(s.job(c, uuid).ID, 137, "TERM_MEMLIMIT"), check.IsNil)
}
