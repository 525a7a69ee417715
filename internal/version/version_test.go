package version

import (
	"cmp"
	"runtime/debug"
	"strings"
	"testing"

	"gopkg.in/check.v1"
)

func Test(t *testing.T) { check.TestingT(t) }

type Suite struct{}

var _ = check.Suite(&Suite{})

func (*Suite) TestEveryWayOfBuilding(c *check.C) {
	const hash, pseudo = "0123456789abcdef0123456789abcdef01234567", "v0.0.0-20260101000000-0123456789ab"
	untagged := strings.TrimSpace(declared)
	c.Check(untagged, check.Matches, `\d+\.\d+\.\d+`)
	for name, test := range map[string]struct {
		release, commit, archived, module, recorded string
		want                                        string
	}{
		"make at a tag":              {release: "1.2.0", commit: hash, want: "1.2.0 0123456789ab"},
		"make":                       {commit: hash, want: untagged + " 0123456789ab"},
		"go build at a tag":          {module: "v1.2.0", recorded: hash, want: "1.2.0 0123456789ab"},
		"go build":                   {module: pseudo + "+dirty", recorded: hash, want: untagged + " 0123456789ab"},
		"go build -buildvcs=false":   {want: untagged + " unknown"},
		"go install a commit":        {module: pseudo, want: untagged + " 0123456789ab"},
		"go install a tag":           {module: "v1.2.0", want: "1.2.0 unknown"},
		"an archive":                 {archived: hash, want: untagged + " 0123456789ab"},
		"an archive in a repository": {archived: hash, commit: "ffff", recorded: "ffff", want: untagged + " 0123456789ab"},
	} {
		version, revision := resolve(test.release, test.commit, cmp.Or(test.archived, "$Format"), &debug.BuildInfo{
			Main:     debug.Module{Version: cmp.Or(test.module, "(devel)")},
			Settings: []debug.BuildSetting{{Key: "vcs.revision", Value: test.recorded}},
		})
		c.Check(version+" "+revision, check.Equals, test.want, check.Commentf("%s", name))
	}
}
