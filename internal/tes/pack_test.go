package tes

import "gopkg.in/check.v1"

func (s *Suite) TestATaskCanBePacked(c *check.C) {
	s.c = c
	for asked, want := range map[string]*bool{
		`"resources": {"backend_parameters": {"Pack": "true"}}`: new(true),
		`"tags": {"dispatch_pack": "false"}`:                    new(false),
		`"name": "the setting decides"`:                         nil,
	} {
		t, err := s.store.Get(ctx, s.create(`{`+asked+`, "executors": [{"image": "a", "command": ["b"]}]}`))
		c.Assert(err, check.IsNil)
		c.Check(t.Pack, check.DeepEquals, want, check.Commentf(asked))
	}
}
