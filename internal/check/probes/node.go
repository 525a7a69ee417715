package probes

import (
	"strings"

	"github.com/lsf-dispatch/lsf-dispatch/config"
	"github.com/lsf-dispatch/lsf-dispatch/internal/check"
)

// briefly begins a command that may hang, as on a dead daemon or an unreachable API.
const briefly = "timeout -k 5 60 "

// runtimeEngine returns the engine that crunch-run will use. Its last word wins.
func runtimeEngine(cluster *config.Cluster) string {
	engine, args := cluster.Containers.RuntimeEngine, cluster.Containers.CrunchRunArgumentsList
	for i, arg := range args {
		switch name, value, joined := strings.Cut(strings.TrimLeft(arg, "-"), "="); {
		case name != "runtime-engine":
		case joined:
			engine = value
		case i+1 < len(args):
			engine = args[i+1]
		}
	}
	return engine
}

// arvadosNeeds returns what crunch-run needs of a node. A mount can be tried only
// if the job has a token that Arvados takes.
func arvadosNeeds(cluster *config.Cluster, hasToken bool) []check.Need {
	program, engine := cluster.Containers.CrunchRunCommand, runtimeEngine(cluster)
	needs := []check.Need{{
		Test: `command -v "$1" >/dev/null`, Arg: program, Has: "found " + program, Lacks: "did not find " + program,
		Fix: "Install crunch-run on every node, on the PATH that sudo gives to jobs, or give its full path in Containers.CrunchRunCommand.",
	}, {
		Test: `command -v arv-mount >/dev/null`, Lacks: "did not find arv-mount",
		Fix: "Install python3-arvados-fuse on every node, on the PATH that sudo gives to jobs.",
	}, {
		Test: briefly + `arv-mount --version >/dev/null`, Has: "ran arv-mount", Lacks: "cannot start arv-mount",
		Fix: "Run arv-mount --version there as the submit user, and mend or reinstall python3-arvados-fuse.",
	}}
	if hasToken {
		needs = append(needs, mountNeeds(engine == "docker")...)
	}
	return append(needs, engineNeed(engine))
}

// mountNeeds has the job mount Keep as crunch-run would. Only if that fails are
// its usual causes looked for, since a mount that works proves them all wrong.
func mountNeeds(allowOther bool) []check.Need {
	const mounted = `test "$mounted"`
	mount := "arv-mount --read-only --ram-cache --disable-event-listening --mount-by-pdh by_id"
	if allowOther { // Docker's daemon reads the mount as another user.
		mount += " --allow-other"
	}
	needs := []check.Need{{
		Test: `dir=$(mktemp -d)`, Lacks: "cannot make a temporary directory to mount on",
		Fix: "Make room in the node's /tmp, or in the TMPDIR that jobs get, and let the submit user write there.",
	}, {
		Test: `mounted=; ` + briefly + mount + ` "$dir" --exec test -d "$dir/by_id" && mounted=yes; rmdir "$dir"; ` +
			mounted + ` || { test -r "$1" && test -w "$1"; }`,
		Arg: "/dev/fuse", Lacks: "cannot use FUSE",
		Fix: "On every node, load the kernel's fuse module, and let jobs read and write /dev/fuse.",
	}, {
		Test: mounted + ` || command -v fusermount >/dev/null || command -v fusermount3 >/dev/null`, Lacks: "did not find fusermount",
		Fix: "Install the package fuse, or fuse3, on every node.",
	}}
	if allowOther {
		needs = append(needs, check.Need{
			Test: mounted + ` || test "$(id -u)" = 0 || grep -q '^[[:space:]]*user_allow_other' "$1"`,
			Arg:  "/etc/fuse.conf", Lacks: "may not share a FUSE mount with Docker",
			Fix: "Add the line user_allow_other to /etc/fuse.conf on every node, and let the submit user read that file.",
		})
	}
	return append(needs, check.Need{
		Test: mounted, Has: "mounted Keep", Lacks: "cannot mount Keep with arv-mount",
		Fix: "Read arv-mount's words in the job's error file on that node. See that the node reaches the controller and trusts its certificate, and that fusermount is setuid.",
	})
}

func engineNeed(engine string) check.Need {
	switch engine {
	case "docker":
		// crunch-run speaks to the daemon itself, so a node may lack the docker command.
		return check.Need{
			Test: `if command -v docker >/dev/null; then ` + briefly + `docker info >/dev/null; else ` +
				`at=${DOCKER_HOST:-unix://$1}; test "${at#unix://}" = "$at" || test -w "${at#unix://}"; fi`,
			Arg: "/var/run/docker.sock", Has: "reached Docker", Lacks: "cannot reach Docker",
			Fix: "Start Docker on every node and put the submit user in its group, or set Containers.RuntimeEngine to singularity.",
		}
	case "singularity":
		return check.Need{
			Test: briefly + `singularity version >/dev/null`, Has: "ran singularity", Lacks: "cannot run singularity",
			Fix: "Install Singularity, or Apptainer with its singularity command, on every node, on the PATH that sudo gives to jobs.",
		}
	}
	return check.Need{Test: "false", Lacks: "has no runtime called " + engine, Fix: "Set Containers.RuntimeEngine to docker or singularity."}
}
