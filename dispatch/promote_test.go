package dispatch

import (
	"strconv"

	"gopkg.in/check.v1"
)

// pendingAt returns an entry whose job pends.
func pendingAt(priority int64) *entry {
	e := &entry{Container: Container{Priority: priority}}
	e.hadJob, e.share.pendingIn = true, &queueTotal{}
	return e
}

func (s *Suite) TestCommonPriority(c *check.C) {
	running, onItsWay := pendingAt(7), pendingAt(7)
	running.share.pendingIn, onItsWay.hadJob = nil, false
	for name, tc := range map[string]struct {
		entries []*entry
		want    int64
		differ  bool
	}{
		"none":                    {nil, 0, false},
		"all alike":               {[]*entry{pendingAt(5), pendingAt(5)}, 5, false},
		"one differs":             {[]*entry{pendingAt(5), pendingAt(6), pendingAt(5)}, 0, true},
		"others that have no say": {[]*entry{pendingAt(5), pendingAt(0), running, onItsWay}, 5, false},
	} {
		byID := map[string]*entry{}
		for i, e := range tc.entries {
			byID[strconv.Itoa(i)] = e
		}
		common, differ := commonPriority(byID)
		c.Check(common, check.Equals, tc.want, check.Commentf("%s", name))
		c.Check(differ, check.Equals, tc.differ, check.Commentf("%s", name))
	}
}

func (s *Suite) TestOnlyAnotherPriorityCallsForAScan(c *check.C) {
	p := promotion{commonPriority: 5}
	p.notePriority(pendingAt(5))
	p.notePriority(pendingAt(0))
	c.Check(p, check.Equals, promotion{commonPriority: 5})
	p.notePriority(pendingAt(4))
	c.Check(p, check.Equals, promotion{reorder: true})
}
