package controller_test

import (
	"context"
	"crypto/tls"
	"net"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/certificate"

	"github.com/yc-node/yc-node/test/fakecloud"
	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
)

var _ = Describe("kubelet-certificates", func() {
	var one, ten *fakecloud.VM
	ipOf := func(vm *fakecloud.VM) string { return vm.Spec().NICs[0].IP }
	request, conditions := suite.RequestCertificate, suite.CertificateConditions
	BeforeEach(func() {
		one, _ = suite.AddMachine(fakecloud.Spec{Name: "node-1"})
		ten, _ = suite.AddMachine(fakecloud.Spec{Name: "node-10"})
		DeferCleanup(func() { suite.Kubectl("delete", "csr", "--all") })
	})

	It("approves what client-go's certificate manager asks for, and a TLS client then verifies the node", func(ctx context.Context) {
		suite.StartControllerManager([]string{"csrsigning"})
		// One listing only, so that the approval cannot be waiting for the next.
		launch("kubelet-certificates", "", "--interval=1h")
		directory := Must(suite.Cluster.TempDir())
		manager := Must(certificate.NewManager(&certificate.Config{
			ClientsetFn: func(*tls.Certificate) (kubernetes.Interface, error) { return suite.KubeletClient("node-1"), nil },
			Template:    ServingTemplate("node-1", "node-1", ipOf(one)), SignerName: certificatesv1.KubeletServingSignerName,
			GetUsages:        certificate.DefaultKubeletServingGetUsages,
			CertificateStore: Must(certificate.NewFileStore("kubelet-server", directory, directory, "", "")),
		}))
		manager.Start()
		DeferCleanup(manager.Stop)
		Eventually(manager.Current).ShouldNot(BeNil())

		// Over a pipe: a fake VM's address is never dialed.
		serverEnd, clientEnd := net.Pipe()
		defer clientEnd.Close()
		go tls.Server(serverEnd, &tls.Config{Certificates: []tls.Certificate{*manager.Current()}}).HandshakeContext(ctx) //nolint:errcheck // The client's result is the one that counts.
		Expect(tls.Client(clientEnd, &tls.Config{RootCAs: Must(cert.NewPool(suite.Cluster.CAFile())), ServerName: ipOf(one)}).HandshakeContext(ctx)).To(Succeed())
		Eventually(suite.Events("node-1", "CertificateApproved")).Should(HaveLen(1))
		suite.ExpectNoRefusals()
	})

	It("looks up an address and a VM that are newer than the listing, and believes no listing that is out of date", func() {
		ten.SetPublicIP("203.0.113.10")
		controller := launch("kubelet-certificates", "", "--interval=1h")
		Eventually(Metric(controller, "yc_node_controller_listing_trusted")).Should(Equal(1.0))
		one.SetPublicIP("203.0.113.1")
		ten.SetPublicIP("")
		joined, _ := suite.AddMachine(fakecloud.Spec{Name: "joined"})

		Eventually(conditions(request("node-1", "node-1", "203.0.113.1"))).Should(Equal("Approved"))
		Eventually(conditions(request("joined", joined.Spec().FQDN(), ipOf(joined)))).Should(Equal("Approved"))
		request("node-10", "node-10", "203.0.113.10")
		suite.ExpectWarning("node-10", "CertificatePending", "203.0.113.10")
	})

	It("leaves wrong requests pending, each with one Warning, at no cost to the cloud once they are judged", func() {
		suite.UpdateNodeStatus("node-1", func(node *corev1.Node) {
			node.Status.Addresses = append(node.Status.Addresses, corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: ipOf(ten)})
		})
		suite.StartKubelet(harness.KubeletOptions{Name: "thief", Untainted: true, Silent: true, ProviderID: ten.ProviderID()})
		wrong := []string{request("node-1", "node-1", ipOf(ten)), request("node-1", "node-10", ipOf(one)), request("thief", "thief", ipOf(ten))}
		launch("kubelet-certificates", "")

		suite.ExpectWarning("node-1", "CertificatePending", wrong[0], "another VM, "+ten.ID())
		suite.ExpectWarning("node-1", "CertificatePending", wrong[1], `"node-10" is not the Node's name`)
		suite.ExpectWarning("thief", "CertificatePending", "not tied")
		suite.AwaitListings(5)
		for _, name := range wrong {
			Expect(conditions(name)()).To(BeEmpty())
		}
		Expect(suite.Events("", "CertificatePending")()).To(HaveLen(3))
		Expect(suite.Cloud.Calls(fakecloud.Get)).To(Equal(3))
		Eventually(conditions(request("node-10", "node-10", ipOf(ten)))).Should(Equal("Approved"))
	})

	It("ends the Warning of a request once a later one of its kubelet is approved", func() {
		controller := launch("kubelet-certificates", "")
		outdated := request("node-1", "node-1", "203.0.113.99")
		Eventually(Warnings(controller, "CertificatePending")).Should(Equal(1.0))
		// Creation times are in whole seconds.
		suite.AwaitListings(7)

		Eventually(conditions(request("node-1", "node-1", ipOf(one)))).Should(Equal("Approved"))
		Eventually(Warnings(controller, "CertificatePending")).Should(BeZero())
		Expect(conditions(outdated)()).To(BeEmpty())
	})

	It("approves nothing while the cloud cannot be asked, in a dry run or for plan", func() {
		name := request("node-1", "node-1", ipOf(one))
		plan := Finished(launch("kubelet-certificates", "plan"))
		Expect(plan.ExitCode()).To(Equal(2))
		Expect(plan.Stdout()).To(MatchRegexp(name + " +approve"))
		dryRun := launch("kubelet-certificates", "", "--dry-run")
		Eventually(dryRun.Logs).Should(MatchRegexp("Dry run.*" + name))

		suite.Cloud.SetFaults(fakecloud.Faults{FailLookups: true})
		launch("kubelet-certificates", "")
		suite.ExpectWarning("node-1", "CertificatePending", "cannot be looked up")
		Expect(conditions(name)()).To(BeEmpty())
		suite.Cloud.SetFaults(fakecloud.Faults{})
		Eventually(conditions(name)).Should(Equal("Approved"))
	})
})
