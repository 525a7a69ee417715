package service

import (
	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/config"
)

func (*Suite) TestOneQueue(c *check.C) {
	for settings, want := range map[string]bool{
		`{}`:                               true,
		`{ExtraBsubArguments: [-q, long]}`: true,
		`{Routes: [{MinCPUs: 8, BsubArguments: [-P, big]}]}`: true,
		`{Routes: [{MinCPUs: 8, BsubArguments: [-q, big]}]}`: false,
		`{BsubGPUArguments: [-q, gpu]}`:                      false,
		`{BsubArguments: [-J, "%U", -q, "cpus%C"]}`:          false,
	} {
		cfg, err := config.Parse("test", []byte("LSF: "+settings))
		c.Assert(err, check.IsNil)
		c.Check(oneQueue(cfg.LSF), check.Equals, want, check.Commentf(settings))
	}
}
