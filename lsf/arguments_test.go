package lsf_test

import (
	"errors"
	"os/exec"
	"strings"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/lsf"
)

// split makes arguments of text in which | stands between them.
func split(text string) []string { return strings.Split(text, "|") }

func rendered(c *check.C, settings lsf.Settings, spec dispatch.Spec, avoid ...string) string {
	s := submission(spec)
	s.Avoid = avoid
	argv, _, err := lsf.Render(ctx, lsf.Options{Settings: settings}, s)
	c.Assert(err, check.IsNil)
	c.Assert(argv[0], check.Equals, "bsub")
	return strings.Join(argv[1:], "|")
}

var full = dispatch.Spec{Size: dispatch.Size{CPUs: 4, Memory: 8*gib + 1, Scratch: gib, GPUs: 2}, RunTime: 61 * time.Second}

func (*Suite) TestCodes(c *check.C) {
	for _, tc := range []struct {
		template string
		spec     dispatch.Spec
		want     string
	}{
		{"%U|%C|%M|%T|%G|%W", full, "c1|4|8193|1024|2|2"},
		{"%%J|%%%C|%%%%|100%|%MMB%TMB||é%Cé", full, "%J|%4|%%|100%|8193MB1024MB||é4é"},
		{"-W|%W|-We|%W|-c|%W|-W|%W:00", dispatch.Spec{}, "-c|0|-W|0:00"},
		{"-n|%C|-M|%M|-D|%MMB|-R|rusage[mem=%M]", dispatch.Spec{}, "-n|1|-R|rusage[mem=0]"},
		{"-W|%W|-We|%W", full, "-W|2|-We|2"},
		{"%M|%W", dispatch.Spec{Size: dispatch.Size{Memory: 1<<63 - 1}, RunTime: 1<<63 - 1}, "8796093022208|153722868"},
	} {
		c.Check(rendered(c, lsf.Settings{Template: split(tc.template)}, tc.spec), check.Equals, tc.want)
	}
}

func (*Suite) TestOrderOfArguments(c *check.C) {
	settings := lsf.Settings{Template: split("-J|%U"), GPUArguments: split("-gpu|num=%G"), ExtraArguments: split("-P|lab"),
		Routes: []lsf.Route{{Arguments: split("-x")}}}
	c.Check(rendered(c, settings, dispatch.Spec{}), check.Equals, "-J|c1|-P|lab|-x")
	spec := full
	spec.Queue, spec.Report = "long", "/r e/port"
	argv, _, err := lsf.Render(ctx, lsf.Options{Settings: settings, SudoUser: "crunch"}, submission(spec))
	c.Check(err, check.IsNil)
	c.Check(argv, check.DeepEquals, split("sudo|-E|-u|crunch|bsub|-J|c1|-gpu|num=2|-P|lab|-x|-q|long|-o|/r e/port"))

	settings = lsf.Settings{Template: split("-q|normal|-oo|out|-J|%U")}
	c.Check(rendered(c, settings, spec), check.Equals, "-oo|out|-J|c1|-q|long")
}

func (*Suite) TestDefaultTemplate(c *check.C) {
	settings := lsf.Settings{}
	c.Check(rendered(c, settings, dispatch.Spec{}), check.Equals, "-J|c1|-rn|-R|span[hosts=1]")
	const selected = "|-W|2|-R|select[ncpus>=4 && maxmem>=8193MB && maxtmp>=1024MB] "
	for perSlot, want := range map[lsf.MemoryPerSlot]string{
		lsf.PerSlotNo:          "8193MB" + selected + "rusage[mem=8193MB:tmp=1024MB] span[hosts=1]|-gpu|num=2",
		lsf.PerSlotReservation: "8193MB" + selected + "rusage[mem=2049MB:tmp=256MB] span[hosts=1]|-gpu|num=2/host",
		lsf.PerSlotAll:         "2049MB" + selected + "rusage[mem=2049MB:tmp=256MB] span[hosts=1]|-gpu|num=2/host",
	} {
		settings.MemoryPerSlot = perSlot
		c.Check(rendered(c, settings, full), check.Equals, "-J|c1|-rn|-n|4|-M|"+want)
	}
	settings.GPUArguments = split("-R|rusage[ngpus=%G]")
	c.Check(rendered(c, settings, dispatch.Spec{Size: dispatch.Size{GPUs: 1}}), check.Equals, "-J|c1|-rn|-R|span[hosts=1]|-R|rusage[ngpus=1]")
}

