package arvados_test

import (
	"context"
	"os/exec"
	"slices"
	"sync/atomic"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
	"github.com/lsf-dispatch/lsf-dispatch/internal/arvados/arvadostest"
	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit"
)

// These show that the built program is wired for what internal/simulation's
// ordeals try in depth.

func (s *Suite) TestMountsBreakOnEveryHost(c *check.C) {
	var broken atomic.Bool
	s.startLSF(c, fakelsf.Options{Body: func(ctx context.Context, p *fakelsf.Process) int {
		cmd := exec.CommandContext(ctx, "sh", "-c", p.Script)
		cmd.Env = p.Env
		if broken.Load() {
			cmd.Env = append(slices.Clip(cmd.Env), arvadostest.BrokenMountsVariable+"="+p.Host)
		}
		_ = cmd.Run() // The exit code tells.
		return cmd.ProcessState.ExitCode()
	}})
	p := s.serve(c)
	s.await(c, complete, s.arvados.Add(quick))
	broken.Store(true)
	s.await(c, cancelled, s.arvados.AddMany(3, quick)...)
	awaitReply(c, p, "/manage/v1/status", `"reason":"jobs_dying"`)

	broken.Store(false)
	s.await(c, complete, s.arvados.AddMany(3, quick)...)
	awaitReply(c, p, "/manage/v1/status", `"problems":[]`)
}

func (s *Suite) TestItStandsBackFromARival(c *check.C) {
	s.settings += "\nSettleTime: " + time.Hour.String() // So that only resume ends it.
	p := s.start(c)
	s.awaitPolls(c, 2)
	s.await(c, complete, s.arvados.Add(quick))
	s.awaitPolls(c, 2)
	s.arvados.Add(arvadostest.Request{State: locked})
	awaitReply(c, p, "/manage/v1/status", `"reason":"rival_dispatcher"`)
	uuid := s.arvados.Add(quick)
	awaitReason(c, p, uuid, "rival_dispatcher")
	c.Check(s.jobs(uuid), check.HasLen, 0)

	s.run(c, 0, "resume")
	s.await(c, complete, uuid)
}

func (s *Suite) TestAChangedSubmitUserCancelsNothing(c *check.C) {
	first := s.start(c)
	uuids := s.addRunning(c, 2)
	first.Stop(c)
	s.config.SudoUser = "another"
	p := s.restart(c)
	status := awaitReply(c, p, "/manage/v1/status", "belong to user crunch")
	testkit.Has(c, status, "other_submit_user", `"healthy":false`)
	s.awaitCalm(c)
	s.config.SudoUser = "crunch" // Whose jobs to check.
	s.checkUndisturbed(c, started, uuids...)
}
