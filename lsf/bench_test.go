package lsf_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"runtime"
	"testing"
)

// listingOf returns what bjobs prints for n jobs, of which a tenth run.
func listingOf(n int) []byte {
	out := bytes.NewBufferString(fmt.Sprintf("{\n  \"COMMAND\":\"bjobs\",\n  \"JOBS\":%d,\n  \"RECORDS\":[", n))
	for i := range n {
		stat, host, reason := "PEND", "", fmt.Sprintf("Job slot limit reached: %d hosts;", i%50)
		if i%10 == 0 {
			stat, host, reason = "RUN", fmt.Sprintf("4*node%04d", i/10%6000), ""
		}
		fmt.Fprintf(out, `
    {
      "JOBID":"%d",
      "STAT":"%s",
      "JOB_NAME":"zzzzz-dz642-%015d",
      "EXEC_HOST":"%s",
      "QUEUE":"normal",
      "PEND_REASON":"%s"
    },`, i+1, stat, i, host, reason)
	}
	out.Truncate(out.Len() - 1)
	return append(out.Bytes(), "\n  ]\n}\n"...)
}

func heapInUse() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

func BenchmarkList(b *testing.B) {
	for _, n := range []int{20_000, 500_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			output := listingOf(n)
			backend := inPieces(output, 32<<10)
			b.SetBytes(int64(len(output)))
			b.ReportAllocs()
			for b.Loop() {
				if jobs, err := backend.List(ctx); err != nil || len(jobs) != n {
					b.Fatal(len(jobs), err)
				}
			}
			before := heapInUse()
			jobs, _ := backend.List(ctx)
			b.ReportMetric((heapInUse()-before)/float64(n), "retained-B/job")
			runtime.KeepAlive(jobs)
			runtime.KeepAlive(backend)
		})
	}
}

// BenchmarkListByEncodingJSON is the yardstick: decoding alone, into structs.
func BenchmarkListByEncodingJSON(b *testing.B) {
	output := listingOf(500_000)
	b.SetBytes(int64(len(output)))
	b.ReportAllocs()
	for b.Loop() {
		var listing struct {
			Records []struct {
				JobID, Stat, Queue string
				Name               string `json:"JOB_NAME"`
				Host               string `json:"EXEC_HOST"`
				Reason             string `json:"PEND_REASON"`
			}
		}
		if err := json.Unmarshal(output, &listing); err != nil {
			b.Fatal(err)
		}
	}
}