func (*Suite) TestPerSlotInOwnTemplate(c *check.C) {
	settings := lsf.Settings{Template: split("-M|%M|-D|%M|-R|rusage[mem=%M:tmp=%T] select[mem>%M]"), MemoryPerSlot: lsf.PerSlotAll}
	c.Check(rendered(c, settings, full), check.Equals, "-M|2049|-D|8193|-R|rusage[mem=2049:tmp=256] select[mem>8193]")
}

func (*Suite) TestWhatIsReservedPerJobIsNotDivided(c *check.C) {
	settings := lsf.Settings{Template: split("-R|rusage[mem=%MMB/job:tmp=%TMB/task:swp=%M/host]"), MemoryPerSlot: lsf.PerSlotReservation}
	argv, _, err := lsf.Render(ctx, lsf.Options{Settings: settings}, submission(dispatch.Spec{Size: dispatch.Size{CPUs: 4, Memory: gib, Scratch: gib}}))
	c.Assert(err, check.IsNil)
	c.Check(argv[2], check.Equals, "rusage[mem=1024MB/job:tmp=256MB/task:swp=1024/host]")
}

func (*Suite) TestPerSlotIsAskedOnceAndOnlyWhenItMatters(c *check.C) {
	bparams := refused("Failed in an LSF library call: LIM is down; try later")
	site := &scripted{answer: func(argv []string) reply {
		switch {
		case argv[0] == "bsub":
			return reply{stdout: "Job <1> is submitted to queue <q>.\n"}
		case argv[1] == "-a" && bparams.exit == 0:
			return refused("bparams: invalid option -- 'a'")
		}
		return bparams
	}}
	b := site.backend(lsf.Settings{Template: split("-J|%U|-R|rusage[mem=%M]"), MemoryPerSlot: lsf.PerSlotAuto})
	_, err := b.Submit(ctx, submission(dispatch.Spec{Size: dispatch.Size{CPUs: 1, Memory: gib}}))
	c.Check(err, check.IsNil)
	_, err = b.Submit(ctx, submission(full))
	c.Check(refusal(c, err).Class, check.Equals, dispatch.TryLater)
	bparams = reply{stdout: "    RESOURCE_RESERVE_PER_TASK = Y\n"}
	for range 2 {
		_, err = b.Submit(ctx, submission(full))
		c.Check(err, check.IsNil)
	}
	c.Check(site.calls, check.DeepEquals, []string{"bsub -J c1 -R rusage[mem=1024]", "bparams -a", "bparams -a", "bparams -l",
		"bsub -J c1 -R rusage[mem=2049]", "bsub -J c1 -R rusage[mem=2049]"})

	c.Check(reserved(c, always(reply{err: exec.ErrNotFound})), check.Equals, "bsub -n 8 -R rusage[mem=32768MB]")
}

func (*Suite) TestRules(c *check.C) {
	spec := full
	spec.Preemptible, spec.Partitions = true, []string{"a", "b"}
	for i, tc := range []struct {
		route   lsf.Route
		matches bool
	}{
		{lsf.Route{}, true},
		{lsf.Route{MinCPUs: 4, MaxCPUs: 4, MinGPUs: 2, MaxGPUs: 2}, true},
		{lsf.Route{MinMemory: 8 * gib, MaxMemory: 9 * gib, MinRunTime: time.Minute, MaxRunTime: time.Hour}, true},
		{lsf.Route{Preemptible: new(true), Supervisor: new(false), Partition: "b"}, true},
		{lsf.Route{MinCPUs: 5}, false}, {lsf.Route{MaxCPUs: 3}, false},
		{lsf.Route{MinMemory: 9 * gib}, false}, {lsf.Route{MaxMemory: 8 * gib}, false},
		{lsf.Route{MinGPUs: 3}, false}, {lsf.Route{MaxGPUs: 1}, false},
		{lsf.Route{MinRunTime: time.Hour}, false}, {lsf.Route{MaxRunTime: time.Minute}, false},
		{lsf.Route{Preemptible: new(false)}, false}, {lsf.Route{Supervisor: new(true)}, false},
		{lsf.Route{MinCPUs: 1, Partition: "c"}, false},
	} {
		tc.route.Arguments = split("-q|ruled")
		b := always(reply{}).backend(lsf.Settings{Template: named.Template, Routes: []lsf.Route{tc.route}})
		c.Check(b.QueueFor(spec) == "ruled", check.Equals, tc.matches, check.Commentf("case %d", i))
	}
}

