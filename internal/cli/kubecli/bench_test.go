//go:build kube

package kubecli

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// BenchmarkIdleRequests counts the service's requests, through a proxy, while
// its Jobs all wait. It fails if they grow with the number of Jobs.
func BenchmarkIdleRequests(b *testing.B) {
	const polls, interval = 20, time.Second
	kubeconfig, requests := countingProxy(b)
	s := startService(b, b.TempDir(), "kube-dispatch", fmt.Sprintf("PollInterval: %s\nCommandTimeout: 2m\nLimits: {PendingJobs: 0}\nKubernetes: {Kubeconfig: %q}", interval, kubeconfig))
	defer s.kill()

	var counts []int64
	queued := 0
	for _, jobs := range []int{20, 200, 2000} {
		submit := s.command("submit", "-")
		submit.Stdin = strings.NewReader(strings.Repeat("true\n", jobs-queued))
		s.output(submit)
		queued = jobs
		s.await("a pod for each Job", func() bool {
			time.Sleep(2 * time.Second)
			return len(s.objects()) == 2*jobs
		})

		before := requests.Load()
		time.Sleep(polls * interval)
		counts = append(counts, requests.Load()-before)
		b.ReportMetric(float64(counts[len(counts)-1])/polls, fmt.Sprintf("requests/poll@%d", jobs))
	}
	b.ReportMetric(0, "ns/op")
	// A window may hold one poll more than another, and a renewal of each watch.
	if counts[2] > counts[0]+5 {
		b.Errorf("requests grew with the number of Jobs: %v", counts)
	}
}

func countingProxy(b *testing.B) (kubeconfig string, requests *atomic.Int64) {
	must := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	if os.Getenv("SERVICE_KUBECONFIG") == "" {
		b.Fatal("this needs the cluster that `make bench-kube` starts")
	}
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("SERVICE_KUBECONFIG"))
	must(err)
	server, err := url.Parse(config.Host)
	must(err)
	proxy := httputil.NewSingleHostReverseProxy(server)
	proxy.Transport, err = rest.TransportFor(config)
	must(err)

	requests = new(atomic.Int64)
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		proxy.ServeHTTP(w, r)
	}))
	b.Cleanup(front.Close)
	kubeconfig = filepath.Join(b.TempDir(), "kubeconfig")
	must(os.WriteFile(kubeconfig, fmt.Appendf(nil, `
current-context: c
clusters: [{name: c, cluster: {server: %q}}]
contexts: [{name: c, context: {cluster: c, namespace: kube-dispatch}}]`, front.URL), 0o600))
	return kubeconfig, requests
}
