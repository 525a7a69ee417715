package lsf_test

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strconv"
	"strings"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/lsf"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

func (*Suite) TestKillSendsOnlyPlainIDs(c *check.C) {
	site := always(reply{})
	b := site.backend(named)
	for _, id := range []string{"", "0", "00", "-1", "+1", "01", "1 0", "1[0]", "x", "-u", "4294967296", "1\n"} {
		c.Check(b.Kill(ctx, withIDs(id), false)[0], check.ErrorMatches, "cannot kill job .*")
		c.Check(b.Promote(ctx, queue.Job{ID: id}), check.ErrorMatches, "cannot promote job .*")
	}
	c.Check(site.calls, check.HasLen, 0)
}

func (*Suite) TestKillInBatches(c *check.C) {
	site := &scripted{answer: func(argv []string) reply {
		return reply{stdout: "Job <" + strings.Join(argv[2:], "> is being terminated\nJob <") + "> is being terminated\n"}
	}}
	ids := []string{"7"}
	for id := range 2000 {
		ids = append(ids, strconv.Itoa(id+1))
	}
	c.Check(site.backend(named).Kill(ctx, withIDs(ids...), true), check.DeepEquals, make([]error, 2001))
	c.Assert(site.calls, check.HasLen, 4)
	c.Check(site.calls[0], check.Matches, "bkill -r 7 1 2 3 4 5 6 8 .*")
}

func (*Suite) TestADeniedKillIsRepeatedAsTheOwner(c *check.C) {
	const asOwner = "bkill 1 2, sudo -E -u crunch bkill "
	taken := reply{stdout: "Job <1> is being terminated\nJob <2> is being terminated\n"}
	oneDenied := refused("Job <1>: User permission denied\nJob <2>: Job has already finished")
	for _, tc := range []struct {
		first, second reply
		calls, want   string
	}{
		{taken, reply{}, "bkill 1 2", `\[<nil> <nil>\]`},
		{oneDenied, taken, asOwner + "1", `\[<nil> <nil>\]`},
		{refused("User permission denied"), taken, asOwner + "1 2", `\[<nil> <nil>\]`},
		{oneDenied, oneDenied, asOwner + "1", `\[.*denied.*through sudo: .*denied.* <nil>\]`},
		{refused("User permission denied"), reply{stderr: "sudo: a password is required\n", exit: 1}, asOwner + "1 2", `\[(.*denied.*password is required\)){2}\]`},
	} {
		site := &scripted{answer: func(argv []string) reply { return map[string]reply{"bkill": tc.first, "sudo": tc.second}[argv[0]] }}
		results := mustNew(lsf.Options{Settings: named, SudoUser: "crunch", Runner: site.run}).Kill(ctx, withIDs("1", "2"), false)
		c.Check(fmt.Sprint(results), check.Matches, tc.want)
		c.Check(strings.Join(site.calls, ", "), check.Equals, tc.calls)
	}
}

func (*Suite) TestKillAnswers(c *check.C) {
	const batch, alone = " after bkill 1 2", ", bkill 1, bkill 2"
	for _, tc := range []struct {
		reply reply
		want  string
	}{
		{reply{}, `\[<nil> <nil>\]` + batch + alone},
		{reply{stdout: "Job <1> is being signaled\n"}, `\[<nil> <nil>\]` + batch + ", bkill 2"},
		{refused("Job <1>: User permission denied\nJob <2> is not found"), `\[.*denied; run the service as an LSF administrator .* <nil>\]` + batch},
		{refused("Odd"), `\[bkill exited 255: Odd bkill exited 255: Odd\]` + batch + alone},
		{refused("Failed in an LSF library call: LIM is down; try later"), `\[.*LIM is down.*LIM is down.*\]` + batch},
		{reply{stdout: "Job <1> is being terminated\n", err: context.DeadlineExceeded}, `\[<nil> bkill: context deadline.*\]` + batch},
		{reply{err: exec.ErrNotFound}, `\[.*PATH .*PATH\]` + batch},
	} {
		c.Check(killed("1", "2")(c, always(tc.reply)), check.Matches, tc.want)
	}
}

func (*Suite) TestPromote(c *check.C) {
	for want, replies := range map[string][]reply{
		"done": {{stderr: "Job <1> has been moved to position 1 from top.\n"},
			refused("1: Job has already started"), refused("1: Job has already finished"), refused("1: No matching job found")},
		"unsupported": {{err: exec.ErrNotFound}, refused("1: User permission denied"), {stderr: "sudo: a password is required\n", exit: 1},
			{stderr: "sudo: btop: command not found\n", exit: 1}, refused("btop is disabled at this site")},
		"failed": {{err: context.DeadlineExceeded}, refused("1: Failed in an LSF library call: LIM is down; try later"), refused("Odd")},
	} {
		for _, r := range replies {
			site, got := always(r), "done"
			err := mustNew(lsf.Options{Settings: named, SudoUser: "crunch", Runner: site.run}).Promote(ctx, queue.Job{ID: "1"})
			if errors.Is(err, errors.ErrUnsupported) {
				got = "unsupported"
			} else if err != nil {
				got = "failed"
			}
			c.Check(got, check.Equals, want, check.Commentf("%+v", r))
			c.Check(site.calls, check.DeepEquals, []string{"sudo -E -u crunch btop 1"})
		}
	}
}

