package lsf_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/lsf"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

// sample is one output of an LSF command, with its right reading.
type sample struct {
	Name, Stdout, Stderr, Meaning string
	Command                       []string
	Exit                          *int // Nil if the command never returns.
}

func loadSamples() (samples []sample, err error) {
	paths, err := filepath.Glob("testdata/samples/*.json")
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		var s sample
		if err := json.Unmarshal(data, &s); err != nil {
			return nil, err
		}
		samples = append(samples, s)
	}
	return samples, err
}

func (s sample) reply() reply {
	if s.Exit == nil {
		return reply{stdout: s.Stdout, stderr: s.Stderr, err: context.DeadlineExceeded}
	}
	return reply{stdout: s.Stdout, stderr: s.Stderr, exit: *s.Exit}
}

// reading makes the call that a sample answers, and sums up the result.
type reading func(*check.C, *scripted) string

func summary(jobs []queue.Job, err error) string {
	if err != nil {
		return "failed: " + err.Error()
	}
	var all []string
	for _, j := range jobs {
		line := fmt.Sprint(j.ID, " ", j.Container, " ", j.Phase, " ", j.Wait, j.Cause)
		if j.ExitKnown {
			line += fmt.Sprint(" ", j.ExitCode)
		}
		all = append(all, strings.Join(strings.Fields(line), " "))
	}
	return "ok: " + strings.Join(all, ", ")
}

func listed(_ *check.C, s *scripted) string { return summary(s.backend(named).List(ctx)) }

func inspected(idsAndNames ...string) reading {
	return func(_ *check.C, s *scripted) string {
		var jobs []queue.Job
		for _, pair := range idsAndNames {
			id, name, _ := strings.Cut(pair, " ")
			jobs = append(jobs, queue.Job{ID: id, Container: name})
		}
		return summary(s.backend(named).Inspect(ctx, jobs))
	}
}

func submitted(c *check.C, s *scripted) string {
	id, err := s.backend(named).Submit(ctx, submission(dispatch.Spec{}))
	if err == nil {
		return "job " + id
	}
	e := refusal(c, err)
	c.Check(e.Help, check.Not(check.Equals), "")
	if e.Everywhere {
		return fmt.Sprintf("%s everywhere: %s", e.Class, e.Text)
	}
	return fmt.Sprintf("%s: %s", e.Class, e.Text)
}

func killed(ids ...string) reading {
	return func(_ *check.C, s *scripted) string {
		results := s.backend(named).Kill(ctx, withIDs(ids...), false)
		return fmt.Sprint(results, " after ", strings.Join(s.calls, ", "))
	}
}

func sized(_ *check.C, s *scripted) string {
	hosts, err := s.backend(named).Hosts(ctx)
	text := fmt.Sprint(err)
	for _, h := range hosts {
		text += fmt.Sprintf(", %d CPUs %d MiB", h.CPUs, h.Memory>>20)
	}
	return text
}

func reserved(c *check.C, s *scripted) string {
	argv, _, err := lsf.Render(ctx, lsf.Options{Runner: s.run, Settings: lsf.Settings{
		Template: []string{"-n", "%C", "-R", "rusage[mem=%MMB]"}, MemoryPerSlot: lsf.PerSlotAuto,
	}}, submission(dispatch.Spec{Size: dispatch.Size{CPUs: 8, Memory: 32 * gib}}))
	c.Check(err, check.IsNil)
	return strings.Join(argv, " ")
}

// reasonsGiven reads the reasons of "bjobs -p3" as if they were in pend_reason.
func reasonsGiven(c *check.C, s *scripted) string {
	_, reasons, _ := strings.Cut(s.answer(nil).stdout, "hosts):")
	return string(pending(c, reasons).Wait)
}

// We never ask for some forms of output. Such a sample shows that the form is
// not mistaken for a list of jobs.
const notAList = "failed: .*"

