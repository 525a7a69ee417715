package fakelsf_test

import (
	"context"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/lsf-dispatch/lsf-dispatch/fakelsf"
	"gopkg.in/check.v1"
)

type Suite struct{}

var (
	_     = check.Suite(&Suite{})
	rootT *testing.T
)

func TestMain(m *testing.M) {
	Impersonate()
	os.Exit(m.Run())
}

func Test(t *testing.T) {
	rootT = t
	check.TestingT(t)
}

// rig is a cluster on a fake clock, and a user at its prompt.
type rig struct {
	*Cluster
	c        *check.C
	user     string
	env      []string
	stdin    string
	patience time.Duration
}

func withCluster(c *check.C, opts Options, body func(*rig)) {
	synctest.Test(rootT, func(*testing.T) {
		r := &rig{Cluster: New(opts), c: c, user: "ada", stdin: "work\n", patience: time.Hour}
		defer r.Close()
		var wg sync.WaitGroup
		wg.Go(func() { body(r) }) // A failed Assert ends only this goroutine.
		wg.Wait()
	})
}

func (r *rig) as(user string) *rig {
	other := *r
	other.user = user
	return &other
}

// run runs the words of line, followed by more, and lets the cluster settle.
func (r *rig) run(line string, more ...string) Result {
	ctx, cancel := context.WithTimeout(context.Background(), r.patience)
	defer cancel()
	defer synctest.Wait()
	return r.Run(ctx, Command{User: r.user, Args: append(strings.Fields(line), more...), Env: r.env, Stdin: r.stdin})
}

// ok runs a command that must succeed, and returns its output.
func (r *rig) ok(line string, more ...string) string {
	result := r.run(line, more...)
	r.c.Assert(result.Exit, check.Equals, 0, check.Commentf("%s %q: %s", line, more, result.Stderr))
	return result.Stdout
}

func (r *rig) must(err error) { r.c.Assert(err, check.IsNil) }

func (r *rig) add(jobs ...Job) {
	for _, j := range jobs {
		if j.User == "" {
			j.User = r.user
		}
		_, err := r.Add(j)
		r.must(err)
	}
}

func (r *rig) job(id int) Job {
	j, ok := r.Job(id)
	r.c.Assert(ok, check.Equals, true, check.Commentf("job %d", id))
	return j
}

func (r *rig) sleep(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// expect checks the true status of every job, oldest first.
func (r *rig) expect(statuses string) {
	synctest.Wait()
	var got []string
	for _, j := range r.Jobs() {
		got = append(got, string(j.Status))
	}
	r.c.Assert(strings.Join(got, " "), check.Equals, statuses)
}

// signals returns when a job was signalled, in seconds, and with what number.
func (r *rig) signals(id int) string {
	var got []string
	for _, e := range r.History() {
		if e.Kind == JobSignalled && e.Job.ID == id {
			got = append(got, strconv.Itoa(int(e.Time.Sub(e.Job.Submitted).Seconds()))+"s:"+strconv.Itoa(int(e.Signal)))
		}
	}
	return strings.Join(got, " ")
}

func oneHost(cpus int) []Host { return []Host{{Name: "node1", CPUs: cpus}} }

// untilKilled is a body that only SIGKILL ends.
func untilKilled(ctx context.Context, _ *Process) int {
	<-ctx.Done()
	return 137
}
