package lsf_test

import (
	"context"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
	"github.com/lsf-dispatch/lsf-dispatch/lsf"
)

func (s *Suite) TestFindSeesOnlyOtherUsersNamesakes(c *check.C) {
	inBubble(func(ctx context.Context) {
		cluster := fakelsf.New(fakelsf.Options{})
		defer cluster.Close()
		b, err := lsf.New(lsf.Options{SudoUser: "new", User: "root", Runner: cluster.Runner("root")})
		c.Assert(err, check.IsNil)
		users, err := b.Find(ctx, []string{"a"})
		c.Check([]any{len(users), err}, check.DeepEquals, []any{0, nil})

		for name, user := range map[string]string{"a": "old", "b": "new", "c and more": "old", `"d\`: "old", "e": "old"} {
			_, err := cluster.Add(fakelsf.Job{Name: name, User: user, Status: fakelsf.Held})
			c.Assert(err, check.IsNil)
		}
		users, err = b.Find(ctx, []string{"a", "b", "c", "d"})
		c.Check([]any{users, err}, check.DeepEquals, []any{map[string]string{"a": "old"}, nil})

		for _, kind := range []fakelsf.FaultKind{fakelsf.Refuse, fakelsf.Silent, fakelsf.OutageLooksEmpty, fakelsf.NotInstalled} {
			cluster.Inject("bjobs", 1, fakelsf.Fault{Kind: kind})
			_, err = b.Find(ctx, []string{"a"})
			c.Check(err, check.NotNil, check.Commentf("%s", kind))
		}
	})
}
