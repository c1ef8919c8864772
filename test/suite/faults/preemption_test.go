package faults_test

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/yc-node/yc-node/test/fakecloud"
	. "github.com/yc-node/yc-node/test/suite/support"
	"github.com/yc-node/yc-node/test/suite/support/fleet"
)

var _ = Describe("A preempted VM", func() {
	It("loses its pods to the real kube-controller-manager, with --out-of-service-after", func(ctx context.Context) {
		s.AddNode("witness")
		preempted := s.AddNode("preempted", fleet.NotReady)
		s.Kubectl("create", "serviceaccount", "default")
		pods := s.Cluster.Client.CoreV1().Pods(metav1.NamespaceDefault)
		for _, node := range []string{"witness", "preempted"} {
			// With no kubelet to confirm its end, only a forced deletion removes this pod.
			Must(pods.Create(ctx, &corev1.Pod{
				ObjectMeta: metav1.ObjectMeta{Name: "on-" + node},
				Spec:       corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Name: "db", Image: "db"}}},
			}, metav1.CreateOptions{}))
		}
		DeferCleanup(s.Kubectl, "delete", "pods,serviceaccounts", "--all", "--force")
		// The second finds a Node's pods by an index that the first sets up.
		s.StartControllerManager([]string{"node-lifecycle-controller", "taint-eviction-controller"})
		s.Run("--out-of-service-after=500ms")
		podsLeft := func() ([]corev1.Pod, error) {
			list, err := pods.List(ctx, metav1.ListOptions{})
			return list.Items, err
		}

		preempted.SetStatus(fakecloud.Stopped)

		Eventually(podsLeft).Should(ContainElement(And(HaveField("Name", "on-preempted"), HaveField("DeletionTimestamp", Not(BeNil())))))
		// Started late, since it sweeps at its start and then only every 20 s.
		s.StartControllerManager([]string{"pod-garbage-collector-controller"})
		Eventually(podsLeft).Should(ConsistOf(And(HaveField("Name", "on-witness"), HaveField("DeletionTimestamp", BeNil()))))
		Expect(s.Node("preempted")()).To(HaveTaint(corev1.TaintNodeOutOfService))
	})
})
