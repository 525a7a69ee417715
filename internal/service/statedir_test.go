package service

import (
	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/config"
)

func (*Suite) TestStateDir(c *check.C) {
	dir := func(cfg *config.Config) string {
		dir, err := StateDir(cfg, "a-b")
		c.Assert(err, check.IsNil)
		return dir
	}
	rootT.Setenv("A_B_STATE_DIR", "")
	rootT.Setenv("HOME", "/home/u")
	rootT.Setenv("XDG_STATE_HOME", "")
	rootT.Setenv("STATE_DIRECTORY", "/unit:/other")
	c.Check(dir(config.Default()), check.Equals, "/home/u/.local/state/a-b")
	c.Check(dir(parse(c, "Clusters: {zzzzz: {}}")), check.Equals, "/unit")
	rootT.Setenv("XDG_STATE_HOME", "/xdg")
	c.Check(dir(config.Default()), check.Equals, "/xdg/a-b")
	rootT.Setenv("A_B_STATE_DIR", "/env")
	c.Check(dir(config.Default()), check.Equals, "/env")
	c.Check(dir(parse(c, "StateDir: /file")), check.Equals, "/file")
}
