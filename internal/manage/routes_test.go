package manage_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/sirupsen/logrus"
	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/internal/manage"
	"github.com/lsf-dispatch/lsf-dispatch/internal/manage/managetest"
)

func (s *Suite) TestPingAnswersAsArvadosDoes(c *check.C) {
	checkReply(c, s.send("GET", "/_health/ping", ""), 401, "authorization required\n")
	checkReply(c, s.send("GET", "/_health/ping", "Bearer no"), 403, "authorization error\n")
	checkReply(c, s.get("/_health/ping"), 200, `{"health":"OK"}`+"\n")

	s.service.With(func(w *managetest.World) {
		w.Status.Problems = []dispatch.Explanation{{Sentence: "LSF is down.", Quote: "no reply"}, {Sentence: "So is Arvados."}}
	})
	checkReply(c, s.get("/_health/ping"), 200, `{"health":"ERROR","error":"LSF is down. (\"no reply\") So is Arvados."}`+"\n")
	c.Check(decode[manage.Status](c, s.get("/manage/v1/status")).Healthy, check.Equals, false)
}

func (s *Suite) TestMetricsAnswerAsArvadosDoes(c *check.C) {
	for _, path := range []string{"/metrics", "/metrics.json"} {
		checkReply(c, s.send("GET", path, ""), 401, "Unauthorized\n")
		checkReply(c, s.send("GET", path, "Bearer no"), 403, "Forbidden\n")
	}
	checkReply(c, s.get("/metrics"), 200, "# HELP example_answer An example.\n# TYPE example_answer gauge\nexample_answer 42\n")
	checkReply(c, s.get("/metrics.json"), 200,
		`[{"name":"example_answer","help":"An example.","type":"GAUGE","metric":[{"gauge":{"value":42}}]}]`+"\n")
}

func (s *Suite) TestSchedulingStatusForWorkbench(c *check.C) {
	const path = "/arvados/v1/dispatch/container?container_uuid="
	checkReply(c, s.get(path+managetest.ID(1)), 200, `{"container":{"uuid":"task-000001","state":"Locked"},`+
		`"scheduling_status":"Its job waits for a free slot. (\"Job slot limit reached: 12 hosts\")"}`+"\n")
	checkError(c, s.get(path+"other"), manage.CauseNotFound, "no such container")
	checkError(c, s.get(path), manage.CauseBadRequest, "container_uuid is required")

	s.service.With(func(w *managetest.World) { w.Containers[2].State = dispatch.NotFound })
	checkError(c, s.get(path+managetest.ID(2)), manage.CauseNotFound, ".*no such container")
	s.service.With(func(w *managetest.World) { w.Status.Standby = true })
	checkError(c, s.get(path+managetest.ID(1)), manage.CauseNotFound, ".*standby.*")
}

func (s *Suite) TestEmptyListsAreNotNull(c *check.C) {
	s.start(managetest.World{Containers: []dispatch.Detail{{Summary: dispatch.Summary{ID: "a", State: dispatch.Complete}}}})
	for _, path := range []string{"status", "history", "containers?search=none", "containers/a", "avoided-hosts"} {
		c.Check(s.get("/manage/v1/"+path).Body.String(), check.Matches, `.*\[\].*\n`)
		c.Check(s.get("/manage/v1/"+path).Body.String(), check.Not(check.Matches), `.*null.*\n`)
	}
}

type withholding struct {
	view
	err error
}

func (w withholding) Withheld(context.Context) (map[dispatch.Reason]int, error) {
	return map[dispatch.Reason]int{dispatch.ReasonDependency: 7, dispatch.ReasonInLine: 2}, w.err
}

func (s *Suite) TestStatusCountsWithheldContainersIfItCan(c *check.C) {
	counts := s.service.Status().Counts
	s.reconfigure(func(o *manage.Options) { o.Containers = withholding{s.service, errors.New("disk failed")} })
	c.Check(decode[manage.Status](c, s.get("/manage/v1/status")).Counts, check.DeepEquals, counts)
	s.reconfigure(func(o *manage.Options) { o.Containers = withholding{s.service, nil} })
	counts[len(counts)-1].Count += 2 // Those that are in line.
	c.Check(decode[manage.Status](c, s.get("/manage/v1/status")).Counts, check.DeepEquals,
		append(counts, dispatch.Count{State: dispatch.Queued, Reason: dispatch.ReasonDependency, Count: 7}))
}

func (s *Suite) TestAnIDThatTheViewRefusesIsTheCallersFault(c *check.C) {
	s.service.With(func(w *managetest.World) { w.Fault = fmt.Errorf("several ids begin so: %w", fs.ErrInvalid) })
	checkError(c, s.post("/manage/v1/containers/task-000001/cancel"), manage.CauseBadRequest, "several ids begin so.*")
}

func (s *Suite) TestBadQueriesNameTheirFault(c *check.C) {
	for query, want := range map[string]string{
		"containers?stat=queued":               `unknown parameter "stat"; this route takes state, reason, .*`,
		"containers?state=pending":             `unknown state "pending"; use one of \[queued locked .*`,
		"containers?reason=bored":              `unknown reason "bored"; use one of \[in_line .*`,
		"containers?state=queued&state=locked": "state is given more than once",
		"containers?limit=0":                   `limit must be a number from 1 to 1000, not "0"`,
		"containers?limit=1001":                `limit must be .*`,
		"containers?limit=ten":                 `limit must be .*`,
		"containers?search=%zz":                `cannot read the query: .*`,
		"containers/a/output?stream=../x":      `unknown stream "../x"; use one of \[stdout stderr\]`,
		"containers/a/output?tail=-1":          `tail must be .*`,
		"history?seconds=1h":                   `seconds must be .*`,
	} {
		checkError(c, s.get("/manage/v1/"+query), manage.CauseBadRequest, want)
	}
	c.Check(decode[manage.Page](c, s.get("/manage/v1/containers?state=Queued")).Containers, check.HasLen, 5)
}