var sampleReadings = map[string]struct {
	read reading
	want string
}{
	"bhist-not-found":             {inspected("481415 x"), "ok: "},
	"bhosts-json":                 {listed, notAList},
	"bjobs-long-shows-script":     {listed, notAList},
	"bjobs-text-partly-not-found": {inspected("481308 x", "481309 y"), notAList},
	"lsid-version":                {listed, notAList},

	"bjobs-blocks":                {listed, "failed: bjobs: context deadline exceeded, after saying: LSF is processing your request. Please wait..."},
	"bjobs-exit0-no-output":       {listed, "failed: bjobs exited 0 and printed nothing"},
	"bjobs-json-after-wait-lines": {listed, "ok: 481310 disp-b10 running"},
	"bjobs-json-empty":            {listed, "ok: "},
	"bjobs-json-error-record":     {inspected("481306 disp-b06", "481307 disp-b07"), "ok: 481306 disp-b06 running"},
	"bjobs-json-finished": {listed, "ok: 481314 disp-b14 ended 0, 481315 disp-b15 ended exit_code 3, 481316 disp-b16 ended killed_by_owner, " +
		"481317 disp-b17 ended run_limit 140, 481318 disp-b18 ended memory_limit 1"},
	"bjobs-json-live-states": {listed, "ok: 481301 disp-b01 running, 481302 disp-b02 suspended, 481303 disp-b03 pending turn, " +
		"481304 disp-b04 pending busy, 481305 disp-b05 pending held"},
	"bjobs-json-no-suitable-hosts":     {listed, "ok: 481311 disp-b11 pending no_host, 481312 disp-b12 pending no_host"},
	"bjobs-json-same-name-wrapped-ids": {listed, "ok: 999999 disp-b21 running, 2 disp-b21 pending turn, 999871 disp-b21 ended exit_code 1"},
	"bjobs-json-unescaped-quote":       {listed, `ok: 481322 disp-b22 running, 481323 echo "step 1" \\d running`},
	"bjobs-json-unkwn-zombi":           {listed, "ok: 481319 disp-b19 unreachable, 481320 disp-b20 unreachable"},
	"bjobs-json-without-o":             {listed, "failed: bjobs exited 255: bjobs: You cannot use the -json option.*"},
	"bjobs-outage-then-error":          {listed, "failed: bjobs exited 255: LSF is down. Please wait ...; Request from non-LSF host rejected"},
	"bjobs-p3-no-candidates":           {reasonsGiven, "hosts_down"},
	"bjobs-text-no-jobs-exit255":       {listed, "ok: "},
	"volclava-bjobs-json-by-id": {inspected("29 zzzzz-dz642-000000000000002", "28 zzzzz-dz642-000000000000001", "99999 x"),
		"ok: 29 zzzzz-dz642-000000000000002 running, 28 zzzzz-dz642-000000000000001 ended other"},
	"volclava-bjobs-json-empty":             {listed, "ok: "},
	"volclava-bjobs-outage-looks-empty":     {listed, "failed: .*Communication time out"},
	"volclava-bjobs-outage-looks-not-found": {inspected("39 x", "28 y"), "failed: .*Communication time out"},
	"volclava-bjobs-unknown-field": {func(c *check.C, s *scripted) string { return listed(c, s) + " " + s.calls[1] },
		"failed: .* bjobs -u svc -o jobid stat job_name exec_host queue -json"},

	"bkill-bulk-nothing-live":         {killed("481407", "481408"), `\[<nil> <nil>\] after bkill 481407 481408, bkill 481407, bkill 481408`},
	"bkill-id-zero":                   {killed("481410", "0"), `\[<nil> cannot kill job "0".*\] after bkill 481410`},
	"bkill-lim-not-ready":             {killed("481405", "481406"), `\[bkill: Job <481405>: Failed.* bkill: Job <481406>: Failed.*\] after bkill 481405 481406`},
	"bkill-partial":                   {killed("481401", "481402", "481403", "481404"), `\[<nil> <nil> <nil> <nil>\] after bkill [0-9 ]*`},
	"volclava-bkill-host-unreachable": {killed("2065"), `\[<nil>\] after bkill 2065`},

	"bparams-per-task": {reserved, `bsub -n 8 -R rusage\[mem=4096MB\]`},
	"lshosts-sizes":    {sized, "<nil>, 64 CPUs 257638 MiB, 64 CPUs 515583 MiB, 32 CPUs 128716 MiB, -1 CPUs -1 MiB"},

	"bsub-accepted":                      {submitted, "job 481201"},
	"bsub-accepted-after-banner":         {submitted, "job 481202"},
	"bsub-accepted-after-wait-lines":     {submitted, "job 481203"},
	"bsub-bad-resource-string":           {submitted, `site_fault: Error near "select" : duplicate section. Job not submitted.`},
	"bsub-esub-abort":                    {submitted, "job_suspect: Jobs on this cluster must name a project with -P; Request aborted by esub.*"},
	"bsub-exit0-but-refused":             {submitted, "unknown: bsub exited 0: Reservation is not valid for this job.*"},
	"bsub-exit0-no-output":               {submitted, "unknown: bsub exited 0 and printed nothing"},
	"bsub-no-such-queue":                 {submitted, "site_fault: oldq: No such queue.*"},
	"bsub-non-lsf-host":                  {submitted, "try_later everywhere: Request from non-LSF host rejected.*"},
	"bsub-over-queue-limit":              {submitted, "job_suspect: RUNLIMIT: Cannot exceed.*"},
	"bsub-pack-partial":                  {submitted, "job 481214"},
	"bsub-pending-threshold-blocks":      {submitted, "unknown everywhere: .*deadline exceeded.*Pending job threshold.*"},
	"bsub-pending-threshold-gave-up":     {submitted, "try_later everywhere: User <svcbatch>: Pending job threshold.*"},
	"bsub-reply-lost":                    {submitted, "unknown everywhere: .*Connection reset by peer.*"},
	"volclava-bsub-accepted-three-times": {submitted, "job 60"},
	"volclava-bsub-timeout-yet-queued":   {submitted, "unknown everywhere: .*Communication time out.*"},
}

func (*Suite) TestSamples(c *check.C) {
	samples, err := loadSamples()
	c.Assert(err, check.IsNil)
	c.Assert(samples, check.HasLen, len(sampleReadings))
	for _, s := range samples {
		reading, ok := sampleReadings[s.Name]
		c.Assert(ok, check.Equals, true, check.Commentf("no reading of %s", s.Name))
		c.Check(reading.read(c, always(s.reply())), check.Matches, reading.want, check.Commentf("%s: %s", s.Name, s.Meaning))
	}
}
