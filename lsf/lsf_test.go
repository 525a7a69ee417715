package lsf_test

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit"
	"github.com/lsf-dispatch/lsf-dispatch/lsf"
	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

var rootT *testing.T

func Test(t *testing.T) { rootT = t; check.TestingT(t) }

type Suite struct{}

var _ = check.Suite(&Suite{})

func inBubble(body func(context.Context)) { testkit.InBubble(rootT, body) }

const (
	mib = 1 << 20
	gib = 1 << 30
)

var (
	ctx   = context.Background()
	named = lsf.Settings{Template: []string{"-J", "%U"}}
)

// reply is what a scripted command does.
type reply struct {
	stdout, stderr string
	exit           int
	err            error
}

func refused(stderr string) reply { return reply{stderr: stderr + "\n", exit: 255} }

// scripted is an LSF whose answers a test writes.
type scripted struct {
	answer func(argv []string) reply
	calls  []string
	env    []string
}

func always(r reply) *scripted { return &scripted{answer: func([]string) reply { return r }} }

func (s *scripted) run(_ context.Context, argv, env []string, _ io.Reader, stdout, stderr io.Writer) (int, error) {
	s.calls, s.env = append(s.calls, strings.Join(argv, " ")), env
	r := s.answer(argv)
	_, _ = io.WriteString(stdout, r.stdout)
	_, _ = io.WriteString(stderr, r.stderr)
	return r.exit, r.err
}

func (s *scripted) backend(settings lsf.Settings) *lsf.Backend {
	return mustNew(lsf.Options{Settings: settings, User: "svc", Env: []string{}, Runner: s.run})
}

func mustNew(opts lsf.Options) *lsf.Backend {
	b, err := lsf.New(opts)
	if err != nil {
		panic(err)
	}
	return b
}

func submission(spec dispatch.Spec) dispatch.Submission {
	if spec.Command == nil {
		spec.Command = []string{"true"}
	}
	return dispatch.Submission{Container: "c1", Attempt: 1, Spec: spec}
}

func refusal(c *check.C, err error) dispatch.SubmitError {
	e, ok := errors.AsType[*dispatch.SubmitError](err)
	c.Assert(ok, check.Equals, true, check.Commentf("error: %v", err))
	return *e
}

func withIDs(ids ...string) []queue.Job {
	var jobs []queue.Job
	for _, id := range ids {
		jobs = append(jobs, queue.Job{ID: id, Container: "c" + id})
	}
	return jobs
}

// records returns a listing of records, each given without its braces.
func records(each ...string) reply {
	return reply{stdout: `{"COMMAND":"bjobs","RECORDS":[{` + strings.Join(each, "},{") + "}]}\n"}
}
