package fakelsf_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	. "github.com/lsf-dispatch/lsf-dispatch/fakelsf"
	"gopkg.in/check.v1"
)

func (*Suite) TestWhatEachFaultDoesToBsub(c *check.C) {
	type outcome struct {
		exit        int
		took        time.Duration
		jobs, later int
	}
	const patience = 20 * time.Second
	outcomes := map[FaultKind]outcome{
		Slow: {-1, patience, 0, 0}, Hang: {-1, patience, 0, 0}, HangAndLand: {-1, patience, 0, 1},
		LandLate: {255, 0, 0, 1}, Stall: {-1, patience, 0, 2}, Refuse: {255, 0, 0, 0}, LoseReply: {255, 0, 1, 1},
		Lie: {0, 0, 0, 0}, Silent: {0, 0, 1, 1}, Cut: {0, 0, 1, 1}, Banner: {0, 0, 1, 1}, WaitLines: {0, 0, 1, 1},
		NotInstalled: {1, 0, 0, 0}, SudoDenied: {1, 0, 0, 0},
		Esub: {255, 0, 0, 0}, RefuseExitZero: {0, 0, 0, 0}, PendingLimit: {-1, patience, 0, 0},
	}
	for _, kind := range FaultKinds("bsub") {
		withCluster(c, Options{}, func(r *rig) {
			r.patience = patience
			r.Inject("bsub", 1, Fault{Kind: kind})
			began := time.Now()
			got := outcome{exit: r.run("sudo -u crunch bsub").Exit, took: time.Since(began), jobs: len(r.Jobs())}
			r.sleep(time.Minute)
			got.later = len(r.Jobs())
			c.Check(got, check.Equals, outcomes[kind], check.Commentf("%s", kind))
			r.ok("bsub")
		})
	}
}

func (*Suite) TestWhatFaultsDoToBjobs(c *check.C) {
	for f, want := range map[Fault]string{
		{}: "1 2 3", {Kind: Stale}: "1 2", {Kind: Omit}: "2", {Kind: Omit, Text: "b"}: "1 3", {Kind: Lie}: "",
		{Kind: Cut}: "1 2", {Kind: UnknownField, Text: "JOBID"}: "", {Kind: UnknownField}: "1 2 3", {Reply: &Result{Stdout: "7"}}: "7",
	} {
		withCluster(c, Options{}, func(r *rig) {
			r.add(Job{Name: "a"}, Job{Name: "b"})
			r.sleep(time.Minute)
			r.add(Job{Name: "c"})
			r.Inject("bjobs", -1, f)
			c.Check(r.listed(""), check.Equals, want, check.Commentf("%+v", f))
			c.Check(r.listed(""), check.Equals, want)
			r.ClearFaults()
			c.Check(r.listed(""), check.Equals, "1 2 3")
		})
	}
}

func (*Suite) TestAbandonedRequestsLandAfterAStallButNotAfterARestart(c *check.C) {
	for state, want := range map[DaemonState]string{DaemonStalled: "EXIT RUN", DaemonDown: "RUN"} {
		withCluster(c, Options{Quirks: Quirks{WaitLinesOnStdout: true}}, func(r *rig) {
			r.ok("bsub")
			r.must(r.SetDaemon(state))
			r.patience = 5 * time.Second
			c.Check(r.run("bsub").Exit, check.Equals, -1)
			r.patience, r.env = time.Hour, []string{"LSB_NTRIES=2"}
			kill := r.run("bkill 1")
			c.Check(kill.Stdout, check.Matches, `LSF is .*Please wait ?\.\.\.\n`)
			c.Check(kill.Stderr, check.Matches, `Job <1>: (.*time out|Connection refused by server)\n`)
			r.expect("RUN")
			r.must(r.SetDaemon(DaemonUp))
			r.expect(want)
		})
	}
}

