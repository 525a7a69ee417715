package fakelsf_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	. "github.com/lsf-dispatch/lsf-dispatch/fakelsf"
	"gopkg.in/check.v1"
)

// scenario brings a cluster to where it answers as a sample of LSF's output.
type scenario struct {
	opts  Options
	jobs  []Job
	fault Fault
	tries string // LSB_NTRIES.
	setup func(*rig)
	pack  string
}

func live(id int, name string, s Status) Job { return Job{ID: id, Name: name, Status: s} }

func exited(id int, name string, code int, reason string) Job {
	return Job{ID: id, Name: name, Status: Exited, ExitCode: code, ExitReason: reason}
}

func stall(r *rig) { r.must(r.SetDaemon(DaemonStalled)) }

func untilMarch(*rig) { time.Sleep(time.Until(time.Date(2026, 3, 3, 16, 46, 7, 0, time.Local))) }

var (
	volclava = Options{Dialect: Volclava}
	sized    = []Host{
		{Name: "node011", CPUs: 64, MemoryMiB: 257540},
		{Name: "node012", CPUs: 64, MemoryMiB: 515490, Resources: []string{"bigmem"}},
		{Name: "node013", CPUs: 32, MemoryMiB: 128620, Resources: []string{"mg"}},
		{Name: "node014", CPUs: 64, SizeUnknown: true},
	}
)

func numberedHosts(n, cpus int) (hosts []Host) {
	for i := range n {
		hosts = append(hosts, Host{Name: fmt.Sprint("node", i+1), CPUs: cpus})
	}
	return hosts
}

