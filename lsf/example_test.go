package lsf_test

import (
	"context"
	"fmt"
	"log"

	"github.com/lsf-dispatch/lsf-dispatch/dispatch"
	"github.com/lsf-dispatch/lsf-dispatch/fakelsf"
	"github.com/lsf-dispatch/lsf-dispatch/lsf"
)

// A job is submitted to a simulated cluster, and listed. Without a Runner, the
// same calls run the LSF commands on the PATH.
func Example() {
	cluster := fakelsf.New(fakelsf.Options{})
	defer cluster.Close()
	backend, err := lsf.New(lsf.Options{User: "alice", Runner: cluster.Runner("alice")})
	if err != nil {
		log.Fatal(err)
	}

	ctx := context.Background()
	spec := dispatch.Spec{Size: dispatch.Size{CPUs: 2, Memory: 1 << 40}, Command: []string{"bwa", "index", "ref.fa"}}
	if _, err := backend.Submit(ctx, dispatch.Submission{Container: "index-1", Spec: spec}); err != nil {
		log.Fatal(err)
	}
	jobs, err := backend.List(ctx)
	if err != nil {
		log.Fatal(err)
	}
	for _, job := range jobs {
		fmt.Println(job.ID, job.Container, job.Phase, job.Wait, job.Text)
	}
	// Output: 1 index-1 pending no_host There are no suitable hosts for the job;
}

func ExampleRender() {
	opts := lsf.Options{SudoUser: "crunch", Settings: lsf.Settings{
		Template: []string{"-J", "%U", "-n", "%C", "-R", "rusage[mem=%MMB]", "-We", "%W"},
		Routes:   []lsf.Route{{MinMemory: 256 << 30, Arguments: []string{"-q", "bigmem"}}},
	}}
	spec := dispatch.Spec{Size: dispatch.Size{CPUs: 16, Memory: 500 << 30}, Command: []string{"spades.py", "-o", "my reads"}}
	argv, script, err := lsf.Render(context.Background(), opts, dispatch.Submission{Container: "assembly-1", Spec: spec})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(argv)
	fmt.Print(script)
	// Output:
	// [sudo -E -u crunch bsub -J assembly-1 -n 16 -R rusage[mem=512000MB] -q bigmem]
	// #!/bin/sh
	// unset LSB_NTRIES
	// exec 'spades.py' '-o' 'my reads'
}