func (s *Suite) TestOutput(c *check.C) {
	path := "/manage/v1/containers/" + managetest.ID(0) + "/output"
	checkReply(c, s.get(path), 200, "reading\naligning\n")
	checkReply(c, s.get(path+"?stream=stderr"), 200, "a warning\n")
	checkReply(c, s.get(path+"?tail=9"), 200, "aligning\n")
	c.Check(s.get(path).Header().Get("Content-Type"), check.Equals, "text/plain; charset=utf-8")
	c.Check(s.get(path).Header().Get("X-Content-Type-Options"), check.Equals, "nosniff")
	checkError(c, s.get("/manage/v1/containers/"+managetest.ID(1)+"/output"), manage.CauseNoOutput, ".* has no stdout yet")
	checkError(c, s.get("/manage/v1/containers/other/output"), manage.CauseNotFound, ".*no such container")

	s.reconfigure(func(o *manage.Options) { o.Containers = struct{ view }{o.Containers} })
	checkError(c, s.get(path), manage.CauseNoOutput, "only the built-in queue .*")
	c.Check(decode[manage.Status](c, s.get("/manage/v1/status")).HasOutput, check.Equals, false)
}

func (s *Suite) TestLastBytes(c *check.C) {
	long := strings.Repeat("0123456789", 300_000)
	for _, text := range []string{"", "short", long[:1<<20], long} {
		for _, r := range []io.Reader{strings.NewReader(text), iotest.HalfReader(strings.NewReader(text))} {
			tail, err := manage.LastBytes(r, 12)
			c.Assert(err, check.IsNil)
			got, err := io.ReadAll(tail)
			c.Check(err, check.IsNil)
			c.Check(string(got), check.Equals, text[max(0, len(text)-12):])
		}
	}
	for _, fault := range []error{iotest.ErrTimeout, io.ErrUnexpectedEOF} {
		_, err := manage.LastBytes(io.MultiReader(strings.NewReader("a part"), iotest.ErrReader(fault)), 12)
		c.Check(err, check.Equals, fault)
	}
}

func (s *Suite) TestActionsAreLogged(c *check.C) {
	checkReply(c, s.post("/manage/v1/containers/task-000001/cancel"), http.StatusNoContent, "")
	c.Check(s.log.LastEntry().Level, check.Equals, logrus.InfoLevel)
	c.Check(s.log.LastEntry().Data, check.DeepEquals, logrus.Fields{"action": "cancel", "by": "management", "container": "task-000001", "from": "192.0.2.1:1234"})

	s.service.With(func(w *managetest.World) { w.Fault = errors.New("disk full") })
	checkError(c, s.post("/manage/v1/pause"), manage.CauseFailed, "cannot pause: disk full")
	c.Check(s.log.LastEntry().Level, check.Equals, logrus.WarnLevel)
	c.Check(s.log.LastEntry().Data["action"], check.Equals, "pause")

	s.get("/manage/v1/status")
	c.Check(s.log.AllEntries(), check.HasLen, 2)
}

func (s *Suite) TestHistoryIsBoundedAndSkipsStandby(c *check.C) {
	type sample struct {
		Time                     time.Time
		Queued, Pending, Running int
	}
	history := func(query string) []sample {
		return decode[struct{ Samples []sample }](c, s.get("/manage/v1/history"+query)).Samples
	}
	inBubble(func() {
		ctx, stop := context.WithCancel(context.Background())
		defer stop()
		go s.server.Run(ctx)
		time.Sleep(30*time.Hour + time.Second)
		c.Check(s.server.SamplesKept(), check.Equals, manage.HistoryLength)

		day := history("")
		c.Assert(day, check.HasLen, 360)
		c.Check(time.Since(day[0].Time).Round(time.Hour), check.Equals, 24*time.Hour)
		c.Check(time.Since(day[359].Time), check.Equals, time.Second)
		c.Check(day[359], check.Equals, sample{Time: day[359].Time, Queued: 5, Pending: 10, Running: 5})
		c.Check(history("?seconds=60"), check.HasLen, 6)

		s.service.With(func(w *managetest.World) { w.Status.Standby = true })
		time.Sleep(time.Minute)
		c.Check(history("?seconds=60"), check.HasLen, 0)
	})
}

func FuzzFilter(f *testing.F) {
	f.Add("state=Queued&reason=in_line&queue=a+b&host=h&search=%26%3D&after=x&limit=7")
	f.Add("limit=-1&;%")
	f.Fuzz(func(t *testing.T, query string) {
		filter, err := manage.ParseFilter(query)
		if err != nil {
			return
		}
		again, err := manage.ParseFilter(manage.EncodeFilter(filter))
		if err != nil || again != filter || filter.Limit < 1 || filter.Limit > manage.MaxPageSize {
			t.Fatalf("%+v came back as %+v, %v", filter, again, err)
		}
	})
}
