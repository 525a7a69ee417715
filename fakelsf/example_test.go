package fakelsf_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"

	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
)

func Example() {
	cluster := fakelsf.New(fakelsf.Options{Hosts: []fakelsf.Host{{Name: "node1", CPUs: 4}}})
	defer cluster.Close()
	run := func(args ...string) {
		r := cluster.Run(context.Background(), fakelsf.Command{User: "ada", Args: args})
		fmt.Print(r.Stdout, r.Stderr)
	}

	run("bsub", "-J", "first", "-n", "4", "work")
	run("bsub", "-J", "huge", "-R", "select[maxmem>=1TB]", "work")

	// This job is queued, whatever bsub says.
	cluster.Inject("bsub", 1, fakelsf.Fault{Kind: fakelsf.LoseReply, Text: "XDR encode/decode error"})
	run("bsub", "-J", "lost", "work")

	run("bjobs", "-o", "jobid stat job_name pend_reason")
	run("bkill", "1")
	run("bjobs", "-a", "-o", "jobid stat exit_reason", "1", "3")

	// Output:
	// Job <1> is submitted to default queue <normal>.
	// Job <2> is submitted to default queue <normal>.
	// XDR encode/decode error. Job not submitted.
	// JOBID STAT JOB_NAME PEND_REASON
	// 1 RUN first -
	// 2 PEND huge There are no suitable hosts for the job;
	// 3 PEND lost Job slot limit reached;
	// Job <1> is being terminated
	// JOBID STAT EXIT_REASON
	// 1 EXIT TERM_OWNER: job killed by owner
	// 3 RUN -
}

// The test binary plays LSF's commands, since its TestMain begins by calling
// [fakelsf.Impersonate].
func ExampleServe() {
	cluster := fakelsf.New(fakelsf.Options{})
	defer cluster.Close()
	server, err := fakelsf.Serve(cluster, os.Args[0])
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = server.Close() }()

	cluster.Inject("bsub", 1, fakelsf.Fault{Kind: fakelsf.LoseReply})
	tool := exec.Command("/bin/sh", "-c", "bsub work || bsub work") // It retries blindly.
	tool.Env = []string{"PATH=" + server.Bin()}
	fmt.Println(tool.Run(), len(cluster.Jobs()))

	// Output: <nil> 2
}
