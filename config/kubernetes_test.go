package config

import "gopkg.in/check.v1"

func (*Suite) TestExitCodes(c *check.C) {
	cfg := mustParse(c, `Kubernetes: {ExitCodes: {3: The reference is missing., "255": b}}`)
	c.Check(cfg.Kubernetes.ExitCodes, check.DeepEquals, map[string]string{"3": "The reference is missing.", "255": "b"})
	for _, code := range []string{"0", "256", "03", "1-5", "oom"} {
		c.Check(parseError("Kubernetes: {ExitCodes: {"+code+": a}}"), check.ErrorMatches, "f.yml.*ExitCodes."+code+".*from 1 to 255")
	}
	c.Check(parseError(`Kubernetes: {ExitCodes: {3: " "}}`), check.ErrorMatches, ".*must be one line.*")
}
