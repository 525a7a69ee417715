package standalone_test

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
	"github.com/lsf-dispatch/lsf-dispatch/internal/standalone/task"
	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit"
)

// starter is a bsub whose jobs run as under a site's job starter. It takes the
// script in the way that the #! line says, with the site's variables set.
const starter = `#!/bin/sh
script=$(mktemp "$HOME/spool/job.XXXXXX"); cat >"$script"; chmod +x "$script"
{
	grep '^ *# *BSUB' "$script"
	echo 'export OMP_NUM_THREADS=$LSB_DJOB_NUMPROC SITE_SCRATCH=/scratch/job.$LSB_JOBID PATH=/site:$PATH'
	echo "exec $script"
} | "$LSF_ENVDIR/bin/bsub" "$@"
`

// submitAll is run once for each way of submitting, each in a directory of its own.
const submitAll = `set -e
cp -r scripts %[1]s; cd %[1]s; mkdir logs work
printf 'a\nb\nc\nd\n' >samples.txt; echo one >input.1; echo two >input.2; echo old >work/old.log; echo old >table.tsv
umask 007
export TOP=$PWD PATH=/mine:$PATH GREETING='hello, "world"' API_TOKEN=hush OMP_NUM_THREADS=64 LSB_DEFAULTPROJECT=fallback
unset ONLY_SERVICE
for SCRIPT in *.sh; do export SCRIPT; %[2]s <$SCRIPT; done`

var (
	jobReport = regexp.MustCompile(`(?s)\n-{60}\nSender: LSF System.*?above this job summary.\n\n`)
	jobNumber = regexp.MustCompile(`\b7\d{5}\b|_7\d{5}\b`)
	// Which hosts a job gets where it may have any depends on what else runs.
	anyHosts = regexp.MustCompile(`(slots (?:2|20)), by host .*`)
)

// outcome describes each file under a directory, but for LSF's reports and job ids.
func (s *Suite) outcome(c *check.C, dir string) map[string]string {
	files := map[string]string{}
	c.Assert(fs.WalkDir(os.DirFS(filepath.Join(s.home, dir)), ".", func(path string, entry fs.DirEntry, err error) error {
		c.Assert(err, check.IsNil)
		info, err := entry.Info()
		c.Assert(err, check.IsNil)
		text := jobReport.ReplaceAllString(s.read(filepath.Join(dir, path)), "")
		files[jobNumber.ReplaceAllString(path, "ID")] = info.Mode().String() + " " + anyHosts.ReplaceAllString(text, "$1")
		return nil
	}), check.IsNil)
	return files
}

// requested describes what LSF was asked for by the jobs that were submitted from a directory.
func (s *Suite) requested(c *check.C, dir string) (all []string) {
	for _, j := range s.cluster.Jobs() {
		if !slices.Contains(j.Env, "TOP="+filepath.Join(s.home, dir)) {
			continue
		}
		id := fmt.Sprint(j.ID)
		if j.Index > 0 {
			id = fmt.Sprintf("%d[%d]", j.ID, j.Index)
		}
		listed := s.cluster.Run(context.Background(), fakelsf.Command{User: j.User,
			Args: []string{"bjobs", "-noheader", "-o", "proj_name user_group application gpu_num combined_resreq", id}})
		// A job of one slot lies on one host, whether or not it says so.
		if j.CPUs == 1 {
			listed.Stdout = strings.ReplaceAll(listed.Stdout, "span[hosts=1] ", "")
		}
		fixedSize := regexp.MustCompile(`\(ncpus>=[24]\) && `)
		all = append(all, fmt.Sprint(j.Status, j.ExitCode, j.Queue, j.CPUs, j.MemoryMiB, j.MemoryLimitMiB, j.RunLimit, " ", fixedSize.ReplaceAllString(listed.Stdout, "")))
	}
	slices.Sort(all)
	return all
}

