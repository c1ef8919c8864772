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

var _ = Describe("A pruner with an existing Secret", func() {
	const name = "yandex-cloud"
	secret := func(data map[string]string) *corev1.Secret {
		return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, StringData: data}
	}
	// Its VM has no service account, so only the Secret can give it a listing.
	start := func(hostFolder, values string, data map[string]string) (pod, *harness.Program) {
		GinkgoHelper()
		secrets := suite.Cluster.Client.CoreV1().Secrets(namespace)
		Must(secrets.Create(context.Background(), secret(data), metav1.CreateOptions{}))
		DeferCleanup(secrets.Delete, context.Background(), name, metav1.DeleteOptions{})
		install("pruner: {existingSecret: " + name + ", " + quickPruner + ", " + values + "}")
		p := prunerPodOn("control")
		return p, p.startPruner(suite.Cloud.AddVM(fakecloud.Spec{Folder: hostFolder}))
	}
	expectToSeeNewVM := func(node string) {
		GinkgoHelper()
		suite.AddWorker(node)
		Eventually(suite.Node(node)).Should(HaveLabel(corev1.LabelInstanceTypeStable, fakecloud.DefaultPlatform))
	}

	It("works with that of dlisin's CCM", func() {
		start(harness.PrunerHostFolder, "", map[string]string{
			"access-token": suite.Cloud.IssueOAuthToken(fakecloud.DefaultAccount) + "\n",
			"folder-id":    fakecloud.DefaultFolder + "\n",
		})
		expectToSeeNewVM("worker")
	})

	It("works with that of Deckhouse's CCM, and takes up a rotated key without a restart", func(ctx context.Context) {
		old, fresh := Must(suite.Cloud.IssueKey(fakecloud.DefaultAccount)), Must(suite.Cloud.IssueKey(fakecloud.DefaultAccount))
		p, pruner := start(harness.PrunerHostFolder, "", map[string]string{"service-account-json": string(old.JSON), "folder-id": fakecloud.DefaultFolder})
		expectToSeeNewVM("before")

		suite.Cloud.Revoke(old.ID)
		suite.Cloud.ExpireTokens()
		Eventually(Metric(pruner, "yc_node_pruner_listing_believable")).Should(BeZero())

		rotated := secret(map[string]string{"service-account-json": string(fresh.JSON), "folder-id": fakecloud.DefaultFolder})
		Must(suite.Cluster.Client.CoreV1().Secrets(namespace).Update(ctx, rotated, metav1.UpdateOptions{}))
		p.syncVolumes()
		expectToSeeNewVM("after")
	})

	DescribeTable("works with a key under another project's name", func(keyName, hostFolder string, data map[string]string) {
		data[keyName] = string(Must(suite.Cloud.IssueKey(fakecloud.DefaultAccount)).JSON)
		start(hostFolder, "", data)
		expectToSeeNewVM("worker")
	},
		Entry("Deckhouse's chart", "serviceAccountJSON", harness.PrunerHostFolder, map[string]string{"folderID": fakecloud.DefaultFolder + "\r\n"}),
		Entry("the CSI driver", "sa-key.json", fakecloud.DefaultFolder, map[string]string{}),
	)

	It("names a Secret that has nothing it can use, in the log and in doctor", func() {
		p, pruner := start(fakecloud.DefaultFolder, "", map[string]string{"key.json": "{}"})
		Eventually(pruner.Logs).Should(MatchRegexp(`WARN.*no credential under a known key.*key\.json`))
		doctor := p.launch("doctor")
		doctor.Host = suite.Cloud.AddVM(fakecloud.Spec{ServiceAccount: fakecloud.DefaultAccount})
		Expect(Finished(suite.LaunchPruner(doctor)).Stdout()).To(MatchRegexp(`WARNING +credentials.*\n.*"key\.json"`))
	})

	It("lists its VM's folder if the Secret names none", func() {
		start(fakecloud.DefaultFolder, "", map[string]string{"access-token": suite.Cloud.IssueIAMToken(fakecloud.DefaultAccount)})
		expectToSeeNewVM("worker")
	})

	It("prefers pruner.folderIDs to the Secret's folder", func() {
		start(harness.PrunerHostFolder, "folderIDs: ["+fakecloud.DefaultFolder+"]", map[string]string{
			"access-token": suite.Cloud.IssueIAMToken(fakecloud.DefaultAccount),
			"folder-id":    harness.PrunerHostFolder,
		})
		expectToSeeNewVM("worker")
	})
})
