package fakelsf_test

import (
	"fmt"
	"runtime"
	"strconv"
	"testing"

	. "github.com/lsf-dispatch/lsf-dispatch/fakelsf"
)

// BenchmarkLoaded times commands on 100 full hosts, with the other jobs pending.
func BenchmarkLoaded(b *testing.B) {
	for _, jobs := range []int{5_000, 500_000} {
		c := New(Options{Hosts: numberedHosts(100, 32), NoHistory: true, MaxJobID: 1 << 30})
		for i := range jobs {
			if _, err := c.Add(Job{Name: fmt.Sprintf("zzzzz-dz642-%015d", i), MemoryMiB: int64(i % 10)}); err != nil {
				b.Fatal(err)
			}
		}
		run := func(b *testing.B, args ...string) {
			if r := c.Run(b.Context(), Command{Args: args}); r.Exit != 0 {
				b.Fatal(r.Stderr)
			}
		}
		b.Run(fmt.Sprint("bjobs/", jobs), func(b *testing.B) {
			for b.Loop() {
				run(b, "bjobs", "-json", "-o", "jobid stat job_name pend_reason")
			}
			var memory runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&memory)
			b.ReportMetric(float64(memory.HeapAlloc)/float64(jobs), "heap-B/job")
		})
		oldest := 0
		b.Run(fmt.Sprint("bsub+bkill/", jobs), func(b *testing.B) {
			for b.Loop() {
				oldest++
				run(b, "bsub", "-R", "select[maxmem>=1GB] rusage[mem=5]", "work")
				run(b, "bkill", strconv.Itoa(oldest))
			}
		})
		c.Close()
	}
}