func (s *Suite) TestJobScriptsDoTheSameByBsubAndBySubmit(c *check.C) {
	c.Assert(os.CopyFS(filepath.Join(s.home, "scripts"), os.DirFS("testdata/jobscripts")), check.IsNil)
	s.write(c, "spool/keep", "")
	s.startSite(c, fakelsf.Options{FirstJobID: 700000, Unit: "MB", Queues: []fakelsf.Queue{{Name: "normal"}, {Name: "long"}}})
	s.killService(c)
	// A job that outlives its task by the settle time is killed, and would not be DONE.
	s.write(c, "settings.yml", "PollInterval: 250ms\nSettleTime: 1m\nCommandTimeout: 1m\n")
	s.write(c, "site/bsub", starter)
	s.path = filepath.Join(s.home, "site") + ":" + s.path
	s.service = s.start(c, "ONLY_SERVICE=1 exec lsf-dispatch serve --standalone -config settings.yml")
	testkit.Eventually(c, "the service answers", func() bool { return s.sh(c, "lsf-dispatch list").status == 0 })

	allEnded := func() bool {
		return !slices.ContainsFunc(s.cluster.Jobs(), func(j fakelsf.Job) bool { return !j.Status.Finished() })
	}
	for dir, command := range map[string]string{"by-bsub": "bsub", "by-submit": "lsf-dispatch submit --script -"} {
		r := s.sh(c, fmt.Sprintf(submitAll, dir, command))
		c.Assert(r.status, check.Equals, 0, check.Commentf("%s", r.stderr))
	}
	testkit.Has(c, s.exits(c, 1, "wait --all").stderr, "18 tasks: 17 succeeded, 1 failed")
	testkit.Eventually(c, "all jobs end", allEnded)

	want, got := s.outcome(c, "by-bsub"), s.outcome(c, "by-submit")
	c.Check(got, check.DeepEquals, want)
	c.Check(s.requested(c, "by-submit"), check.DeepEquals, s.requested(c, "by-bsub"))
	// So that two worlds cannot agree by both being empty.
	c.Check(s.requested(c, "by-bsub"), check.HasLen, 18)
	c.Check(got["merged.txt"], check.Equals, "-rw-rw---- part1\npart2\npart3\npart4\n")
	c.Check(got["facts.04-mpi.sh.0"], check.Equals, "-rw-rw---- slots 8, by host 4 4 \nqueue normal, project fallback\nindex 0, end , step \n"+
		"umask 0007, in ., from .\nsubmitter's: hello, \"world\", hush, unset\nsite's: 8, /scratch/job, /site\nshell bash\n")
}

func (s *Suite) TestAScriptIsStoredHoweverItWasSavedAndFlagsOverrideIt(c *check.C) {
	s.startSite(c, fakelsf.Options{Unit: "GB"})
	s.write(c, "job.sh", "\ufeff#!/bin/sh\r\n#BSUB -J x[1-2] -n 4 -M 2 -W 1:30\r\n#BSUB -q nowhere -R rusage[mem=2:matlab=1]\r\necho \"$1 $LSB_JOBNAME $LSB_DJOB_NUMPROC\"\r\n")
	s.ok(c, "pause")
	s.ok(c, "submit --script job.sh -q normal -- plain")
	s.ok(c, "submit --script job.sh -q normal -n 2 -M 1G -J y --array 7 -- flags")
	s.write(c, "job.sh", "exit 1")
	s.ok(c, "resume")
	s.ok(c, "wait --all")
	var got []string
	for _, t := range s.tasks(c, "--all") {
		var id int
		_, _ = fmt.Sscan(t.Last().JobID, &id)
		job, _ := s.cluster.Job(id)
		got = append(got, fmt.Sprint(s.ok(c, "logs "+t.ID), " ", t.Memory>>20, job.MemoryLimitMiB, job.MemoryMiB, job.RunLimit))
	}
	slices.Sort(got)
	c.Check(got, check.DeepEquals, []string{"flags y[7] 2 1024 1024 1024 1h30m0s", "plain x[1] 4 2048 2048 2048 1h30m0s", "plain x[2] 4 2048 2048 2048 1h30m0s"})
}

func (s *Suite) TestAScriptWaitsForTheLatestRunOfAName(c *check.C) {
	s.startSite(c, fakelsf.Options{})
	s.exits(c, 1, "submit -J step --wait -- false")
	s.ok(c, "pause")
	step := strings.Fields(s.ok(c, "submit -J step --array 3,5 -- true"))
	for condition, want := range map[string][][]string{
		"step": {step, step}, `'done("st*p")'`: {step, step}, "done(step[5])": {step[1:], step[1:]}, "done(step[*])": {step[:1], step[1:]},
		"done(" + step[0] + ")": {step[:1], step[:1]},
	} {
		s.write(c, "job.sh", "#BSUB -J next[1-2] -w "+condition+"\ntrue")
		var got [][]string
		for _, id := range strings.Fields(s.ok(c, "submit --script job.sh")) {
			t := s.tasks(c, id)[0]
			c.Check(t.State, check.Equals, task.Waiting)
			got = append(got, t.After)
		}
		c.Check(got, check.DeepEquals, want, check.Commentf("%s", condition))
	}
	s.write(c, "job.sh", "\n#BSUB -w done(other)\ntrue")
	testkit.Has(c, s.exits(c, 1, "submit --script job.sh").stderr, `line 2: -w: no task is named "other"`)
}

func (s *Suite) TestALoneDashAfterAScriptIsRefused(c *check.C) {
	s.startSite(c, fakelsf.Options{})
	s.write(c, "job.sh", "#!/bin/sh\ntrue\n")
	testkit.Has(c, s.sh(c, "lsf-dispatch submit --script job.sh -").stderr, "put -- before the script's arguments")
}
