package network_test

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	vpcpb "github.com/yandex-cloud/go-genproto/yandex/cloud/vpc/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/test/fakecloud"
	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
)

var _ = Describe("doctor, as a preflight,", func() {
	const folder, everyone = fakecloud.DefaultFolder, "0.0.0.0/0"
	internal := []string{"yandex.cloud/load-balancer-type", "internal", "yandex.cloud/subnet-id", fakecloud.DefaultSubnet}

	doctorWith := func(env []string, args ...string) *harness.Program {
		GinkgoHelper()
		before := suite.Cloud.NetworkWrites()
		doctor := suite.RunReadOnly(func() *harness.Program {
			return launch(harness.Launch{Command: "doctor", Env: env, Args: append(args, "-o=json")})
		})
		Expect(suite.Cloud.NetworkWrites()).To(Equal(before))
		return doctor
	}
	doctor := func(args ...string) *harness.Program {
		GinkgoHelper()
		return doctorWith(nil, args...)
	}
	addNodeIn := func(n int, groups ...string) {
		addNode(n).Update(func(s *fakecloud.Spec) { s.NICs[0].SecurityGroups = append([]string{}, groups...) })
	}
	setRules := func(group string, rules ...*vpcpb.SecurityGroupRule) {
		suite.Cloud.PutSecurityGroup(group, folder, rules...)
	}
	kubeProxyChecks := fakecloud.Ingress("TCP", 10256, 10256, fakecloud.HealthChecks)
	checksRule := func(group string, port int) string {
		return fmt.Sprintf(`update-rules %s --add-rule 'direction=ingress,protocol=tcp,port=%d,predefined=loadbalancer_healthchecks'`, group, port)
	}

	It("names the Node, the group, the port and the rule, until a Service can be reached", func() {
		addNodeIn(1, "nodes", "ssh")
		addService("web", nil)
		setRules("ssh", fakecloud.Ingress("TCP", 22, 22, everyone))
		setRules("nodes", fakecloud.Ingress("ANY", 0, 0, fakecloud.SameGroup), fakecloud.Ingress("ANY", 0, 0, "10.0.0.0/8"), fakecloud.Egress("ANY", 0, 0, everyone))

		closed := doctor()
		Expect(closed.ExitCode()).To(Equal(1))
		Expect(Findings(closed, "health-checks")).To(MatchFindings(`^failed: for kube-public/web, .*TCP 10256 on worker-1 .*nodes-name, ssh-name.*` + checksRule("nodes", 10256)))
		Expect(Findings(closed, "clients")).To(MatchFindings(`^failed: for kube-public/web, .*internet to TCP 30080 on worker-1.*protocol=tcp,port=30080,v4-cidrs=\[CLIENTS\]`))

		setRules("ssh", kubeProxyChecks, fakecloud.Ingress("TCP", 30080, 30080, "198.51.100.0/24"))
		open := doctor()
		Expect(open.ExitCode()).To(BeZero(), open.Stdout())
		Expect(Findings(open, "health-checks")).To(MatchFindings(`^ok: `))
		Expect(Findings(open, "clients")).To(MatchFindings(`^ok: .*from 198.51.100.0/24`))
	})

	It("goes by each Service's check port and protocols, and by the Nodes that are targets", func() {
		addNodeIn(1, "nodes")
		addNodeIn(2, "closed")
		suite.Kubectl("label", "node", "worker-2", corev1.LabelNodeExcludeBalancers+"=")
		setRules("closed")
		setRules("nodes", kubeProxyChecks, fakecloud.Ingress("TCP", 30000, 32767, everyone))
		addService("web", nil)
		addService("local", func(s *corev1.Service) {
			s.Spec.ExternalTrafficPolicy = corev1.ServiceExternalTrafficPolicyLocal
			s.Spec.HealthCheckNodePort = 30500
			s.Spec.Ports = []corev1.ServicePort{{Port: 53, NodePort: 30053, Protocol: corev1.ProtocolUDP}}
		})
		addService("theirs", func(s *corev1.Service) {
			s.Spec.LoadBalancerClass = new("example.com/another")
			s.Spec.Ports[0].Protocol = corev1.ProtocolUDP
		})

		By("a rule for everyone, which admits the checks too")
		first := doctor()
		Expect(Findings(first, "health-checks")).To(MatchFindings(`^ok: .*TCP 30500 \(kube-public/local\)`))
		Expect(Findings(first, "clients")).To(MatchFindings(`^failed: for kube-public/local, .*UDP 30053 on worker-1 \(.*protocol=udp,port=30053`))

		setRules("nodes", kubeProxyChecks)
		Expect(Findings(doctor("--load-balancer-check=node-port"), "health-checks")).To(MatchFindings(checksRule("nodes", 30080), checksRule("nodes", 30500)))
	})

	It("never advises opening a port that may be private to everyone", func() {
		addNodeIn(1, "nodes")
		setRules("nodes", kubeProxyChecks)
		addService("was-private", nil, internal...)
		controller := start()
		awaitAddress("was-private")
		controller.Kill()
		patch("was-private", `{"metadata":{"annotations":{"yandex.cloud/load-balancer-type":"external","yandex.cloud/subnet-id":null}}}`)
		addService("private", nil, internal...)
		addService("limited", func(s *corev1.Service) { s.Spec.LoadBalancerSourceRanges = []string{"198.51.100.0/24"} })

		findings := Findings(doctor(), "clients")
		Expect(findings).To(MatchFindings(`^failed: for kube-public/private, .*private range`, `^failed: for kube-public/was-private, .*private range`, `^unchecked: .*refused.*kube-public/limited`))
		Expect(findings).NotTo(ContainElement(ContainSubstring(everyone)))
	})

	It("warns before any Service exists that a NIC with no group has the network's default one", func() {
		addNodeIn(1)

		warned := doctor()
		Expect(warned.ExitCode()).To(BeZero(), warned.Stdout())
		Expect(Findings(warned, "health-checks")).To(MatchFindings(
			`^warning: .*worker-1 \(the network's default security group.*`+checksRule(fakecloud.DefaultGroup, 10256)+`.*every other VM`,
			`^warning: .*Local.*from-port=30000,to-port=32767,predefined=loadbalancer_healthchecks`))
		Expect(Findings(warned, "clients")).To(MatchFindings(`^warning: .*Fix: Run doctor again when a Service exists`))
		Expect(Findings(warned, "pod-traffic")).To(MatchFindings(`^warning: .*from the pods' 10.244.0.0/16 on worker-1.*direction=ingress,protocol=any,.*\[10.244.0.0/16\]`))
		Expect(warned.Stdout()).NotTo(ContainSubstring(everyone))
		Expect(Findings(doctor("--load-balancer-check=node-port"), "health-checks")).To(MatchFindings(`^warning: .*TCP 30000-32767`))

		setRules(fakecloud.DefaultGroup, fakecloud.Ingress("ANY", 0, 0, "10.0.0.0/8"))
		Expect(Findings(doctor(), "pod-traffic")).To(MatchFindings(`^warning: .*to the pods' .*direction=egress`))
	})

	It("leaves unchecked what it may not read, and what Yandex does not document", func() {
		addNodeIn(1, fakecloud.OpenGroup)
		addNodeIn(2, "elsewhere")
		addNodeIn(3)
		suite.Cloud.PutSecurityGroup("elsewhere", "b1g0network", fakecloud.Ingress("ANY", 0, 0, everyone), fakecloud.Egress("ANY", 0, 0, everyone))
		suite.Cloud.ChangeDefaultNetwork(func(n *vpcpb.Network) { n.DefaultSecurityGroupId = "" })
		addService("web", nil)

		unchecked := doctor()
		Expect(unchecked.ExitCode()).To(BeZero(), unchecked.Stdout())
		for _, check := range []string{"health-checks", "clients", "pod-traffic"} {
			Expect(Findings(unchecked, check)).To(MatchFindings(`^unchecked: on worker-2: .*elsewhere Fix: .*vpc.viewer`, `^unchecked: on worker-3: .*no default one`), check)
		}

		suite.Cloud.GrantRoles(fakecloud.DefaultAccount, "b1g0network", fakecloud.NetworkViewer)
		suite.Cloud.ChangeDefaultNetwork(func(n *vpcpb.Network) { n.DefaultSecurityGroupId = fakecloud.OpenGroup })
		read := doctor()
		for _, check := range []string{"health-checks", "clients", "pod-traffic"} {
			Expect(Findings(read, check)).To(MatchFindings(`^ok: `), check)
		}
	})

	It("says why it cannot tell which NIC of a Node is the target", func() {
		addNode(1)
		Expect(Findings(doctor("--load-balancer-network-id=enp0another"), "clients")).To(MatchFindings(`^unchecked: on worker-1: .*has no NIC in the network enp0another`))
	})

	It("asks for the roles of the writes that it would make, each on its own folder", func() {
		addNode(1)
		const account = "aje0controller"
		suite.Cloud.Grant(account, folder)
		suite.Cloud.GrantRoles(account, folder, fakecloud.FolderAuditor, fakecloud.NetworkAdmin, fakecloud.PrivateBalancerAdmin)
		key := []string{suite.KeyOf(account)}
		roles := func(args ...string) []string { return Findings(doctorWith(key, args...), "write-roles") }
		const routes, noGateway = `^ok: vpc.privateAdmin`, `^warning: vpc.gateways.user.*--role vpc.gateways.user`

		Expect(roles()).To(MatchFindings(routes, noGateway, `^warning: load-balancer.admin`, `^warning: vpc.publicAdmin`))
		Expect(roles("--load-balancer-subnet-id=" + fakecloud.DefaultSubnet)).To(MatchFindings(routes, noGateway, `^ok: load-balancer.privateAdmin`))

		By("a table with no route to a gateway, and only internal Services")
		suite.Cloud.SetRoutes("plain")
		addService("private", nil, internal...)
		plain := Finished(suite.LaunchController(harness.Launch{Command: "doctor", Env: key, Args: []string{
			"--controllers=routes,load-balancers", "--cluster-name=prod", "--route-table-id=plain", "--cluster-cidr=10.244.0.0/16", "-o=json",
		}}))
		Expect(Findings(plain, "write-roles")).To(MatchFindings(routes, `^ok: load-balancer.privateAdmin`))

		By("a public Service, whose targets' network is in another folder")
		addService("web", nil)
		suite.Cloud.GrantRoles(account, folder, fakecloud.BalancerAdmin, fakecloud.PublicAdmin)
		suite.Cloud.GrantRoles(account, "b1g0network", fakecloud.NetworkViewer, fakecloud.FolderAuditor)
		suite.Cloud.ChangeDefaultNetwork(func(n *vpcpb.Network) { n.FolderId = "b1g0network" })
		Expect(roles()).To(MatchFindings(routes, `^ok: vpc.gateways.user.*has vpc.publicAdmin`, `^ok: load-balancer.admin`, `^warning: vpc.publicAdmin.*add-access-binding b1g0network`))
	})
})
