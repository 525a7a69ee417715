package standalone_test

import (
	"os"
	"path/filepath"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit"
)

const stateDir = ".local/state/lsf-dispatch"

func (s *Suite) TestBackupAndRestore(c *check.C) {
	s.startSite(c, fakelsf.Options{})
	s.ok(c, "pause")
	ran := s.ok(c, "submit -- 'echo once >>ran; echo output'")
	s.ok(c, "backup saved")
	s.ok(c, "backup saved")
	info, err := os.Stat(filepath.Join(s.home, "saved"))
	c.Assert(err, check.IsNil)
	c.Check(info.Mode().Perm(), check.Equals, os.FileMode(0o600))
	testkit.Has(c, s.exits(c, 1, "backup "+stateDir+"/queue.db").stderr, "is there already, and is no backup")
	testkit.Has(c, s.exits(c, 1, "restore saved").stderr, "another service holds it")
	s.ok(c, "resume")
	lost := s.ok(c, "submit --wait --after "+ran+" -- echo lost")

	s.killService(c)
	s.ok(c, "backup latest")
	c.Assert(s.sh(c, "cp saved "+stateDir+"/queue.db").status, check.Equals, 0)
	testkit.Has(c, s.exits(c, 1, "serve --standalone").stderr, "queue.db is a backup, .*`restore`")
	testkit.Has(c, s.ok(c, "restore"), "results are lost: 1")
	s.serve(c)
	testkit.Has(c, s.sh(c, "lsf-dispatch status").stdout, "(?i)paused")
	s.ok(c, "resume")
	fresh := s.ok(c, "submit --wait -- echo fresh")
	c.Check([]any{fresh == lost, s.ok(c, "logs "+fresh), s.ok(c, "logs "+ran), s.read("ran"), s.tasks(c, ran)[0].State},
		check.DeepEquals, []any{false, "fresh", "output", "once\n", task.Failed})
}

func (s *Suite) TestAPurgeNeedsNoRestartAndBlamesNoHost(c *check.C) {
	s.startSite(c, fakelsf.Options{})
	s.ok(c, "submit --wait -- true")
	c.Assert(s.sh(c, "until rm -r "+stateDir+"/shared/*; do :; done").status, check.Equals, 0)
	id := s.ok(c, "submit --wait -- true")
	c.Check(s.tasks(c, id)[0].Attempts, check.HasLen, 1)
}

func (s *Suite) TestCommandsNeverAnswerForArvadosWhileYourQueueIsStopped(c *check.C) {
	s.startSite(c, fakelsf.Options{})
	c.Assert(s.service.cmd.Cancel(), check.IsNil)
	<-s.service.done
	// Were this file read, its fault would be the error.
	s.write(c, "arvados.yml", "Clusters: [")
	r := s.sh(c, "ARVADOS_CONFIG=arvados.yml lsf-dispatch list")
	testkit.Has(c, r.stderr, "none is running for .*"+stateDir)
}
