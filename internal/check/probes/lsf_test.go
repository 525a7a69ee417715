package probes

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
	report "github.com/lsf-dispatch/lsf-dispatch/internal/check"
	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit"
	"github.com/lsf-dispatch/lsf-dispatch/internal/units"
	"github.com/lsf-dispatch/lsf-dispatch/lsf"
)

var rootT *testing.T

func Test(t *testing.T) { rootT = t; check.TestingT(t) }

type LSFSuite struct{}

var _ = check.Suite(&LSFSuite{})

// A setUp is a healthy site but for the fields that are set.
type setUp struct {
	cluster  fakelsf.Options
	settings lsf.Settings
	// self is the service's user, root by default. It submits as crunch.
	self string
	// absent is a command that is not on the PATH.
	absent string
	// replies answers the command lines that end in a key, in place of the cluster.
	replies map[string]fakelsf.Result
	faults  map[string]fakelsf.FaultKind
	offline bool
}

// run returns the findings, one a line, and the commands that were run.
func (s setUp) run(c *check.C) (findings []string, commands []string) {
	bin := c.MkDir()
	for _, name := range []string{"sudo", "bsub", "bjobs", "bkill"} {
		if name != s.absent {
			c.Assert(os.WriteFile(filepath.Join(bin, name), nil, 0o700), check.IsNil)
		}
	}
	s.cluster.Hook = func(cmd fakelsf.Command) fakelsf.Fault { return fakelsf.Fault{Kind: s.faults[cmd.Args[0]]} }
	cluster := fakelsf.New(s.cluster)
	defer cluster.Close()
	_, err := cluster.Add(fakelsf.Job{Name: "earlier", User: "crunch", Status: fakelsf.Done})
	c.Assert(err, check.IsNil)
	self := cmp.Or(s.self, "root")
	options := lsf.Options{
		Settings: s.settings, SudoUser: "crunch", User: self, Env: []string{"PATH=" + bin},
		Runner: func(ctx context.Context, argv, env []string, stdin io.Reader, stdout, stderr io.Writer) (int, error) {
			line := strings.Join(argv, " ")
			commands = append(commands, line)
			for end, reply := range s.replies {
				if strings.HasSuffix(line, end) {
					fmt.Fprint(stdout, reply.Stdout)
					fmt.Fprint(stderr, reply.Stderr)
					return reply.Exit, nil
				}
			}
			return cluster.Runner(self)(ctx, argv, env, stdin, stdout, stderr)
		},
	}
	backend, err := lsf.New(options)
	c.Assert(err, check.IsNil)
	run := &report.Run{Offline: s.offline, Timeout: time.Minute}
	tryLSF(context.Background(), run, backend, options, dispatch.Submission{Container: "ID", Spec: dispatch.Spec{
		Size: dispatch.Size{CPUs: 4, Memory: 8 * units.GiB}, Command: []string{"true"},
	}})
	c.Check(cluster.Jobs(), check.HasLen, 1, check.Commentf("a job was submitted"))
	for _, f := range run.Findings {
		findings = append(findings, fmt.Sprintf("%s|%s|%s|%s", f.Level, f.Topic, f.Text, f.Fix+strings.Join(f.Command, " ")))
	}
	return findings, commands
}

func troubles(findings []string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(findings), func(f string) bool {
		return strings.HasPrefix(f, "ok|") || strings.HasPrefix(f, "info|")
	}), "\n")
}

func extra(args ...string) lsf.Settings {
	return lsf.Settings{ExtraArguments: append([]string{"-o", "out"}, args...)}
}