func (*Suite) TestRouteIsTheQueueGivenToBsub(c *check.C) {
	settings := lsf.Settings{Template: split("-q|normal|-J|%U"), Routes: []lsf.Route{
		{MaxRunTime: time.Hour, Arguments: split("-q|short|-P|p")},
		{MinGPUs: 1, Arguments: split("-q|gpu%G")},
	}}
	b := always(reply{}).backend(settings)
	c.Check(b.QueueFor(dispatch.Spec{}), check.Equals, "normal") // No run time is not a short one.
	c.Check(b.QueueFor(dispatch.Spec{RunTime: time.Hour}), check.Equals, "short")
	c.Check(b.QueueFor(dispatch.Spec{RunTime: time.Hour, Queue: "own"}), check.Equals, "own")
	c.Check(b.QueueFor(full), check.Equals, "gpu2")
	c.Check(rendered(c, settings, full), check.Equals, "-J|c1|-P|p|-q|gpu2")

	c.Check(b.Reload(lsf.Settings{Template: split("-q|other")}), check.NotNil)
	c.Check(b.QueueFor(dispatch.Spec{}), check.Equals, "normal")
	c.Check(b.Reload(named), check.IsNil)
	c.Check(b.QueueFor(full), check.Equals, "")
}

func (*Suite) TestAvoidedHosts(c *check.C) {
	const not = "hname!='a-1' && hname!='b.x'"
	for template, want := range map[string]string{
		"-J|x": "-J|x|-R|select[" + not + "]",
		"-R|span[hosts=1]|-R|select[mem>1]|-R|select[b]": "-R|span[hosts=1]|-R|select[(mem>1) && " + not + "]|-R|select[b]",
		"-R|select[] span[hosts=1]":                      "-R|select[" + not + "] span[hosts=1]",
		"-R|rusage[mem=1] span[hosts=1]":                 "-R|select[" + not + "] rusage[mem=1] span[hosts=1]",
		"-R|mem>1 && big rusage[mem=1]":                  "-R|select[(mem>1 && big) && " + not + "] rusage[mem=1]",
		"-R|big":                                         "-R|select[(big) && " + not + "]",
		"-R|1*{select[a]} + 2*{select[b]}":               "-R|1*{select[a]} + 2*{select[b]}",
	} {
		got := rendered(c, lsf.Settings{Template: split(template)}, dispatch.Spec{}, "a-1", "", "x'] order[", "-y", "b.x", "z\n")
		c.Check(got, check.Equals, want)
	}
}

func (*Suite) TestBadSettingsAreNamed(c *check.C) {
	for want, settings := range map[string]lsf.Settings{
		`Template\[3\]: unknown code %J in "%J.out"; .* %%J passes %J on to LSF`: {Template: split("-J|%U|-o|%J.out")},
		`Template: the job has no name.*`:                                        {Template: []string{}},
		`Template\[0\]: "-J" must be followed by exactly "%U".*`:                 {Template: split("-J|job-%U")},
		`Template\[2\]: "-K" makes bsub wait.*`:                                  {Template: split("-J|%U|-K")},
		`GPUArguments\[0\]: unknown code %é .*`:                                  {GPUArguments: split("%é")},
		`ExtraArguments\[0\]: "-J" must.*`:                                       {ExtraArguments: split("-J")},
		`ExtraArguments\[1\]: "a\\x00" holds a NUL.*`:                            {ExtraArguments: split("-P|a\x00")},
		`Routes\[1\].Arguments\[1\]: unknown code %u .*`:                         {Routes: []lsf.Route{{}, {Arguments: split("-q|%u")}}},
	} {
		_, err := lsf.New(lsf.Options{Settings: settings})
		c.Check(err, check.ErrorMatches, want)
		c.Check(errors.As(err, new(*lsf.TemplateError)), check.Equals, true)
	}
	_, err := lsf.New(lsf.Options{Settings: lsf.Settings{MemoryPerSlot: "yes"}})
	c.Check(err, check.ErrorMatches, `MemoryPerSlot is "yes"; it must be .*`)
}

func (*Suite) TestScriptKeepsWordsAsText(c *check.C) {
	words := []string{"", "it's", `"$HOME" $(id) \`, "a\n#BSUB -q other\n", "\n\n", "\r\xff", "$1", "*", strings.Repeat("#BSUB -H ", 2000)}
	_, script, err := lsf.Render(ctx, lsf.Options{}, submission(dispatch.Spec{
		Command: append([]string{"sh", "-c", `printf '%s|' "${LSB_NTRIES-unset}" "$@"`, "sh"}, words...),
		Env:     []string{"TOKEN=hush"},
	}))
	c.Assert(err, check.IsNil)
	c.Check(script, check.Not(check.Matches), `(?s).*(BSUB|hush|\n#).*`)
	sh := exec.Command("/bin/sh")
	sh.Stdin, sh.Env = strings.NewReader(script), append(sh.Environ(), "LSB_NTRIES=1")
	out, err := sh.Output()
	c.Check(err, check.IsNil)
	c.Check(string(out), check.Equals, "unset|"+strings.Join(words, "|")+"|")
}
