package arvados

import (
	"strings"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/config"
)

func (*Suite) TestConnectionKeywordsAreText(c *check.C) {
	connection := map[string]config.Secret{"host": "db.example.org", "user": `o'brien \ port=1`, "password": `it's secret`, "dbname": "", "keepalives_idle": "5"}
	l, err := NewClusterLock(LockOptions{Connection: connection})
	c.Assert(err, check.IsNil)
	c.Check([]string{l.config.Host, l.config.User, l.config.Password, l.config.RuntimeParams["keepalives_idle"]},
		check.DeepEquals, []string{"db.example.org", `o'brien \ port=1`, `it's secret`, ""})

	connection["port"], connection["sslpassword"] = "many", "another secret"
	_, err = NewClusterLock(LockOptions{Connection: connection})
	c.Assert(err, check.ErrorMatches, "cannot use PostgreSQL.Connection: .*port.*")
	c.Check(strings.Contains(err.Error(), "secret"), check.Equals, false)
}
