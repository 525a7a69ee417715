// Package version says which build of the project is running.
package version

import (
	"cmp"
	"fmt"
	"regexp"
	"runtime"
	"runtime/debug"
	"strings"
)

// The Makefile sets these through the linker.
var release, commit string

// git archive expands this, for a build from a source tar file.
const archiveCommit = "$Format:%H$"

var pseudoVersion = regexp.MustCompile(`\d{14}-([0-9a-f]{12})`)

// Get returns the version and the commit, however the binary was built. They
// are "dev" and "unknown" only if the source carried no trace of either.
func Get() (version, revision string) {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		info = &debug.BuildInfo{}
	}
	return resolve(release, commit, info)
}

func resolve(version, revision string, info *debug.BuildInfo) (string, string) {
	if info.Main.Version != "(devel)" {
		version = cmp.Or(version, info.Main.Version)
	}
	for _, s := range info.Settings {
		if s.Key == "vcs.revision" {
			revision = cmp.Or(revision, s.Value)
		}
	}
	if m := pseudoVersion.FindStringSubmatch(version); m != nil {
		revision = cmp.Or(revision, m[1])
	}
	if !strings.HasPrefix(archiveCommit, "$") {
		revision = cmp.Or(revision, archiveCommit)
	}
	return cmp.Or(strings.TrimPrefix(version, "v"), "dev"), cmp.Or(revision[:min(12, len(revision))], "unknown")
}

// String returns the version, the commit and the Go release on one line.
func String() string {
	version, revision := Get()
	return fmt.Sprintf("%s (commit %s, %s)", version, revision, runtime.Version())
}