func (*LSFSuite) TestEachFaultHasOneFindingWithItsCauseAndFix(c *check.C) {
	type replies = map[string]fakelsf.Result
	type faults = map[string]fakelsf.FaultKind
	sudoSays := func(text string) replies { return replies{"bsub -V": {Stderr: text, Exit: 1}} }
	queues := fakelsf.Options{Queues: []fakelsf.Queue{{Name: "normal"}, {Name: "shut", Closed: true}, {Name: "night", Inactive: true}}}
	admins := fakelsf.Result{Stdout: "CLUSTER_NAME STATUS\nLSF administrators: lsfadmin ops\n"}
	plain := []string{"-J", "%U", "-o", "out"}
	for want, s := range map[string]setUp{
		`failure\|Commands\|no bkill on the PATH.*\|Load .*profile.lsf.*`:                  {absent: "bkill"},
		`failure\|Commands\|no sudo on .*\|Install sudo.*`:                                 {absent: "sudo"},
		`failure\|sudo bsub\|.*password.*\|.*NOPASSWD.*secure_path.*`:                      {faults: faults{"bsub": fakelsf.SudoDenied}},
		`failure\|sudo bsub\|.*preserve the environment\|.*SETENV.*`:                       {replies: sudoSays("sudo: sorry, you are not allowed to preserve the environment")},
		`failure\|sudo bsub\|.*command not found\|.*secure_path.*`:                         {replies: sudoSays("sudo: bsub: command not found")},
		`failure\|sudo bsub\|.*unknown user crunch\|Create the user crunch.*`:              {replies: sudoSays("sudo: unknown user crunch")},
		`warning\|sudo btop\|.*not by priority.*\|.*run btop as crunch.*`:                  {faults: faults{"btop": fakelsf.SudoDenied}},
		`failure\|bjobs\|.*LIM is down.*\|Run lsid.*`:                                      {faults: faults{"bjobs": fakelsf.Refuse}},
		`failure\|bjobs\|.*no answer in 1m.*\|.*mbatchd.*--timeout.`:                       {faults: faults{"bjobs": fakelsf.Hang}},
		`failure\|bjobs\|.*Bad configuration environment\|.*profile.lsf.*`:                 {replies: replies{"-json": {Stderr: "Bad configuration environment", Exit: 255}}},
		`failure\|bjobs\|.*illegal option.*\|.*Fix Pack 2.*`:                               {replies: replies{"-json": {Stderr: "bjobs: illegal option -- o", Exit: 255}}},
		`warning\|Fields of bjobs\|bjobs lacks pend_reason and max_mem.*\|.*PendingTime.*`: {cluster: fakelsf.Options{Quirks: fakelsf.Quirks{MissingFields: []string{"pend_reason", "max_mem"}}}},
		`failure\|Right to kill\|ada is no LSF administrator.*\|Run the service as root.*`: {self: "ada", faults: faults{"bkill": fakelsf.SudoDenied}, replies: replies{"lsclusters -l": admins}},
		`warning\|Right to kill\|lsclusters does not say whether ada.*\|Run .*`:            {self: "ada", faults: faults{"bkill": fakelsf.SudoDenied}},
		`warning\|Right to kill\|.*only in the queues.*\|Run .*`:                           {self: "ada", faults: faults{"bkill": fakelsf.SudoDenied}, replies: replies{"lsclusters -l": admins, "bqueues -l": {Stdout: "ADMINISTRATORS:  ada\n"}}},
		`warning\|Memory per slot\|LSF multiplies.*\|.*MemoryPerSlot to reservation.*`:     {cluster: fakelsf.Options{PerSlotMemory: true}},
		`warning\|Memory per slot\|.*too little\|.*auto.*`:                                 {settings: lsf.Settings{ExtraArguments: plain, MemoryPerSlot: lsf.PerSlotReservation}},
		`failure\|Queue bigmen\|LSF has no such queue\|.*normal, shut, night.`:             {cluster: queues, settings: lsf.Settings{ExtraArguments: plain, Routes: []lsf.Route{{MinGPUs: 9, Arguments: []string{"-q", "normal bigmen"}}}}},
		`failure\|Queue shut\|it is closed.*\|.*badmin qopen shut`:                         {cluster: queues, settings: extra("-q", "shut")},
		`failure\|Queue usual\|it is closed.*`:                                             {cluster: fakelsf.Options{Queues: []fakelsf.Queue{{Name: "usual", Closed: true}}}},
		`warning\|Queue night\|it is inactive.*\|.*badmin qact night`:                      {cluster: queues, settings: extra("-q", "night")},
		`warning\|Queues\|cannot look for normal.*\|.*--trial.`:                            {faults: faults{"bqueues": fakelsf.NotInstalled}},
		`warning\|Units\|.* in -M %M, mem=%M and tmp>100:.*\|.*%MMB.*`:                     {settings: extra("-M", "%M", "-D", "%MMB", "-R", "rusage[mem=%M:tmp=%TMB] select[tmp>100 && swp>10GB && ncpus>=%C]")},
		`warning\|Reruns\|there is no -rn.*\|Add "-rn" to LSF.ExtraBsubArg.*`:              {settings: lsf.Settings{Template: plain}},
		`warning\|Output\|.*mails.*\|Add "-o".*`:                                           {settings: lsf.Settings{ExtraArguments: []string{}}},
		`warning\|Environment\|-env "none".*\|Remove -env.*`:                               {settings: extra("-env", "none")},
		`warning\|Directory\|there is no directory /no/such .*\|Create it on every node.*`: {settings: extra("-e", "/no/such/%%J.err")},
		`warning\|Fields.*\nfailure\|Arguments\|volclava does not take -rn or units.*`:     {cluster: fakelsf.Options{Dialect: fakelsf.Volclava}},
	} {
		if s.settings.ExtraArguments == nil {
			s.settings.ExtraArguments = extra().ExtraArguments
		}
		testkit.InBubble(rootT, func(context.Context) {
			findings, _ := s.run(c)
			c.Check(troubles(findings), check.Matches, want)
		})
	}
}

