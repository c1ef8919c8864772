package reboots_test

import (
	"context"
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
)

// The samples are what that release's own program had stored when it was killed in each phase.
var _ = Describe("A reboot that the release fc7ede9 left half done is finished, with one restart in all,", func() {
	type reboot struct{ UID, VM, Key, Operation string }
	var worker Machine

	// leave puts the cluster as that release left it. The Node's UID and the times are all that a test cannot have the same.
	leave := func(phase string) reboot {
		GinkgoHelper()
		sample := Must(os.ReadFile(filepath.Join(Must(harness.Root()), "test/promises/releases/fc7ede9/reboots-"+phase+".json")))
		var record struct{ Reboots []reboot }
		Expect(json.Unmarshal(sample, &record)).To(Succeed())
		Expect(record.Reboots).To(ConsistOf(HaveField("VM", worker.ID())))
		text := strings.ReplaceAll(string(sample), record.Reboots[0].UID, string(Must(suite.Node("worker")()).UID))
		text = regexp.MustCompile(`\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d`).ReplaceAllString(text, time.Now().UTC().Add(-10*time.Second).Format("2006-01-02T15:04:05"))
		suite.Kubectl("--namespace=kube-system", "create", "configmap", "yc-node-reboots", "--from-literal=record.json="+text)

		// These were the same in every phase.
		suite.UpdateNode("worker", func(node *corev1.Node) {
			node.Spec.Unschedulable = true
			node.Annotations["yc-node/reboot"] = "a new kernel"
			node.Annotations["yc-node/cordoned-for-reboot"] = "true"
			node.Labels[corev1.LabelNodeExcludeBalancers] = "yc-node"
		})
		return record.Reboots[0]
	}
	// restartSlowly makes that release's call, and leaves the kubelet down.
	restartSlowly := func(ctx context.Context, key string) (operation string) {
		GinkgoHelper()
		worker.OnPower(func(bool) { worker.Kubelet.Stop() })
		operation = Must(suite.Cloud.Restart(ctx, worker.VM, key))
		Eventually(worker.Boots).Should(Equal(1))
		return operation
	}
	// finishBoot checks that the Node keeps its place and its cordon until it is back.
	finishBoot := func(ctx context.Context) {
		GinkgoHelper()
		suite.RequestReboot("next")
		suite.Start()
		suite.ExpectThroughListings(6, suite.Node("worker"), HaveField("Spec.Unschedulable", true))
		Expect(suite.Restarts()).To(BeZero())
		Expect(worker.Kubelet.Boot(ctx, "boot-1")).To(Succeed())
		suite.ExpectRebooted(worker.VM)
		Eventually(suite.Events("next", "RebootFinished")).Should(HaveLen(1))
		Expect(suite.Restarts()).To(Equal(1))
	}
	BeforeEach(func() {
		worker = suite.AddWithKubelet("worker")
		suite.Add("next")
	})

	It("from its drain", func() {
		suite.DeployWeb(1, 1, "worker")
		leave("draining")
		suite.Start()
		suite.ExpectRebooted(worker.VM)
		Expect(suite.Evictions("web", http.StatusCreated)()).To(HaveLen(1))
	})

	It("from just before its call to the cloud", func() {
		leave("restarting")
		suite.Start()
		suite.ExpectRebooted(worker.VM)
	})

	It("from just after that call", func(ctx context.Context) {
		restartSlowly(ctx, leave("restarting").Key)
		finishBoot(ctx)
	})

	It("from its wait for the boot", func(ctx context.Context) {
		left := leave("booting")
		Expect(restartSlowly(ctx, left.Key)).To(Equal(left.Operation))
		finishBoot(ctx)
	})
})
