package arvados_test

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/arvados/arvadostest"
	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit"
)

// The scripts print no job id, ignore most flags, know nothing of jobs that
// have ended, and keep their files in the dispatcher's working directory.
func (s *Suite) TestWholeLifeCycleOnThreeShellScripts(c *check.C) {
	scripts, err := filepath.Abs("testdata/least-lsf")
	c.Assert(err, check.IsNil)
	s.path, s.config.SudoUser = scripts+":"+s.dir+":/usr/bin:/bin", ""
	read := func(path string) string {
		data, _ := os.ReadFile(path)
		return strings.TrimSpace(string(data))
	}
	times := func(what, uuid string) int { return strings.Count(read(filepath.Join(s.dir, what)), uuid) }
	kill := func(pidFile string) {
		if pid, err := strconv.Atoi(read(pidFile)); err == nil {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	}
	s.cleanups = append(s.cleanups, func() {
		for _, path := range s.files("*.pid") {
			kill(path)
		}
	})

	short, big := s.arvados.Add(quick), s.arvados.Add(tooBig)
	crashes := s.arvados.Add(arvadostest.Request{Behavior: arvadostest.Behavior{Failure: arvadostest.FailCrash}})
	retried := s.arvados.Add(slowToStart)
	stubborn := s.arvados.Add(arvadostest.Request{Behavior: arvadostest.Behavior{Work: arvadostest.Forever, IgnoreSignals: 2}})
	p := s.serve(c)
	s.await(c, complete, short)
	s.await(c, cancelled, big, crashes)
	s.await(c, running, stubborn)
	c.Check(times("killed", stubborn), check.Equals, 0)

	awaitReason(c, p, retried, "starting")
	for _, path := range s.files("*.job") {
		if strings.HasPrefix(read(path), retried) {
			kill(strings.TrimSuffix(path, "job") + "pid")
		}
	}
	testkit.Eventually(c, "it has a second job", func() bool { return times("submitted", retried) == 2 })
	awaitReason(c, p, retried, "starting") // A bsub still under way would die with the dispatcher, job and all.
	s.checkStory(c, requeued+", Locked by dispatcher", retried)

	p.Kill()
	s.restart(c)
	s.arvados.Hold(stubborn)
	s.arvados.Hold(retried)
	s.await(c, cancelled, stubborn)
	s.await(c, queued, retried)
	testkit.Eventually(c, "no job is left", func() bool { return len(s.files("*.job")) == 0 })

	s.checkStory(c, completed, short)
	s.checkStory(c, died, crashes)
	s.checkStory(c, givenUp, big)
	testkit.Has(c, s.container(big).RuntimeStatus, `"error":.*`+unsuitable)
	for _, uuid := range []string{short, crashes, big, stubborn} {
		c.Check(times("submitted", uuid), check.Equals, 1)
	}
	c.Check(times("submitted", retried), check.Equals, 2)
	c.Check(times("killed", big), check.Equals, 1)
	c.Check(times("killed", stubborn) >= 3, check.Equals, true)
}
