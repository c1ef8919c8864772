//go:build e2e

package e2e_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/test/fakecloud"
	"github.com/yc-node/yc-node/test/guest"
	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
)

const routeTable = "enp0example000table"

// world is a control plane, a cloud and its guests.
type world struct {
	*Suite
	network *guest.Network
	workers []worker
	history *history
}

// worker is a guest. Its methods fail the spec on an error.
type worker struct{ *guest.Guest }

// startWorld is for a BeforeAll. It returns with each guest booted, and none joined.
func startWorld(names ...string) *world {
	GinkgoHelper()
	ctx := context.Background()
	w := &world{Suite: &Suite{Cloud: Must(fakecloud.Start(fakecloud.Options{}))}}
	DeferCleanup(w.Cloud.Close)
	w.Cloud.GrantRoles(fakecloud.DefaultAccount, fakecloud.DefaultFolder, fakecloud.Operator)
	w.Cloud.GrantNetworkRoles()
	w.Cloud.SetRoutes(routeTable)
	w.network = Must(guest.StartNetwork(ctx, w.Cloud))
	DeferCleanup(w.network.Close)
	w.Cluster = Must(harness.Start(ctx, harness.Options{AddressForGuests: guest.Gateway, NotReadyTaint: true}))
	DeferCleanup(w.Cluster.Stop)
	w.Watcher = Must(w.Cluster.WatchTaints(ctx))
	w.history = watchNodes(w.Cluster)
	for _, name := range names {
		spec := fakecloud.Spec{Name: name, Preemptible: true, ServiceAccount: fakecloud.DefaultAccount}
		w.workers = append(w.workers, worker{Must(w.network.AddGuest(ctx, w.Cluster, built.Image, spec))})
	}
	w.initControlPlane()
	w.onEach(func(each worker) {
		each.Start()
		Expect(each.Spec().Status).To(Equal(fakecloud.Running), each.Console())
		each.load(built.Image.HelperContainers()...)
	})
	return w
}

// onEach works on all the guests at once.
func (w *world) onEach(do func(worker)) {
	var all sync.WaitGroup
	for _, each := range w.workers {
		all.Go(func() {
			defer GinkgoRecover()
			do(each)
		})
	}
	all.Wait()
	Expect(CurrentSpecReport().Failed()).To(BeFalse(), "a step on a guest has failed")
}

// afterSpec is for a JustAfterEach.
func (w *world) afterSpec() {
	if w == nil {
		return
	}
	if CurrentSpecReport().Failed() {
		w.describe()
		return
	}
	Expect(w.Watcher.Check(context.Background())).To(Succeed())
	Expect(w.Cloud.HasSecret(w.Kubectl("get", "nodes,events", "--all-namespaces", "--output=yaml"))).To(BeFalse())
}

// describe prints what helps with a failure.
func (w *world) describe() {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	for _, command := range []string{"get nodes,pods,services,csr --all-namespaces --output=wide", "events --all-namespaces"} {
		GinkgoWriter.Println(w.Cluster.Kubectl(ctx, "", strings.Fields(command)...))
	}
	for _, each := range w.workers {
		GinkgoWriter.Printf("--- %s\n%s\n%s\n", each.Name(), w.history.outline(each.Name()), each.Console())
		GinkgoWriter.Println(each.Run(ctx, "journalctl --no-pager --lines=80; tail --lines=30 /var/log/pods/kube-system_*/*/*.log || true", nil))
	}
}

func (w *world) node(of worker) func() (*corev1.Node, error) { return w.Node(of.Name()) }

// run runs a script as root, and returns its stdout.
func (g worker) run(script string) string {
	GinkgoHelper()
	return Must(g.probe(script)())
}

func (g worker) probe(script string) func() (string, error) {
	return func() (string, error) {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		return g.Run(ctx, script, nil)
	}
}

// write saves a file, so that it outlasts a power cut.
func (g worker) write(path, content string) {
	GinkgoHelper()
	Must(g.Run(context.Background(), fmt.Sprintf("cat >%s && sync", path), strings.NewReader(content)))
}

func (g worker) load(containers ...guest.Container) {
	GinkgoHelper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	Expect(g.Load(ctx, containers...)).To(Succeed())
}

func (g worker) bootID() string {
	GinkgoHelper()
	return strings.TrimSpace(g.run("cat /proc/sys/kernel/random/boot_id"))
}

func (g worker) publicIP() string { return g.Spec().NICs[0].PublicIP }

// beItsNode matches a Ready Node with all that the agent gives it.
func (g worker) beItsNode() OmegaMatcher {
	return And(
		BeInitialized(),
		HaveField("Spec.ProviderID", g.ProviderID()),
		HaveLabel(corev1.LabelTopologyZone, "ru-central1-a"),
		HaveLabel(corev1.LabelTopologyRegion, "ru-central1"),
		g.haveItsAddresses(),
		HaveCondition(corev1.NodeReady, corev1.ConditionTrue),
	)
}

func (g worker) haveItsAddresses() OmegaMatcher {
	return HaveAddresses("InternalIP="+g.Address, "ExternalIP="+g.publicIP(), "Hostname="+g.Name())
}

func haveNoTaint() OmegaMatcher { return HaveField("Spec.Taints", BeEmpty()) }
