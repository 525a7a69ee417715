// Package version says which build of the project is running.
package version

import (
	"cmp"
	_ "embed"
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/internal/lazy"
)

// declared is the version of a build that no tag names.
//
//go:embed VERSION
var declared string

// The Makefile sets these through the linker.
var release, commit string

// git archive expands this, for a build from a source tar file.
const archiveCommit = "$Format:%H$"

var pseudoVersion = lazy.Regexp(`\d{14}-([0-9a-f]{12})`)

// Get returns the version and the commit, however the binary was built. The
// commit is "unknown" only if Go recorded none: with -buildvcs=false and no
// make, or after go install of a tagged version, which names it.
func Get() (version, revision string) {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		info = &debug.BuildInfo{}
	}
	return resolve(release, commit, archiveCommit, info)
}

func resolve(version, revision, archived string, info *debug.BuildInfo) (string, string) {
	if !strings.HasPrefix(archived, "$") {
		// An archive may be unpacked in another repository, which git would describe.
		revision = archived
	}
	for _, s := range info.Settings {
		if s.Key == "vcs.revision" {
			revision = cmp.Or(revision, s.Value)
		}
	}
	if m := pseudoVersion().FindStringSubmatch(info.Main.Version); m != nil {
		revision = cmp.Or(revision, m[1])
	} else if info.Main.Version != "(devel)" {
		version = cmp.Or(version, strings.TrimPrefix(info.Main.Version, "v"))
	}
	return cmp.Or(version, strings.TrimSpace(declared)), cmp.Or(revision[:min(12, len(revision))], "unknown")
}

// String returns the version, the commit and the Go release on one line.
func String() string {
	version, revision := Get()
	return fmt.Sprintf("%s (commit %s, %s)", version, revision, runtime.Version())
}
