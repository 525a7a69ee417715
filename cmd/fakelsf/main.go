// Command fakelsf runs a simulated LSF cluster. Started under the name of an
// LSF command, as the links in a cluster's directory do, it is that command.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
	"github.com/lsf-dispatch/lsf-dispatch/internal/version"
)

const usage = `fakelsf simulates an IBM Spectrum LSF cluster on this machine.

Usage:
  fakelsf run [flags] -- COMMAND [ARG...]
        Run COMMAND with a fresh cluster on its PATH. Pass on its signals and
        its exit status, then remove every process and file of the cluster.
  fakelsf serve [flags]
        Print the directory of a fresh cluster's commands, and answer them
        until interrupted.
  fakelsf --version
        Print the version and commit.

The commands are bsub, bjobs, bkill, bstop, bresume, brequeue, btop, bbot, bmod,
bhist, bhosts, bqueues, bparams, badmin, lshosts, lsid, sudo, and fakectl, which
injects faults (see "fakelsf run -- fakectl --help"). Jobs really run, as you.

Examples:
  fakelsf run -- sh -c 'bsub -o out.txt hostname; bjobs -a'
  fakelsf run --host node:count=10,cpus=8,memory=32G --queue short:max-run-time=1h -- bash

Flags:
  --host NAME[:KEY=VALUE,...]   Add a host. Keys: cpus, memory, scratch, gpus,
                                resources (a+b), size-unknown, and count, which
                                adds NAME1 to NAMEn. Default: node1 and node2
                                (4 CPUs, 16G), node3 (16 CPUs, 64G, 2 GPUs).
  --queue NAME[:KEY=VALUE,...]  Add a queue; the first is the default. Keys:
                                priority, hosts (a+b), users (a+b), slots,
                                user-slots, max-cpus, max-memory, max-run-time,
                                closed, inactive. Default: normal.
  --licence NAME[:count=N]      Add a resource of the whole cluster, for rusage[].
                                Default: matlab:count=16.
  --admin USER                  Add an LSF administrator.
  --dialect ibm|volclava        Whose options, fields and words to use (ibm).
  --quirk NAME                  Add a habit of some sites: busy-looks-unsuitable,
                                text-when-empty, not-found-fails, unescaped-json,
                                wait-lines-on-stdout, no-data-limit-suffix,
                                refuse-root, own-jobs-only, no-user-force-kill,
                                soft-memory-limit, children-first.
  --missing-field NAME          Make bjobs -o reject a field.
  --latency DURATION            How long each command takes (0s).
  --schedule-delay DURATION     How long a job pends at least (0s).
  --visibility-lag DURATION     How old the answers of bjobs are (0s).
  --kill-interval DURATION      From SIGINT to SIGTERM, and on to SIGKILL (10s).
  --clean-period DURATION       How long finished jobs are remembered (1h).
  --first-job-id N              The first job's id (1).
  --max-job-id N                The id after which ids are reused (999999).
  --max-array-index N           The largest index in a job array (1000).
  --max-pending N               Limit the cluster's pending jobs.
  --max-pending-per-user N      Limit each user's pending jobs.
  --max-user-priority N         Allow bsub -sp up to N.
  --per-slot-memory             Multiply -M and rusage[] by -n.
  --unit KB|MB|GB|TB            The unit of bare sizes (MB).
  --no-exec                     Run no script: a job lasts until it is killed.
  --no-history                  Record nothing, for very many jobs.

Exit status: COMMAND's, or 128+N if signal N ended it; 2 for wrong arguments;
125 if the cluster cannot start; 126 or 127 if COMMAND cannot.
`

const (
	exitUsage     = 2
	exitNoCluster = 125
	exitCannotRun = 126
	exitNotFound  = 127
)

func main() {
	fakelsf.Impersonate()
	exit, err := dispatch(os.Args[1:])
	if err != nil {
		fmt.Fprintln(os.Stderr, "fakelsf:", err)
	}
	os.Exit(exit)
}

func dispatch(args []string) (exit int, err error) {
	if len(args) == 0 {
		fmt.Fprint(os.Stderr, usage)
		return exitUsage, nil
	}
	verb, args := args[0], args[1:]
	opts, command, err := parseFlags(args)
	switch {
	case verb == "help" || verb == "-h" || verb == "--help" || errors.Is(err, flag.ErrHelp):
		fmt.Print(usage)
		return 0, nil
	case verb == "version" || verb == "-version" || verb == "--version":
		fmt.Println("fakelsf", version.String())
		return 0, nil
	case verb != "run" && verb != "serve":
		err = fmt.Errorf("unknown command %q", verb)
	case err != nil:
	case verb == "run" && len(command) == 0:
		err = errors.New("run needs a command, as in `fakelsf run -- bash`")
	case verb == "run":
		return run(args[:len(args)-len(command)], command)
	case len(command) > 0:
		err = fmt.Errorf("serve takes only flags, not %q", command[0])
	default:
		if err := serve(opts); err != nil {
			return exitNoCluster, err
		}
		return 0, nil
	}
	return exitUsage, fmt.Errorf("%w; see `fakelsf --help`", err)
}

func serve(opts fakelsf.Options) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cluster := fakelsf.New(opts)
	defer cluster.Close()
	server, err := fakelsf.Serve(cluster, self)
	if err != nil {
		return err
	}
	fmt.Println(server.Bin())
	<-ctx.Done()
	return server.Close()
}