var scenarios = map[string]scenario{
	"bhist-not-found": {},
	"bhosts-json": {
		opts: Options{Hosts: sized},
		jobs: []Job{{Status: Running, Host: "node011", CPUs: 64}, {Status: Running, Host: "node013", CPUs: 4}},
		setup: func(r *rig) {
			r.as("root").ok("badmin hclose node012")
			r.must(r.SetHost("node014", HostDown))
		},
	},
	"bjobs-blocks":                {setup: func(r *rig) { stall(r); r.patience = 25 * time.Second }},
	"bjobs-exit0-no-output":       {fault: Fault{Kind: Silent}},
	"bjobs-json-after-wait-lines": {jobs: []Job{live(481310, "disp-b10", Running)}, fault: Fault{Kind: WaitLines}},
	"bjobs-json-empty":            {},
	"bjobs-json-error-record":     {jobs: []Job{live(481306, "disp-b06", Running)}},
	"bjobs-json-finished": {jobs: []Job{
		live(481314, "disp-b14", Done), exited(481315, "disp-b15", 3, ""), exited(481316, "disp-b16", 0, "TERM_OWNER"),
		exited(481317, "disp-b17", 140, "TERM_RUNLIMIT"), exited(481318, "disp-b18", 1, "TERM_MEMLIMIT"),
	}},
	"bjobs-json-live-states": {
		jobs: []Job{
			live(481301, "disp-b01", Running), live(481302, "disp-b02", SystemSuspended),
			{ID: 481303, Name: "disp-b03", PendReason: "New job is waiting for scheduling"},
			{ID: 481304, Name: "disp-b04", MemoryMiB: 1 << 20}, {ID: 481305, Name: "disp-b05", CPUs: 99},
		},
		setup: func(r *rig) { r.as("root").ok("bstop 481305") },
	},
	"bjobs-json-no-suitable-hosts": {
		opts: Options{Hosts: []Host{{Name: "node1", CPUs: 64, MemoryMiB: 1000}}, FirstJobID: 481311},
		jobs: []Job{{ID: 1, User: "bob", MemoryMiB: 500}},
		setup: func(r *rig) {
			r.ok("bsub -J disp-b11 -R select[mem>=608] -R select[ncpus>=2] -R rusage[mem=608] -R span[hosts=1]")
			r.ok("bsub -J disp-b12 -R select[mem>=954187] -R select[ncpus>=256] -R rusage[mem=954187] -R span[hosts=1]")
		},
	},
	"bjobs-json-same-name-wrapped-ids": {
		opts: Options{FirstJobID: 999999, ScheduleDelay: time.Second},
		jobs: []Job{exited(999871, "disp-b21", 1, ""), {ID: 1, User: "bob"}},
		setup: func(r *rig) {
			r.ok("bsub -J disp-b21")
			r.sleep(time.Second)
			r.ok("bsub -J disp-b21")
		},
	},
	"bjobs-json-unescaped-quote": {
		opts: Options{MaxJobID: 481323}, jobs: []Job{live(481322, "disp-b22", Running)}, fault: Fault{Kind: BrokenJSON},
	},
	"bjobs-json-unkwn-zombi": {
		opts: Options{Hosts: oneHost(2)}, jobs: []Job{{ID: 481319, Name: "disp-b19"}, {ID: 481320, Name: "disp-b20"}},
		setup: func(r *rig) {
			r.must(r.SetHost("node1", HostUnreachable))
			r.ok("bkill 481320")
		},
	},
	"bjobs-json-without-o": {},
	"bjobs-long-shows-script": {
		opts: Options{FirstJobID: 481324, ScheduleDelay: time.Second},
		setup: func(r *rig) {
			untilMarch(r)
			r.stdin = "#!/bin/sh\nexport API_TOKEN=example-not-a-secret\nexec runner disp-b24\n"
			r.ok("bsub -J disp-b24 -R rusage[mem=2048]")
		},
	},
	"bjobs-outage-then-error": {
		fault: Fault{Kind: Refuse, Text: strings.Repeat("LSF is down. Please wait ...\n", 4) + "Request from non-LSF host rejected"},
	},
	"bjobs-p3-no-candidates": {
		opts: Options{FirstJobID: 481313, Hosts: numberedHosts(12, 4)},
		setup: func(r *rig) {
			untilMarch(r)
			r.as("root").ok("badmin hclose node1 node2 node3")
			r.must(r.SetHost("node4", HostDown))
			r.ok("bsub -J disp-b13 -R ncpus>4")
		},
	},
	"bjobs-text-no-jobs-exit255":  {setup: func(r *rig) { r.env = []string{"LSB_BJOBS_CONSISTENT_EXIT_CODE=Y"} }},
	"bjobs-text-partly-not-found": {opts: Options{Hosts: sized}, jobs: []Job{{ID: 481308}}, setup: func(r *rig) { r.must(r.End(481308, 0, "")) }},

	"bkill-bulk-nothing-live": {jobs: []Job{live(481407, "", Done)}},
	"bkill-id-zero":           {jobs: []Job{{ID: 481388}, {ID: 481395}, {ID: 481400, User: "bob"}, {ID: 481410}, {ID: 481411}}},
	"bkill-lim-not-ready":     {fault: Fault{Kind: Refuse, Text: "Failed in an LSF library call: Slave LIM configuration is not ready yet"}},
	"bkill-partial":           {jobs: []Job{{ID: 481401}, live(481402, "", Done), {ID: 481404}}},
	"bparams-per-task":        {opts: Options{PerSlotMemory: true, VisibilityLag: time.Second}},

	"bsub-accepted":              {opts: Options{FirstJobID: 481201}},
	"bsub-accepted-after-banner": {opts: Options{FirstJobID: 481202}, fault: Fault{Kind: Banner}},
	"bsub-accepted-after-wait-lines": {opts: Options{FirstJobID: 481203}, setup: func(r *rig) {
		r.must(r.SetDaemon(DaemonDown))
		time.AfterFunc(25*time.Second, func() { r.c.Check(r.SetDaemon(DaemonUp), check.IsNil) })
	}},
	"bsub-bad-resource-string": {},
	"bsub-esub-abort":          {fault: Fault{Kind: Esub}},
	"bsub-exit0-but-refused":   {fault: Fault{Kind: RefuseExitZero}},
	"bsub-exit0-no-output":     {fault: Fault{Kind: Silent}},
	"bsub-no-such-queue":       {},
	"bsub-non-lsf-host":        {fault: Fault{Kind: Refuse, Text: "Request from non-LSF host rejected"}},
	"bsub-over-queue-limit":    {opts: Options{Queues: []Queue{{Name: "short", MaxRunTime: time.Hour}}}},
	"bsub-pack-partial":        {opts: Options{FirstJobID: 481214}, pack: "-q normal a\n-q oldq b\n-q normal c\n"},
	"bsub-pending-threshold-blocks": {
		opts: Options{MaxPendingPerUser: 1}, jobs: []Job{{Status: Held}}, setup: func(r *rig) { r.patience = 90 * time.Second },
	},
	"bsub-pending-threshold-gave-up": {fault: Fault{Kind: PendingLimit}, tries: "1"},
	"bsub-reply-lost":                {fault: Fault{Kind: LoseReply}},
	"lshosts-sizes":                  {opts: Options{Hosts: sized}},
	"lsid-version":                   {setup: stall},

	"volclava-bjobs-json-by-id": {
		opts: volclava, jobs: []Job{live(28, "zzzzz-dz642-000000000000001", Exited), live(29, "zzzzz-dz642-000000000000002", Running)},
	},
	"volclava-bjobs-json-empty":             {opts: volclava},
	"volclava-bjobs-outage-looks-empty":     {opts: volclava, jobs: []Job{{User: "crunch"}}, tries: "1", setup: stall},
	"volclava-bjobs-outage-looks-not-found": {opts: volclava, jobs: []Job{{ID: 39}, live(28, "", Done)}, fault: Fault{Kind: OutageLooksEmpty}},
	"volclava-bjobs-unknown-field":          {opts: volclava, jobs: []Job{{User: "crunch"}}},
	"volclava-bkill-host-unreachable": {
		opts: volclava, jobs: []Job{{ID: 2065}}, setup: func(r *rig) { r.must(r.SetHost("node1", HostUnreachable)) },
	},
	"volclava-bsub-accepted-three-times": {opts: Options{Dialect: Volclava, FirstJobID: 58}, fault: Fault{Kind: Stall}},
	"volclava-bsub-timeout-yet-queued":   {opts: volclava, tries: "1", setup: stall},
}

