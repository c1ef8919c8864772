package deploy_test

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/yc-node/yc-node/test/fakecloud"
	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
)

var _ = Describe("The controller in the chart", func() {
	It("is absent by default", func() {
		Expect(output(helmChart("template", ""))).NotTo(ContainSubstring("controller"))
	})

	DescribeTable("refuses", func(values, message string) {
		process := helmChart("template", values)
		Expect(process.ExitCode()).NotTo(BeZero())
		Expect(process.Logs()).To(ContainSubstring(message))
	},
		Entry("no controllers", "controller: {enabled: true}", "controller.controllers is empty"),
		Entry("an unknown one", "controller: {enabled: true, controllers: [reboot]}", "controllers"),
		Entry("the VM's account for writes, unless it is chosen", "controller: {enabled: true, controllers: [reboots]}", "controller.useVMServiceAccount"),
		Entry("load balancers with no cluster name", "controller: {enabled: true, existingSecret: a, controllers: [load-balancers]}", "controller.clusterName"),
		Entry("routes with no table", "controller: {enabled: true, existingSecret: a, clusterName: a, controllers: [routes]}", "controller.routes.tableIDs"),
		Entry("a mount of all /run", "agent: {rebootRequiredFile: /run/reboot-required}", "a directory of its own"),
		Entry("the same by another path", "agent: {rebootRequiredFile: /var/run/x/../reboot-required}", "a directory of its own"),
	)

	It("grants only the rights of the controllers that are on", func() {
		rights := func(values string) string {
			return output(helmChart("template", "rbac: {controllerUser: true}\ncontroller: "+values, "--show-only=templates/controller-rbac.yaml"))
		}
		Expect(rights("{controllers: [kubelet-certificates]}")).NotTo(MatchRegexp("pods|patch|configmaps"))
		Expect(rights("{controllers: [preempted]}")).NotTo(MatchRegexp("certificates|patch|eviction|configmaps"))
		Expect(rights("{controllers: [reboots]}")).NotTo(MatchRegexp("certificates|delete|services|status"))
		Expect(rights("{controllers: [routes]}")).NotTo(MatchRegexp("pods|services|daemonsets"))
		Expect(rights("{controllers: [load-balancers]}")).NotTo(MatchRegexp("pods|nodes/status|configmaps"))
		Expect(rights("{controllers: [reboots], reboots: {protectedNamespaces: a=b}}")).To(ContainSubstring("delete"))
	})

	It("runs as its pod would, on a cordoned Node too, and passes doctor there", func() {
		install(`controller: {enabled: true, useVMServiceAccount: true, controllers: [kubelet-certificates, preempted, reboots, routes, load-balancers], vmSelector: {cluster: ours},
  clusterName: Production, routes: {tableIDs: [a, b], clusterCIDRs: [10.244.0.0/16]}, loadBalancers: {namespaces: [a, b], nodeSelector: "pool in (a, b)", check: node-port},
  reboots: {maxReboots: 0, days: [mon-fri, sun], hours: "22:00-06:00", timeZone: Europe/Moscow, protectedNamespaces: "tier in (a, b)", repairAfter: 5m}}`)
		deployment := Must(suite.Cluster.Client.AppsV1().Deployments(namespace).Get(context.Background(), harness.ControllerName, metav1.GetOptions{}))
		p := createPod(deployment.Spec.Template, "control")
		Expect(p.Spec.Tolerations).To(ContainElement(HaveField("Key", corev1.TaintNodeUnschedulable)))
		Expect(p.Spec.Containers[0].Env).To(ContainElement(corev1.EnvVar{Name: "YC_NODE_MAX_REBOOTS", Value: "0"}))
		vm := suite.Cloud.AddVM(fakecloud.Spec{Name: "control", ServiceAccount: fakecloud.DefaultAccount, Labels: map[string]string{"cluster": "ours"}})
		suite.StartKubelet(harness.InitializedOn(vm))
		suite.Cloud.GrantNetworkRoles()
		suite.Cloud.SetRoutes("a")
		suite.Cloud.SetRoutes("b")

		daemon, doctor := p.launch(""), p.launch("doctor")
		daemon.Host, doctor.Host = vm, vm
		daemon.Args = []string{"--listen-address=127.0.0.1:" + freePort()}
		Eventually(Metric(suite.LaunchController(daemon), "yc_node_controller_leader")).Should(Equal(1.0))
		Expect(output(Finished(suite.LaunchController(doctor)).Process)).To(And(Not(MatchRegexp("WARNING|FAILED|SKIPPED")), ContainSubstring("the leader reports none")))
	})
})
