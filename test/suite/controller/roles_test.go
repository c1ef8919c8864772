package controller_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/yc-node/yc-node/test/fakecloud"
	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
)

var _ = Describe("doctor's check of roles", func() {
	const account, folder = fakecloud.DefaultAccount, fakecloud.DefaultFolder
	var last *harness.Program
	rolesWith := func(launch harness.Launch, controllers string) []string {
		GinkgoHelper()
		launch.Command = "doctor"
		launch.Args = []string{"--controllers=" + controllers, "-o=json"}
		last = Finished(suite.LaunchController(launch))
		Expect(suite.Cloud.Calls(fakecloud.StartVM, fakecloud.RestartVM)).To(BeZero())
		Expect(suite.Cloud.HasSecret(last.Stdout() + last.Logs())).To(BeFalse())
		return Findings(last, "write-roles")
	}
	roles := func(controllers string) []string {
		GinkgoHelper()
		return rolesWith(harness.Launch{Env: []string{suite.KeyOf(account)}}, controllers)
	}
	grant := func(on string, roles ...string) { suite.Cloud.GrantRoles(account, on, roles...) }

	It("finds a missing compute.operator before any drain, and passes it only once it sees it", func() {
		suite.UseCloud(fakecloud.Options{TLS: true})
		suite.Cloud.SetFaults(fakecloud.Faults{PageSize: 1})
		suite.AddMachine(fakecloud.Spec{Name: "worker", Preemptible: true})
		Expect(roles("kubelet-certificates")).To(BeEmpty())

		Expect(roles("preempted,reboots")).To(MatchFindings(
			`^failed: compute.operator, for starts and restarts: .*Fix: yc resource-manager folder add-access-binding ` + folder + ` --role compute.operator --subject serviceAccount:` + account))
		Expect(last.ExitCode()).To(Equal(1))

		By("a role that reads as much as an operator does, and restarts nothing")
		grant(folder, fakecloud.ComputeViewer)
		Expect(roles("reboots")).To(MatchFindings(`^unchecked: compute.operator.*Fix: .*resource-manager.auditor`))
		Expect(last.ExitCode()).To(BeZero())

		grant(folder, fakecloud.FolderAuditor)
		suite.Cloud.GrantRoles("aje0another", folder, fakecloud.Operator)
		Expect(roles("reboots")).To(MatchFindings(`^warning: compute.operator.* does not give it .*the cloud \(unchecked`))

		grant(folder, fakecloud.Operator)
		Expect(roles("reboots")).To(MatchFindings(`^ok: .*has compute.operator on the folder ` + folder))
	})

	It("takes a wider role on the cloud, and a role on every VM", func() {
		first, _ := suite.AddMachine(fakecloud.Spec{Name: "first"})
		second, _ := suite.AddMachine(fakecloud.Spec{Name: "second"})
		grant(first.ID(), fakecloud.Operator)
		Expect(roles("reboots")).To(MatchFindings(`^failed: .*` + second.ID()))
		grant(second.ID(), fakecloud.Operator)
		Expect(roles("reboots")).To(MatchFindings(`^ok: .*on each VM`))

		grant(fakecloud.CloudID, fakecloud.Editor)
		Expect(roles("reboots")).To(MatchFindings(`^ok: .*has editor on the cloud ` + fakecloud.CloudID))
	})

	It("does not fail a role that comes through a group, or from the organization", func() {
		suite.AddMachine(fakecloud.Spec{Name: "worker"})
		grant(fakecloud.CloudID, fakecloud.FolderAuditor)
		grant(fakecloud.OrganizationID, fakecloud.Operator)
		Expect(roles("reboots")).To(MatchFindings(`^warning: .*unless it comes from the organization Fix`))

		suite.Cloud.JoinGroup(account, "aje0operators")
		suite.Cloud.GrantRoles("aje0operators", folder, fakecloud.Operator)
		Expect(roles("reboots")).To(MatchFindings(`^warning: .*a group that has it: aje0operators`))
		Expect(last.ExitCode()).To(BeZero())
	})

	It("learns the account of its VM from Compute, and cannot learn a token's", func() {
		host, _ := suite.AddMachine(fakecloud.Spec{Name: "control", ServiceAccount: account})
		token := harness.Launch{Env: []string{"YANDEX_CLOUD_ACCESS_TOKEN=" + suite.Cloud.IssueIAMToken(account)}}
		Expect(rolesWith(token, "reboots")).To(MatchFindings(`^failed: .*serviceAccount:ACCOUNT_ID`))
		grant(folder, fakecloud.Operator, fakecloud.FolderAuditor)

		Expect(rolesWith(harness.Launch{Host: host}, "reboots")).To(MatchFindings(`^ok: `))
		Expect(rolesWith(token, "reboots")).To(MatchFindings(`^unchecked: .*a token does not say whose it is`))
		By("on a VM in a folder that it may not read")
		Expect(rolesWith(harness.Launch{}, "reboots")).To(MatchFindings(`^unchecked: .*which service account.*Fix: .*compute.auditor`))
	})

	It("asks for kms.keys.user on each key of a VM that it would start", func() {
		suite.UseCloud(fakecloud.Options{TLS: true})
		suite.AddMachine(fakecloud.Spec{Name: "regular", BootDiskKey: "abj0regular"})
		suite.AddMachine(fakecloud.Spec{Name: "spot", Preemptible: true, BootDiskKey: "abj0boot", Disks: []fakecloud.Disk{{}, {Folder: "b1g0data", Key: "abj0data", KeyFolder: "b1g0keys"}}})
		grant(folder, fakecloud.Operator, fakecloud.FolderAuditor, fakecloud.KeyUser)
		const operator, boot = `^ok: compute.operator`, `^ok: kms.keys.user.* on the folder ` + folder
		Expect(roles("preempted")).To(MatchFindings(operator,
			`^unchecked: kms.keys.user.*the key abj0boot Fix: .*kms.auditor`, `^unchecked: kms.keys.user.*the disk .*Fix: .*compute.auditor`))

		By("a role on the VM's folder, which is not the key's")
		suite.Cloud.Grant(account, "b1g0data")
		grant(fakecloud.CloudID, fakecloud.KeyAuditor, fakecloud.FolderAuditor)
		Expect(roles("preempted")).To(MatchFindings(operator, boot, `^warning: kms.keys.user.*b1g0keys.*Fix: yc kms symmetric-key add-access-binding abj0data --role kms.keys.user`))

		grant("abj0data", fakecloud.KeyUser)
		Expect(roles("preempted")).To(MatchFindings(operator, boot, `^ok: kms.keys.user.*on each key`))
	})
})

var _ = Describe("A start of a VM with an encrypted disk", func() {
	It("names kms.keys.user when it is refused, and works once that is given", func() {
		suite.Cloud.GrantRoles(fakecloud.DefaultAccount, fakecloud.DefaultFolder, fakecloud.Operator)
		vm, _ := suite.AddMachine(fakecloud.Spec{Name: "spot", Preemptible: true, BootDiskKey: "abj0boot"})
		vm.Preempt()
		launch("preempted", "")
		suite.ExpectWarning("spot", "StartFailed", "kms.keys.user")
		Expect(vm.Boots()).To(BeZero())

		suite.Cloud.GrantRoles(fakecloud.DefaultAccount, "abj0boot", fakecloud.KeyUser)
		Eventually(vm.Boots).Should(Equal(1))
	})
})