func (*Suite) TestCloseEndsHangingCommands(c *check.C) {
	withCluster(c, Options{Hook: func(Command) Fault { return Fault{Kind: Hang} }}, func(r *rig) {
		time.AfterFunc(time.Minute, r.Close)
		c.Check(r.Run(context.Background(), Command{Args: []string{"bjobs"}}).Exit, check.Equals, -1)
	})
}

func (*Suite) TestHistory(c *check.C) {
	withCluster(c, Options{Latency: time.Second}, func(r *rig) {
		r.ok("sudo -E -u crunch bsub -J a")
		r.Inject("bkill", 1, Fault{Kind: Silent})
		r.as("root").ok("bkill 1")
		var got []string
		for _, e := range r.History() {
			got = append(got, e.String()[len("15:04:"):])
		}
		c.Check(got, check.DeepEquals, []string{
			`00.000 began     "bsub -J a" by ada`,
			`01.000 submitted job 1 "a" PEND by crunch`,
			`01.000 started   job 1 "a" RUN on node1`,
			`01.000 answered  bsub exit 0 "Job <1> is submitted to default queue <normal>.\n" by ada`,
			`01.000 began     "bkill 1" by root, fault silent`,
			`02.000 killed    job 1 "a" RUN on node1 TERM_ADMIN by root`,
			`02.000 signalled job 1 "a" RUN on node1 TERM_ADMIN SIGINT by root`,
			`02.000 exited    job 1 "a" RUN on node1 TERM_ADMIN`,
			`02.000 ended     job 1 "a" EXIT on node1 TERM_ADMIN`,
			`02.000 answered  bkill exit 0 "" by root, fault silent`,
		})
	})
}

// storm does random things to a cluster, checks that no host is overfull and
// that no slot idles while a job could use it, and returns the history.
func storm(c *check.C, seed uint64) (history string) {
	random := rand.New(rand.NewPCG(seed, 0))
	hook := func(cmd Command) Fault {
		kinds := FaultKinds(cmd.Args[0])
		if random.IntN(4) > 0 {
			return Fault{}
		}
		return Fault{Kind: kinds[random.IntN(len(kinds))]}
	}
	withCluster(c, Options{Hosts: numberedHosts(3, 2), Hook: hook, MaxJobID: 20, CleanPeriod: time.Minute}, func(r *rig) {
		r.patience = time.Minute
		for range 200 {
			id, host := 1+random.IntN(20), fmt.Sprint("node", 1+random.IntN(3))
			switch n := random.IntN(14); {
			case n < 4:
				r.run("bsub -r -W 3 -R", fmt.Sprintf("rusage[mem=%d]", random.IntN(3)))
			case n < 10:
				r.run([]string{"bkill", "bkill -r", "bstop", "bresume", "btop", "bjobs -l"}[n-4], strconv.Itoa(id))
			case n < 12:
				_ = []func(int) error{r.Requeue, r.Forget}[n-10](id) // Most ids are not in the right state.
			default:
				r.must(r.SetHost(host, []HostState{HostOK, HostDown, HostUnreachable}[random.IntN(3)]))
				r.sleep(10 * time.Second)
			}
		}
		for _, h := range numberedHosts(3, 2) {
			r.must(r.SetHost(h.Name, HostOK))
		}
		started, pending, onHost := 0, 0, map[string]int{}
		for _, j := range r.Jobs() {
			if j.Status == Pending {
				pending++
			} else if j.Status != Held && !j.Status.Finished() {
				started++
				onHost[j.Host]++
				c.Check(onHost[j.Host] <= 2 && j.Alive, check.Equals, true, check.Commentf("seed %d: %+v", seed, j))
			}
		}
		c.Check(pending == 0 || started == 6, check.Equals, true, check.Commentf("seed %d", seed))
		history = fmt.Sprint(r.History())
	})
	return history
}

func (*Suite) TestRandomStormsKeepTheBooksAndRepeat(c *check.C) {
	for seed := range uint64(15) {
		first, second := storm(c, seed), storm(c, seed)
		c.Assert(first == second, check.Equals, true, check.Commentf("seed %d", seed))
	}
}
