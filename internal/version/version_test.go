package version

import (
	"runtime/debug"
	"testing"

	"gopkg.in/check.v1"
)

func Test(t *testing.T) { check.TestingT(t) }

type Suite struct{}

var _ = check.Suite(&Suite{})

func (*Suite) TestEveryWayOfBuilding(c *check.C) {
	const hash = "0123456789abcdef0123456789abcdef01234567"
	stamped := []debug.BuildSetting{{Key: "vcs.revision", Value: hash}}
	for name, test := range map[string]struct {
		release, commit, module string
		settings                []debug.BuildSetting
		want                    string
	}{
		"make":                {"1.2.0", hash, "(devel)", nil, "1.2.0 0123456789ab"},
		"go build at a tag":   {"", "", "v1.2.0", stamped, "1.2.0 0123456789ab"},
		"go build, no tag":    {"", "", "(devel)", stamped, "dev 0123456789ab"},
		"go install a commit": {"", "", "v0.0.0-20260101000000-0123456789ab", nil, "0.0.0-20260101000000-0123456789ab 0123456789ab"},
	} {
		version, revision := resolve(test.release, test.commit, &debug.BuildInfo{Main: debug.Module{Version: test.module}, Settings: test.settings})
		c.Check(version+" "+revision, check.Equals, test.want, check.Commentf("%s", name))
	}
}
