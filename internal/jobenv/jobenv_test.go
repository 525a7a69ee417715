package jobenv

import (
	"slices"
	"strings"
	"testing"

	"gopkg.in/check.v1"
)

func Test(t *testing.T) { check.TestingT(t) }

type Suite struct{}

var _ = check.Suite(&Suite{})

var (
	service   = strings.Fields("PATH=/service LSF_ENVDIR=/ours LSB_DEFAULTQUEUE=normal ONLY_SERVICE=1 MY_TOKEN=services TMPDIR=/tmp")
	submitter = strings.Fields("PATH=/mine LSF_ENVDIR=/theirs LSB_DEFAULTQUEUE=long ACCOUNT=lab MY_TOKEN=mine AWS_SECRET_ACCESS_KEY=k " +
		"LSF_SITE_KEY=a KEYBOARD=uk BSUB_CHK_RESREQ=1 OMP_NUM_THREADS=64")
)

func checkValues(c *check.C, env []string, pairs string) {
	for pair := range strings.FieldsSeq(pairs) {
		name, want, _ := strings.Cut(pair, "=")
		c.Check(Get(env, name), check.Equals, want, check.Commentf("%s", name))
	}
}

func (*Suite) TestBsubGetsTheSubmittersVariablesButNoSecretAndNoOtherCluster(c *check.C) {
	checkValues(c, ForBsub(service, submitter), "PATH=/mine LSB_DEFAULTQUEUE=long ACCOUNT=lab LSF_SITE_KEY=a KEYBOARD=uk ONLY_SERVICE=1 "+
		"LSF_ENVDIR=/ours MY_TOKEN=services AWS_SECRET_ACCESS_KEY= BSUB_CHK_RESREQ=")
}

func (*Suite) TestPasswordsReachOnlyTheTask(c *check.C) {
	const (
		secret = "MYSQL_PWD=a GH_AUTH=b DATABASE_URL=postgres://u:pw@h CACHE=redis://:pw@h"
		open   = "PWD=/a OLDPWD=/b SSH_AUTH_SOCK=/s LSF_AUTH=eauth REPO=ssh://git@h:22/a IMAGE=docker://h:5000/a@sha256:0"
	)
	own := strings.Fields(secret + " " + open)
	job := ForBsub(service, own)
	checkValues(c, job, "MYSQL_PWD= GH_AUTH= DATABASE_URL= CACHE= "+open)
	checkValues(c, ForTask(own, job), secret)
}

func (*Suite) TestTaskGetsTheSubmittersAndTheNodesButNotTheServices(c *check.C) {
	job := slices.DeleteFunc(ForBsub(service, submitter), func(pair string) bool { return nameOf(pair) == "TMPDIR" })
	job = append(job, "PATH=/site:/mine", "OMP_NUM_THREADS=4", "TMPDIR=/scratch/7", "SITE=1", "LSB_JOBID=7")
	checkValues(c, ForTask(submitter, job), "PATH=/site:/mine OMP_NUM_THREADS=4 TMPDIR=/scratch/7 SITE=1 LSB_JOBID=7 ACCOUNT=lab "+
		"MY_TOKEN=mine AWS_SECRET_ACCESS_KEY=k LSF_ENVDIR=/ours ONLY_SERVICE= "+markVariable+"=")
}

func (*Suite) TestTaskLosesNothingWhereBsubRanWithoutTheSubmittersVariables(c *check.C) {
	job := append(ForBsub(service, nil), "SITE=1")
	checkValues(c, ForTask(submitter, job), "PATH=/mine SITE=1 MY_TOKEN=mine ONLY_SERVICE= TMPDIR=")
}

func (*Suite) TestTaskLosesNothingWhereTheSitePassesNothingOn(c *check.C) {
	job := []string{"PATH=/bin", "SITE=1", "TMPDIR=/scratch/7", "HOSTNAME=node1"}
	checkValues(c, ForTask(append(submitter, "HOSTNAME=login", "TMPDIR=/t"), job), "PATH=/mine SITE=1 TMPDIR=/scratch/7 HOSTNAME=node1 ACCOUNT=lab")
}

func (*Suite) TestTaskWithNoEnvironmentGetsTheJobs(c *check.C) {
	checkValues(c, ForTask(nil, ForBsub(service, nil)), "PATH=/service ONLY_SERVICE=1 "+markVariable+"=")
}