const (
	wideHosts = `Site notice
HOST_NAME   type model cpuf ncpus maxmem maxswp server RESOURCES
big        linux    E5  1.0    64   512G      -    Yes (mg gpu)
small      linux    E5  1.0     2 24102M     2G    Yes ()
down      UNKNOWN    E5  1.0     -      -      -    Yes ()
login      linux    E5  1.0     -      -      -     No ()
`
	longHosts = `
HOST_NAME:  big
type   model  cpuf ncpus ndisks maxmem maxswp maxtmp rexpri server
linux     E5   1.0    64      1     1T     0M   100G      0    Yes

RESOURCES: Not defined

HOST_NAME:  small
type   model  cpuf ncpus ndisks maxmem maxswp maxtmp rexpri server
linux     E5   1.0     2      1 24102M     2G     0M      0    Yes
`
	gpuHosts = `HOST_NAME gpu_id gpu_model gpu_driver
big            0      V100        535
               1      V100        535
`
)

func hostsWith(settings lsf.Settings, wide, gpu reply) ([]dispatch.Size, error) {
	site := &scripted{answer: func(argv []string) reply {
		return map[string]reply{"-w": wide, "-l": {stdout: longHosts}, "-gpu": gpu}[argv[len(argv)-1]]
	}}
	return site.backend(settings).Hosts(ctx)
}

func (*Suite) TestHosts(c *check.C) {
	const unknown = dispatch.Unknown
	wide := reply{stdout: wideHosts}
	hosts, err := hostsWith(lsf.Settings{Template: split("-J|%U|-R|tmp>%T")}, wide, reply{stdout: gpuHosts})
	c.Check(err, check.IsNil)
	c.Check(hosts, check.DeepEquals, []dispatch.Size{
		{CPUs: 64, Memory: 512 * gib, Scratch: 100 * gib, GPUs: 2},
		{CPUs: 2, Memory: 24102 * mib, Scratch: unknown, GPUs: 0},
		{CPUs: unknown, Memory: unknown, Scratch: unknown, GPUs: unknown},
	})

	for _, gpu := range []reply{refused("lshosts: invalid option -- 'g'"), wide, {stdout: gpuHosts + "cut_nam 0 V100 535\n"}, {stdout: gpuHosts[:60]}} {
		hosts, err = hostsWith(named, wide, gpu)
		c.Assert(err, check.IsNil)
		c.Check(hosts[0], check.Equals, dispatch.Size{CPUs: 64, Memory: 512 * gib, Scratch: unknown, GPUs: unknown})
	}
}

// Each of these, read too small, would get a container cancelled that can run.
func (*Suite) TestHostsAreNeverReadTooSmall(c *check.C) {
	replies := map[string]reply{"-w": {stdout: wideHosts}, "-l": {stdout: longHosts}, "-gpu": {stdout: gpuHosts}}
	site := &scripted{answer: func(argv []string) reply { return replies[argv[len(argv)-1]] }}
	b := site.backend(lsf.Settings{Template: split("-J|%U|-R|select[tmp>100] rusage[scratch=%T]")})
	big := func() dispatch.Size {
		hosts, err := b.Hosts(ctx)
		c.Assert(err, check.IsNil)
		return hosts[0]
	}
	want := dispatch.Size{CPUs: 64, Memory: 512 * gib, Scratch: dispatch.Unknown, GPUs: 2}
	c.Check(big(), check.Equals, want, check.Commentf("%%T is a resource of the site's, not /tmp"))

	replies["-X"] = reply{stdout: "HOST_NAME STATUS JL/U MAX NJOBS\nbig ok - 128 0\nsmall ok - - 0\n"}
	want.CPUs = 128
	c.Check(big(), check.Equals, want, check.Commentf("more slots than cores"))

	replies = map[string]reply{"-w": {stdout: strings.Replace(wideHosts, "64   512G", "- -", 1)}, "-gpu": {stdout: "HOST_NAME gpu_id\n"}}
	c.Check(big(), check.Equals, want, check.Commentf("down for maintenance"))

	replies["-w"] = reply{stdout: strings.Replace(wideHosts, "512G", "1T", 1)}
	c.Check(big().Memory/gib, check.Equals, int64(1126), check.Commentf("1T is anything below 1.1T"))
	c.Check(big().GPUs, check.Equals, 2, check.Commentf("its driver is being replaced"))
}

func (*Suite) TestHostsFailures(c *check.C) {
	down := refused("Failed in an LSF library call: LIM is down; try later")
	for i, replies := range [][2]reply{
		{down}, {}, {{stdout: "Welcome\n"}}, {{stdout: wideHosts[:120]}}, {{stdout: wideHosts}, down},
	} {
		_, err := hostsWith(named, replies[0], replies[1])
		c.Check(fmt.Sprint(err), check.Matches, "lshosts.*", check.Commentf("case %d", i))
		c.Check(errors.Is(err, errors.ErrUnsupported), check.Equals, false)
	}
	_, err := hostsWith(named, reply{err: exec.ErrNotFound}, reply{})
	c.Check(errors.Is(err, errors.ErrUnsupported), check.Equals, true)
}
