package fleet

import (
	"context"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/yc-node/yc-node/test/harness"
	"github.com/yc-node/yc-node/test/suite/support"
)

// The short settings, which a flag overrides.
const (
	Interval = 150 * time.Millisecond
	Grace    = 500 * time.Millisecond
)

// Pruner is a running pruner.
type Pruner struct {
	*harness.Program
	// longestWait is the longest that it lets a Node wait before it acts.
	longestWait time.Duration
}

// Run starts a pruner with the short settings, and no least age for Nodes.
func (s Suite) Run(args ...string) Pruner {
	GinkgoHelper()
	return s.Launch(harness.Launch{Args: args})
}

// Launch is Run with every choice open.
func (s Suite) Launch(launch harness.Launch) Pruner {
	GinkgoHelper()
	launch.Env = slices.Concat([]string{
		"YC_NODE_INTERVAL=" + Interval.String(), "YC_NODE_GRACE_PERIOD=" + Grace.String(), "YC_NODE_MIN_NODE_AGE=0s",
	}, launch.Env)
	return Pruner{s.LaunchPruner(launch), longestWait(launch.Args)}
}

// longestWait leaves out a wait of a minute or more, which no spec means to see end.
func longestWait(args []string) time.Duration {
	longest := Grace
	for _, arg := range args {
		_, value, _ := strings.Cut(arg, "=")
		if wait, err := time.ParseDuration(value); err == nil && wait < time.Minute {
			longest = max(longest, wait)
		}
	}
	return longest
}

// Proxy returns a proxy for one pruner's requests to the API server.
func (s Suite) Proxy() *harness.Proxy {
	GinkgoHelper()
	return s.StartProxy(support.Must(s.Cluster.PrunerIdentity()))
}

// RunBehind is Run through a proxy.
func (s Suite) RunBehind(proxy *harness.Proxy, args ...string) Pruner {
	GinkgoHelper()
	return s.Launch(harness.Launch{Kubeconfig: proxy.Kubeconfig, Args: args})
}

// Gauge probes one of the pruner's own metrics, named without the prefix.
func (p Pruner) Gauge(name string, labels ...string) func() (float64, error) {
	return support.Metric(p.Program, "yc_node_pruner_"+name, labels...)
}

// Warnings probes how many Warnings of a reason hold now.
func (p Pruner) Warnings(reason string) func() (float64, error) {
	return p.Gauge("warnings", "reason="+reason)
}

// Leads probes whether the pruner says that it leads.
func (p Pruner) Leads() (bool, error) {
	leader, err := p.Gauge("leader")()
	return leader == 1, err
}

// AwaitDecisions waits until the pruner has judged every Node so many more times.
func (p Pruner) AwaitDecisions(count int) {
	GinkgoHelper()
	var before float64
	Eventually(func() (err error) { before, err = p.Gauge("decision_seconds")(); return err }).Should(Succeed())
	Eventually(p.Gauge("decision_seconds")).Should(BeNumerically(">=", before+float64(count)))
}

// Outlast waits until the pruner would certainly have acted on things as they are
// now. Passes alone prove nothing, since they can be 20 ms apart, and time alone
// proves nothing on a busy machine. Of two passes, the second began after the wait.
func (p Pruner) Outlast() {
	GinkgoHelper()
	p.AwaitDecisions(1)
	time.Sleep(Interval)
	p.AwaitDecisions(2) // A listing has started the clocks.
	time.Sleep(p.longestWait)
	p.AwaitDecisions(2) // They have run out, and it has had its turn.
}

// ExpectKept lets the pruner look for long enough, and then finds the Nodes.
func (s Suite) ExpectKept(pruner Pruner, names ...string) {
	GinkgoHelper()
	pruner.Outlast()
	Expect(s.NodeNames()()).To(ContainElements(names))
}

// ExpectGone waits until the Nodes have been deleted.
func (s Suite) ExpectGone(names ...string) {
	GinkgoHelper()
	Eventually(s.NodeNames()).ShouldNot(ContainElement(BeElementOf(names)))
}

// ExpectTold waits for an Event on a Node that says all these things.
func (s Suite) ExpectTold(node, reason string, says ...string) {
	GinkgoHelper()
	Eventually(s.Messages(node, reason)).Should(ContainElement(Say(says...)), "%s on %s", reason, node)
}

// Say matches a text that holds all the parts.
func Say(parts ...string) OmegaMatcher {
	matchers := []OmegaMatcher{Not(BeEmpty())}
	for _, part := range parts {
		matchers = append(matchers, ContainSubstring(part))
	}
	return And(matchers...)
}

// WrittenAt waits for a request that changes a Node, and returns when the last one arrived.
func (s Suite) WrittenAt(verb, node string) time.Time {
	GinkgoHelper()
	writes := s.Requests(harness.RequestFilter{Verb: verb, Resource: "nodes", Name: node, Code: 200})
	Eventually(writes).ShouldNot(BeEmpty(), "no %s of %s", verb, node)
	all := support.Must(writes())
	return all[len(all)-1].Time
}

// NodeWrites probes the pruners' tries to change or delete a Node, each as "verb name".
func (s Suite) NodeWrites() ([]string, error) {
	requests, err := s.Cluster.Requests(harness.RequestFilter{UserAgent: harness.PrunerName, Resource: "nodes", WritesOnly: true})
	writes := []string{}
	for _, request := range requests {
		writes = append(writes, request.Verb+" "+request.Name)
	}
	return writes, err
}

// SetPaused pauses or resumes pruning.
func (s Suite) SetPaused(paused bool) {
	GinkgoHelper()
	Expect(s.Cluster.SetPaused(context.Background(), paused)).To(Succeed())
}

// LeaderLease reads the leader's Lease from kube-system.
func (s Suite) LeaderLease() (*coordinationv1.Lease, error) {
	return s.Cluster.Client.CoordinationV1().Leases(metav1.NamespaceSystem).Get(context.Background(), harness.PrunerName, metav1.GetOptions{})
}
