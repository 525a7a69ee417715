package arvados

import (
	"runtime"
	"testing"
	"time"

	fake "github.com/lsf-dispatch/lsf-dispatch/internal/arvados/arvadostest"
)

// BenchmarkRestart reads 20,000 running containers at 5 ms a request. The time
// includes the fake's own work.
func BenchmarkRestart(b *testing.B) {
	const running = 20_000
	arvados := fake.New(fake.Options{Latency: 5 * time.Millisecond, NoHistory: true})
	arvados.AddMany(running, fake.Request{State: fake.Running})
	heap := func() float64 {
		var m runtime.MemStats
		runtime.GC()
		runtime.GC()
		runtime.ReadMemStats(&m)
		return float64(m.HeapAlloc)
	}
	before := heap()
	var u *Upstream
	for b.Loop() {
		u, _ = New(Options{Cluster: testCluster(), Transport: arvados})
		if held, err := u.Changes(b.Context(), true); len(held) != running {
			b.Fatal(len(held), err)
		}
	}
	b.ReportMetric((heap()-before)/running, "B/container")
	b.ReportMetric(float64(arvados.Stats().Requests)/float64(b.N), "requests")
	runtime.KeepAlive(u)
}
