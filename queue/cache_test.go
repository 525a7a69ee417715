package queue_test

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/queue"
)

func Test(t *testing.T) { check.TestingT(t) }

// scheduler lists some jobs, and knows others only by id.
type scheduler struct {
	listed, byID        []queue.Job
	listErr, inspectErr error
	asked               []string
	mostAtOnce          int // The most jobs asked for in one call.
}

func (s *scheduler) List(context.Context) ([]queue.Job, error) {
	return slices.Clone(s.listed), s.listErr
}

func (s *scheduler) Inspect(_ context.Context, jobs []queue.Job) (found []queue.Job, err error) {
	s.mostAtOnce = max(s.mostAtOnce, len(jobs))
	for _, job := range jobs {
		s.asked = append(s.asked, job.ID)
		if i := slices.IndexFunc(s.byID, func(j queue.Job) bool { return j.ID == job.ID }); i >= 0 {
			found = append(found, s.byID[i])
		}
	}
	return found, s.inspectErr
}

type Suite struct {
	*scheduler
	cache *queue.Cache
}

var _ = check.Suite(&Suite{})

func (s *Suite) SetUpTest(*check.C) {
	s.scheduler = &scheduler{}
	s.cache = queue.NewCache(queue.Options{
		Source: s.scheduler, SettleTime: time.Hour, Owns: func(id string) bool { return strings.HasPrefix(id, "c") },
	})
}

func job(id, container string, phase queue.Phase) queue.Job {
	return queue.Job{ID: id, Container: container, Phase: phase}
}

func (s *Suite) refresh(c *check.C, sought ...queue.Job) []queue.Job {
	changes, err := s.cache.Refresh(context.Background(), sought)
	c.Assert(err, check.IsNil)
	return changes
}

func (s *Suite) TestReportsOnlyWhatChanged(c *check.C) {
	c.Check(s.cache.Snapshot().Began.IsZero(), check.Equals, true)
	s.listed = []queue.Job{job("1", "c1", queue.Pending), job("2", "c2", queue.Running), job("3", "notes.sh", queue.Running)}
	c.Check(s.refresh(c), check.DeepEquals, s.listed[:2])
	c.Check(s.refresh(c), check.HasLen, 0)
	before := s.cache.Snapshot()
	s.listed[0].Phase = queue.Running
	c.Check(s.refresh(c), check.DeepEquals, s.listed[:1])
	c.Check(before.Of("c1")[0].Phase, check.Equals, queue.Pending)
	c.Check(s.asked, check.HasLen, 0)
}

func (s *Suite) TestNamesakesStayApartOldestFirst(c *check.C) {
	s.listed = []queue.Job{job("10", "c1", queue.Pending), job("5", "c2", queue.Running), job("9", "c1", queue.Running), job("9", "c1", queue.Running)}
	s.refresh(c)
	c.Check(s.cache.Snapshot().Of("c1"), check.DeepEquals, []queue.Job{s.listed[2], s.listed[0]})
	c.Check(slices.Collect(s.cache.Snapshot().All()), check.DeepEquals, s.listed[:3])
	c.Check(s.cache.Snapshot().Of("c3"), check.HasLen, 0)
}

func (s *Suite) TestAsksByIDForWhatLeftTheListing(c *check.C) {
	s.listed = []queue.Job{job("1", "c1", queue.Running), job("2", "c2", queue.Running), job("3", "c3", queue.Running)}
	s.refresh(c)
	s.listed, s.byID = nil, []queue.Job{job("1", "c1", queue.Ended), job("2", "c2", queue.Running), job("4", "c4", queue.Ended)}
	c.Check(s.refresh(c, job("4", "c4", queue.Accepted), job("5", "c5", queue.Accepted)), check.DeepEquals,
		[]queue.Job{s.byID[0], s.byID[2], job("3", "c3", queue.Missing)})
	s.asked = nil
	c.Check(s.refresh(c), check.HasLen, 0)
	c.Check(s.asked, check.DeepEquals, []string{"2"})
}

func (s *Suite) TestAFailedCallChangesNothing(c *check.C) {
	s.listed = []queue.Job{job("1", "c1", queue.Running)}
	s.refresh(c)
	good, down := s.cache.Snapshot(), errors.New("down")
	s.listed = nil
	for _, errs := range [][2]error{{down, nil}, {nil, down}} {
		s.listErr, s.inspectErr = errs[0], errs[1]
		_, err := s.cache.Refresh(context.Background(), nil)
		c.Check(err, check.Equals, down)
		c.Check(s.cache.Snapshot(), check.Equals, good)
	}
}

func (s *Suite) TestAStaleListingRevivesNoJob(c *check.C) {
	s.listed = []queue.Job{job("1", "c1", queue.Ended)}
	s.refresh(c)
	s.listed[0].Phase = queue.Running
	c.Check(s.refresh(c), check.HasLen, 0)
	c.Check(s.refresh(c, job("1", "c1", queue.Accepted)), check.DeepEquals, s.listed, check.Commentf("the id was given out again"))
}

func (s *Suite) TestManyJobsFoundOnlyByID(c *check.C) {
	for i := range 300 {
		s.byID = append(s.byID, queue.Job{ID: strconv.Itoa(i), Container: "c" + strconv.Itoa(i/3), Phase: queue.Running})
	}
	_, err := s.cache.Refresh(context.Background(), s.byID)
	c.Assert(err, check.IsNil)
	for jobs := range slices.Chunk(s.byID, 3) {
		c.Check(s.cache.Snapshot().Of(jobs[0].Container), check.DeepEquals, jobs)
	}
	c.Check(s.cache.Snapshot().Of("c100"), check.IsNil)
}

func (s *Suite) TestACrowdThatLeavesIsAskedForInBatches(c *check.C) {
	const crowd = 5003
	for i := range crowd {
		s.listed = append(s.listed, job(strconv.Itoa(i), "c"+strconv.Itoa(i), queue.Running))
	}
	s.refresh(c)
	s.listed = nil
	s.byID = []queue.Job{job("0", "c0", queue.Ended), job("5002", "c5002", queue.Ended)}
	changes := s.refresh(c)
	c.Check(s.asked, check.HasLen, crowd)
	c.Check(s.mostAtOnce, check.Equals, 5000)
	c.Assert(changes, check.HasLen, crowd)
	c.Check(changes[:3], check.DeepEquals, append(s.byID, job("1", "c1", queue.Missing)))
	c.Check(slices.Collect(s.cache.Snapshot().All()), check.DeepEquals, s.byID)
}
