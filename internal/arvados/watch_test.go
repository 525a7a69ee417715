package arvados

import (
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing/synctest"
	"time"

	"github.com/sirupsen/logrus"
	logtest "github.com/sirupsen/logrus/hooks/test"
	"gopkg.in/check.v1"

	fake "github.com/lsf-dispatch/lsf-dispatch/internal/arvados/arvadostest"
)

// watch starts Watch, and returns whether it woke since the last question.
func (s site) watch() (woke func() bool) {
	var flag atomic.Bool
	go s.Watch(s.ctx, func() { flag.Store(true) })
	return func() bool {
		synctest.Wait()
		return flag.Swap(false)
	}
}

func (*Suite) TestWatchWakesOnlyForWhatCanMatter(c *check.C) {
	atSite(c, fake.Options{}, func(s site) {
		woke := s.watch()
		c.Check(woke(), check.Equals, true)
		id := s.arvados.Add(fake.Request{})
		c.Check(woke(), check.Equals, true)

		_, err := s.Lock(s.ctx, s.get(id))
		s.ok(err)
		s.ok(s.arvados.SetState(id, fake.Running))
		s.ok(s.arvados.SetRuntimeStatus(id, `{"activity":"x"}`))
		time.Sleep(time.Hour)
		c.Check(woke(), check.Equals, false)

		s.arvados.Hold(id)
		c.Check(woke(), check.Equals, true)
		s.changes(true)
		s.ok(s.arvados.SetState(id, fake.Cancelled))
		c.Check(woke(), check.Equals, false)

		id = s.arvados.Add(fake.Request{State: fake.Running})
		woke()
		s.ok(s.arvados.SetState(id, fake.Complete))
		c.Check(woke(), check.Equals, true)
	})
}

func (*Suite) TestWatchComesBackAndLogsAnOutageOnce(c *check.C) {
	atSite(c, fake.Options{}, func(s site) {
		var log *logtest.Hook
		s.logger, log = logtest.NewNullLogger()
		woke := s.watch()
		woke()
		s.arvados.SetFeed(fake.Feed{Down: true})
		time.Sleep(time.Hour)
		woke()
		s.arvados.SetFeed(fake.Feed{DisconnectAfter: 1})
		time.Sleep(maxReconnectPolls * interval)
		c.Check(woke(), check.Equals, true)
		c.Check(log.AllEntries(), check.HasLen, 2)
		for range 5 {
			time.Sleep(2 * maxReconnectPolls * interval)
			s.arvados.Add(fake.Request{})
			time.Sleep(interval / 50)
			c.Check(s.arvados.Subscribers(), check.Equals, 1)
		}
	})
}

type unreachable struct{}

func (unreachable) RoundTrip(*http.Request) (*http.Response, error) {
	return nil, errors.New("no route")
}

func (*Suite) TestWatchLogsNoToken(c *check.C) {
	atSite(c, fake.Options{}, func(s site) {
		logger, log := logtest.NewNullLogger()
		logger.SetLevel(logrus.TraceLevel)
		s.logger, s.api.http.Transport = logger, unreachable{}
		s.watch()()
		line, err := log.LastEntry().String()
		s.ok(err)
		c.Check([]bool{strings.Contains(line, "no route"), strings.Contains(line, fake.RootToken)}, check.DeepEquals, []bool{true, false})
	})
}
