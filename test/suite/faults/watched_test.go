package faults_test

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
	"github.com/yc-node/yc-node/test/suite/support/fleet"
)

// What a pruner may ask in one interval of these specs' few Nodes. A busy loop
// asks hundreds of times as much.
const (
	cloudCallsPerInterval  = 8
	apiRequestsPerInterval = 6
)

// watchedPruner is a pruner behind a proxy, with its metrics from before the fault.
type watchedPruner struct {
	fleet.Pruner
	proxy *harness.Proxy

	admitted                time.Time
	cloudCalls, apiRequests int
	goroutines, files, heap float64
}

// startWatched starts a pruner, and waits until it leads and is at rest.
func startWatched(args ...string) *watchedPruner {
	GinkgoHelper()
	p := &watchedPruner{proxy: s.Proxy()}
	p.Pruner = s.RunBehind(p.proxy, args...)
	p.AwaitDecisions(3)
	p.admitted, p.cloudCalls, p.apiRequests = time.Now(), s.Cloud.Calls(), len(p.proxy.Requests(nil))
	p.goroutines, p.files, p.heap = Must(p.Metric("go_goroutines")), Must(p.Metric("process_open_fds")), Must(p.Metric(heapGoal))
	return p
}

// heapGoal is twice the live heap, without the garbage that comes and goes.
const heapGoal = "go_memstats_next_gc_bytes"

// expectRecovered checks that the pruner is as it was before the fault, that it
// never ran hot, and that it has tried no write to a Node but these.
func (p *watchedPruner) expectRecovered(writes ...string) {
	GinkgoHelper()
	Eventually(p.Leads).Should(BeTrue())
	Eventually(p.Gauge("listing_believable")).Should(BeEquivalentTo(1))
	p.AwaitDecisions(2)
	Expect(p.Healthy()).To(Succeed())
	Expect(p.Ready()).To(Succeed())
	Expect(slices.Compact(slices.Sorted(slices.Values(p.nodeWrites())))).To(ConsistOf(writes))

	cloudCalls, apiRequests := s.Cloud.Calls()-p.cloudCalls, len(p.proxy.Requests(nil))-p.apiRequests
	intervals := 1 + int(time.Since(p.admitted)/fleet.Interval)
	GinkgoWriter.Printf("%d intervals, %d cloud calls, %d API requests; before them %.0f goroutines, %.0f files and a heap goal of %.1f MB\n",
		intervals, cloudCalls, apiRequests, p.goroutines, p.files, p.heap/1e6)
	Expect(cloudCalls).To(BeNumerically("<=", intervals*cloudCallsPerInterval), "cloud calls")
	Expect(apiRequests).To(BeNumerically("<=", intervals*apiRequestsPerInterval), "API requests")

	Eventually(Metric(p.Program, "go_goroutines")).Should(BeNumerically("<=", p.goroutines+5), "goroutines")
	Eventually(Metric(p.Program, "process_open_fds")).Should(BeNumerically("<=", p.files+1), "open files")
	Eventually(Metric(p.Program, heapGoal)).Should(BeNumerically("<=", 1.5*p.heap), "heap")
}

// nodeWrites lists the pruner's tries, each as "METHOD name", refused ones too.
func (p *watchedPruner) nodeWrites() []string {
	writes := []string{}
	for _, request := range p.proxy.Requests(harness.ProxyRequest.IsNodeWrite) {
		writes = append(writes, request.Method+" "+strings.TrimPrefix(request.Path, "/api/v1/nodes/"))
	}
	return writes
}

// before runs a hook before each of the pruner's requests that matches.
func (p *watchedPruner) before(match func(harness.ProxyRequest) bool, hook func(context.Context) error) {
	p.proxy.SetHooks(harness.ProxyHooks{Before: func(ctx context.Context, request harness.ProxyRequest) error {
		if match(request) {
			return hook(ctx)
		}
		return nil
	}})
}

func isDeletion(r harness.ProxyRequest) bool { return r.Method == http.MethodDelete }
func isPatch(r harness.ProxyRequest) bool    { return r.Method == http.MethodPatch }

// atMost makes a hook that does nothing after its first few calls.
func atMost(times int64, hook func(context.Context) error) func(context.Context) error {
	var calls atomic.Int64
	return func(ctx context.Context) error {
		if calls.Add(1) > times {
			return nil
		}
		return hook(ctx)
	}
}
