package probes

import (
	"context"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"gopkg.in/check.v1"

	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
	report "github.com/lsf-dispatch/lsf-dispatch/internal/check"
	"github.com/lsf-dispatch/lsf-dispatch/internal/testkit"
	"github.com/lsf-dispatch/lsf-dispatch/lsf"
)

// files gives the scripts on a node's PATH, and its system files by their base
// names. The empty text leaves one out.
type files map[string]string

// arvMount stands in for arv-mount, which needs a token, and runs what follows
// --exec while its directory is mounted.
const arvMount = `[ "$1" = --version ] && exit
[ "$ARVADOS_API_TOKEN" ] || exit 1
while [ "$2" != --exec ]; do shift; done
dir=$1; shift 2
mkdir "$dir/by_id"; "$@"; status=$?; rmdir "$dir/by_id"; exit $status`

var soundNode = files{
	"crunch-run": "true", "arv-mount": arvMount, "fusermount3": "true", "docker": "true", "singularity": "true", "id": "echo 1000",
	"fuse": "device", "fuse.conf": "user_allow_other",
}

// trialOn runs the trial job on a node that is sound but for changes, and returns its result.
func trialOn(c *check.C, changes files, crunchRunArguments ...string) string {
	bin, tmp, node := c.MkDir(), c.MkDir(), maps.Clone(soundNode)
	for _, name := range []string{"sh", "timeout", "mktemp", "mkdir", "rmdir", "grep", "test"} {
		path, err := exec.LookPath(name)
		c.Assert(err, check.IsNil)
		node[name] = "exec " + path + ` "$@"`
	}
	maps.Copy(node, changes)
	for name, text := range node {
		if text != "" {
			c.Assert(os.WriteFile(filepath.Join(bin, name), []byte("#!/bin/sh\n"+text+"\n"), 0o700), check.IsNil)
		}
	}
	cfg := clusterWith(c, "")
	cfg.Cluster.Containers.CrunchRunArgumentsList = crunchRunArguments
	needs := arvadosNeeds(cfg.Cluster, true)
	for i, need := range needs {
		if filepath.IsAbs(need.Arg) {
			needs[i].Arg = filepath.Join(bin, filepath.Base(need.Arg))
		}
	}
	cluster := fakelsf.New(fakelsf.Options{Body: fakelsf.Exec})
	defer cluster.Close()
	backend, err := lsf.New(lsf.Options{User: "crunch", Env: []string{"PATH=" + bin, "TMPDIR=" + tmp}, Runner: cluster.Runner("crunch")})
	c.Assert(err, check.IsNil)
	run := &report.Run{Timeout: testkit.Patience}
	run.Try(context.Background(), report.Trial{
		Backend: backend, Name: "check-trial-x", Needs: needs, Env: []string{"ARVADOS_API_TOKEN=t"},
		Poll: 20 * time.Millisecond, Settle: testkit.Patience, Patience: testkit.Patience,
	})
	left, err := os.ReadDir(tmp)
	c.Check([]any{len(left), err}, check.DeepEquals, []any{0, nil})
	return summary(run.Findings[len(run.Findings)-2])
}

func (*ArvadosSuite) TestTheTrialTriesAllThatCrunchRunNeeds(c *check.C) {
	const cannotMount = `[ "$1" = --version ]`
	for want, changes := range map[string]files{
		`ok: .* found crunch-run, ran arv-mount, mounted Keep, reached Docker, and ended well => `: {},
		`ok: .*mounted Keep.*`:                                    {"fuse": "", "fusermount3": "", "fuse.conf": ""},
		`ok: .*reached Docker.*`:                                  {"docker": "", "docker.sock": "socket"},
		`failure: .* did not find crunch-run => Install crunch.*`: {"crunch-run": ""},
		`failure: .* did not find arv-mount => Install python3.*`: {"arv-mount": ""},
		`failure: .* cannot start arv-mount => .*reinstall.*`:     {"arv-mount": "exit 1"},
		`failure: .* temporary directory .* => Make room.*`:       {"mktemp": "exit 1"},
		`failure: .* cannot use FUSE => .*/dev/fuse.`:             {"arv-mount": cannotMount, "fuse": ""},
		`failure: .* did not find fusermount => Install.*`:        {"arv-mount": cannotMount, "fusermount3": ""},
		`failure: .* with Docker => Add the line user_allow.*`:    {"arv-mount": cannotMount, "fuse.conf": "#user_allow_other"},
		`failure: .* cannot mount Keep .* => Read arv-mount's .*`: {"arv-mount": cannotMount},
		`failure: .* cannot reach Docker => Start Docker.*`:       {"docker": "exit 1", "docker.sock": "socket"},
		`failure: .* cannot reach Docker => .*to singularity.`:    {"docker": ""},
	} {
		c.Check(trialOn(c, changes), check.Matches, want)
	}
	c.Check(trialOn(c, files{"docker": ""}, "--runtime-engine=singularity"), check.Matches, `ok: .*ran singularity.*`)
	c.Check(trialOn(c, files{"singularity": ""}, "-runtime-engine", "singularity"), check.Matches, `failure: .*cannot run singularity => Install Sing.*`)
	c.Check(trialOn(c, nil, "--runtime-engine=podman"), check.Matches, `failure: .*no runtime called podman => Set .*`)
}