func (*LSFSuite) TestHealthySites(c *check.C) {
	auto := extra("-q", "open")
	auto.MemoryPerSlot = lsf.PerSlotAuto
	for want, s := range map[string]setUp{
		`|sudo -E -u crunch bsub -J ID -rn -n 4 -M 8192MB -R select[ncpus>=4 && maxmem>=8192MB] rusage[mem=8192MB] span[hosts=1] -o out`: {settings: extra()},
		// The default queue does not matter if no job goes there.
		`rusage[mem=2048MB]`:          {settings: auto, cluster: fakelsf.Options{PerSlotMemory: true, Queues: []fakelsf.Queue{{Name: "usual", Closed: true}, {Name: "open"}}}},
		`ops is an LSF administrator`: {settings: extra(), self: "ops", replies: map[string]fakelsf.Result{"lsclusters -l": {Stdout: "LSF administrators: lsfadmin ops\n"}}},
		`crunch owns the jobs`:        {settings: extra(), self: "crunch"},
	} {
		findings, commands := s.run(c)
		c.Check(troubles(findings), check.Equals, "")
		c.Check(strings.Contains(strings.Join(findings, "\n"), want), check.Equals, true, check.Commentf("%s in %q", want, findings))
		c.Check(strings.Join(commands, "\n"), check.Not(check.Matches), `(?s).*(bkill|bsub -[^V]).*`)
	}
}

func (*LSFSuite) TestOfflineRunsNothing(c *check.C) {
	settings := extra("-M", "%M", "-e", "/no/such/file")
	settings.MemoryPerSlot = lsf.PerSlotAuto
	findings, commands := setUp{offline: true, settings: settings}.run(c)
	c.Check(commands, check.HasLen, 0)
	c.Check(strings.Join(findings, "\n"), check.Matches, `info\|Sample job\|.*\nwarning\|Units\|.*`)
}

func (*LSFSuite) TestSudoGivesTheRightToKill(c *check.C) {
	findings, _ := setUp{self: "ada"}.run(c)
	c.Check(strings.Join(findings, "\n"), check.Matches, `(?s).*ok\|Right to kill\|ada may run bkill as crunch through sudo.*`)
}
