//go:build nodes

package nodes

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit"
)

type Commands struct{ site }

func TestCommands(t *testing.T) { inParallel(t, &Commands{}) }

// tour uses each command, in order. $N is a word of the node's own.
var tour = []struct{ command, script, want string }{
	{"submit", `lsf-dispatch submit --wait --name ok-$N -- hostname > ok.id`, ` succeeded`},
	{"logs", `lsf-dispatch logs $(cat ok.id)`, `^compute1$`},
	{"list", `lsf-dispatch list $(cat ok.id)`, `succeeded .* ok-`},
	{"explain", `lsf-dispatch explain $(cat ok.id)`, `Attempt 1 started`},
	{"pause", `lsf-dispatch pause && lsf-dispatch submit --tag $N -- echo again > held.id`, `(?i)paused`},
	{"status", `lsf-dispatch status`, `(?i)paused`},
	{"cancel", `lsf-dispatch cancel $(cat held.id) && lsf-dispatch list --tag $N`, ` cancelled `},
	{"retry", `lsf-dispatch retry $(cat held.id) && lsf-dispatch list --tag $N`, ` queued `},
	{"modify", `lsf-dispatch modify --priority 7 $(cat held.id) && lsf-dispatch explain $(cat held.id)`, `^Priority +7$`},
	{"resume", `lsf-dispatch resume && lsf-dispatch logs --follow $(cat held.id)`, `^again$`},
	{"wait", `lsf-dispatch wait --tag $N`, `succeeded`},
	{"runs", `lsf-dispatch runs`, `(?i)succeeded`},
	{"report", `lsf-dispatch report --tag $N`, `^echo `},
	{"forget", `lsf-dispatch forget $(cat ok.id) && ! lsf-dispatch explain $(cat ok.id)`, `no task has`},
	{"limit", `lsf-dispatch limit $N=3 && lsf-dispatch limit`, `^(login|compute)\d +3 `},
	{"avoided-hosts", `lsf-dispatch avoided-hosts`, `(?i)no hosts?`},
	{"images", `lsf-dispatch images`, `(?i)no images?`},
	{"token", `lsf-dispatch token create $N --role view && lsf-dispatch token revoke $N && lsf-dispatch token list`, `^(login|compute)\d +view `},
	{"ui", `lsf-dispatch ui`, `ssh -N -L (\d+):127.0.0.1:\d+ \w+@login1\n(?s:.*)^http://localhost:\d+/ui/#sign-in=\w+$`},
	{"backup", `lsf-dispatch backup $N.db && head -c 15 $N.db`, `SQLite format 3`},
}

// asksNoService holds the commands that do their work by themselves.
var asksNoService = []string{"serve", "check", "restore", "help", "completion"}

func (s *Commands) TestEveryCommandWorksFromEveryNode(c *check.C) {
	s.login1.serve(c, "--standalone --remote")
	toured := slices.Clone(asksNoService)
	for _, n := range []*node{s.login1, s.login2, s.compute1} {
		for _, step := range tour {
			testkit.Has(c, n.ok(c, "N="+n.name+"; "+step.script), step.want)
			toured = append(toured, step.command)
		}
		// A socket's file would lead from one namespace into another, as it never does between hosts.
		n.ok(c, "rm -f "+stateDir+"/service.sock")
	}
	_, listed, _ := strings.Cut(s.login1.ok(c, "lsf-dispatch --help"), "\nTasks:")
	commands := regexp.MustCompile(`(?m)^  ([a-z][a-z-]*) `).FindAllStringSubmatch(listed, -1)
	c.Check(len(commands) > len(tour), check.Equals, true)
	for _, match := range commands {
		c.Check(slices.Contains(toured, match[1]), check.Equals, true, check.Commentf("add %s to the tour", match[1]))
	}
}

func (s *Commands) TestATaskSubmitsATask(c *check.C) {
	// The task is told nothing of the state directory, which is not the usual one.
	s.login1.serve(c, "--standalone --remote --state-dir elsewhere")
	s.write(c, "parent", "#!/bin/sh\nlsf-dispatch submit --follow -- echo a child of a task on $(hostname)\n")
	testkit.Has(c, s.login2.ok(c, "rm elsewhere/service.sock; lsf-dispatch submit --state-dir elsewhere --follow -- ./parent"), "^a child of a task on compute1$")
}

func (s *Commands) TestWithoutRemoteTheErrorNamesTheFlag(c *check.C) {
	s.login1.serve(c, "--standalone")
	s.login1.ok(c, "lsf-dispatch list && rm "+stateDir+"/service.sock")
	testkit.Has(c, s.login2.fails(c, "lsf-dispatch list"), "started on login1 .*`serve --standalone --remote`")
}

func (s *Commands) TestAColleagueNeedsOnlyAURLAndAToken(c *check.C) {
	s.write(c, "settings.yml", s.read("settings.yml")+"Standalone: {Pipefail: true}\n")
	service := s.login1.serve(c, "--standalone --remote-listen :9443")
	s.login1.ok(c, "lsf-dispatch token create colleague --role run > token")
	colleague := "export HOME=/nonexistent LSF_DISPATCH_SERVER=https://" + s.login1.ip + ":9443 LSF_DISPATCH_TOKEN=$(cat token); "
	printed := s.login2.ok(c, colleague+"lsf-dispatch submit --follow -- env && lsf-dispatch explain --last")
	testkit.Has(c, printed, "^LSF_DISPATCH_TASK=", "colleague asked to run it")
	testkit.Has(c, service.Log(), `action="POST /queue/v1/tasks" by=colleague from="`+s.login2.ip)

	testkit.Has(c, s.login2.fails(c, colleague+"echo 'false | true' | lsf-dispatch submit --wait --file -"), "failed")

	// Neither the task nor the queue has been given the token.
	c.Check(strings.Contains(printed, strings.TrimSpace(s.read("token"))), check.Equals, false)
	s.login1.ok(c, `grep -rqF -D skip colleague `+stateDir+` && ! grep -rlF -D skip "$(cat token)" `+stateDir)

	s.login1.ok(c, "lsf-dispatch token revoke colleague")
	testkit.Has(c, s.login2.fails(c, colleague+"lsf-dispatch list"), "the token has been revoked")
}