func (*Suite) TestEverySampleIsProducedToTheByte(c *check.C) {
	files, err := filepath.Glob("../lsf/testdata/samples/*.json")
	c.Assert(err, check.IsNil)
	c.Assert(files, check.HasLen, len(scenarios))
	for _, file := range files {
		var sample struct {
			Name           string
			Command        []string
			Stdout, Stderr string
			Exit           *int
		}
		data, err := os.ReadFile(file)
		c.Assert(err, check.IsNil)
		c.Assert(json.Unmarshal(data, &sample), check.IsNil)
		s, ok := scenarios[sample.Name]
		c.Assert(ok, check.Equals, true, check.Commentf("no scenario for %s", file))

		// LSF has two wait lines for a daemon that is down; fakelsf uses one.
		want := Result{sample.Stdout, strings.ReplaceAll(sample.Stderr, "Cannot connect to LSF", "LSF is down"), -1}
		if sample.Exit != nil {
			want.Exit = *sample.Exit
		}
		if s.pack != "" {
			sample.Command[2] = filepath.Join(c.MkDir(), "pack")
			c.Assert(os.WriteFile(sample.Command[2], []byte(s.pack), 0o600), check.IsNil)
		}
		withCluster(c, s.opts, func(r *rig) {
			r.user, r.env = "svcbatch", []string{"LSB_NTRIES=" + s.tries}
			r.add(s.jobs...)
			if s.setup != nil {
				s.setup(r)
			}
			r.Inject(sample.Command[0], 1, s.fault)
			c.Check(r.run("", sample.Command...), check.Equals, want, check.Commentf("%s", sample.Name))
		})
	}
}
