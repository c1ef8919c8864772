package prunercmd_test

import (
	"os"
	"path/filepath"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/yc-node/yc-node/test/fakecloud"
	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
	"github.com/yc-node/yc-node/test/suite/support/fleet"
)

const (
	keyVariable    = "YANDEX_CLOUD_SERVICE_ACCOUNT_JSON="
	tokenVariable  = "YANDEX_CLOUD_ACCESS_TOKEN="
	folderVariable = "YANDEX_CLOUD_FOLDER_ID="
	// stranger is an account with no role anywhere.
	stranger = "aje0example0stranger"
)

func keyOf(account string) string { return string(Must(s.Cloud.IssueKey(account)).JSON) }

func hostOf(account string) *fakecloud.VM {
	return s.Cloud.AddVM(fakecloud.Spec{ServiceAccount: account})
}

// secretOf returns the flag for a mounted Secret with these files.
func secretOf(files map[string]string) (flag, dir string) {
	dir = GinkgoT().TempDir()
	for name, content := range files {
		mount(dir, name, content)
	}
	return "--credentials-dir=" + dir, dir
}

// mount replaces a file in one step, as the kubelet does.
func mount(dir, name, content string) {
	GinkgoHelper()
	Expect(os.WriteFile(filepath.Join(dir, "next"), []byte(content), 0o600)).To(Succeed())
	Expect(os.Rename(filepath.Join(dir, "next"), filepath.Join(dir, name))).To(Succeed())
}

func withEnv(env ...string) harness.Launch { return harness.Launch{Env: env} }

func withKeyFile(content string) harness.Launch {
	return harness.Launch{Args: []string{"--service-account-key-file=" + s.WriteFile("key.json", content)}}
}

var _ = Describe("Credentials", func() {
	const account = fakecloud.DefaultAccount

	BeforeEach(func() {
		s.AddNode("witness")
		s.AddOrphan("orphan")
	})

	DescribeTable("that are given work with trailing newlines, come before those of a stranger, and need no metadata",
		func(given func() harness.Launch, warning string) {
			launch := given()
			launch.Host = hostOf(stranger)
			launch.Env = append(launch.Env, folderVariable+fakecloud.DefaultFolder+"\n")
			pruner := s.Launch(launch)

			s.ExpectGone("orphan")
			Expect(launch.Host.MetadataCalls()).To(BeZero())
			Expect(pruner.Logs()).To(ContainSubstring(warning))
		},
		Entry("a key file, before both variables", func() harness.Launch {
			launch := withKeyFile("\ufeff" + strings.ReplaceAll(keyOf(account)+"\n", "\n", "\r\n"))
			launch.Env = []string{keyVariable + keyOf(stranger), tokenVariable + s.Cloud.IssueIAMToken(stranger)}
			return launch
		}, "--service-account-key-file"),
		Entry("a key in a variable, before a token", func() harness.Launch {
			return withEnv(keyVariable+keyOf(account)+"\n", tokenVariable+s.Cloud.IssueIAMToken(stranger))
		}, "YANDEX_CLOUD_SERVICE_ACCOUNT_JSON"),
		Entry("a key in a Secret, before its token", func() harness.Launch {
			flag, _ := secretOf(map[string]string{"service-account-json": keyOf(account) + "\n", "access-token": s.Cloud.IssueIAMToken(stranger)})
			return harness.Launch{Args: []string{flag}}
		}, "service-account-json"),
		Entry("an IAM token", func() harness.Launch {
			return withEnv(keyVariable, tokenVariable+s.Cloud.IssueIAMToken(account)+"\n")
		}, "expires within 12 hours"),
		Entry("an OAuth token", func() harness.Launch {
			return withEnv(tokenVariable + s.Cloud.IssueOAuthToken(account) + "\r\n")
		}, "OAuth tokens are deprecated"),
	)

	It("and the folder are the VM's own by default, even if metadata is down at first", func() {
		host := hostOf(account)
		host.SetMetadataFault(fakecloud.MetadataFault{Down: true})
		flag, _ := secretOf(nil)
		pruner := s.Launch(harness.Launch{Host: host, Args: []string{flag}})
		Eventually(pruner.Logs).Should(ContainSubstring("--folder-id"))
		Expect(pruner.Healthy()).To(Succeed())

		host.SetMetadataFault(fakecloud.MetadataFault{})

		s.ExpectGone("orphan")
		Expect(host.TokenCalls()).To(Equal(1))
	})

	DescribeTable("yield a new IAM token before the last one expires",
		func(given func() (launch harness.Launch, issued func() int)) {
			const lifetime = 8 * time.Second
			s.Cloud.SetTokenLifetime(lifetime)
			launch, issued := given()
			began := time.Now()
			s.Launch(launch)

			Eventually(issued).Should(BeNumerically(">=", 2))
			Expect(s.Cloud.RejectedTokens()).To(BeZero())
			Expect(issued()).To(BeNumerically("<=", 1+time.Since(began)/(lifetime/4)), "a token serves many calls")
			s.ExpectGone("orphan")
		},
		Entry("from a key", func() (harness.Launch, func() int) {
			return withKeyFile(keyOf(account)), func() int { return s.Cloud.Calls(fakecloud.CreateToken) }
		}),
		Entry("from the VM's service account", func() (harness.Launch, func() int) {
			host := hostOf(account)
			return harness.Launch{Host: host}, host.TokenCalls
		}),
	)

	It("in a Secret can be replaced without a restart", func() {
		token := s.Cloud.IssueIAMToken(account)
		s.Cloud.ExpireTokens()
		flag, dir := secretOf(map[string]string{"access-token": token + "\n"})
		s.Run(flag)
		s.ExpectTold("orphan", "ListingFailed", "access-token", "expired")

		mount(dir, "service-account-json", keyOf(account))

		s.ExpectGone("orphan")
	})

	DescribeTable("that the cloud turns down delete nothing, and the Warning names the fix",
		func(given func() harness.Launch, says ...string) {
			pruner := s.Launch(given())

			s.ExpectTold("orphan", "ListingFailed", says...)
			s.ExpectKept(pruner, "orphan", "witness")
			Expect(pruner.Healthy()).To(Succeed())
		},
		Entry("a deleted key", func() harness.Launch {
			key := Must(s.Cloud.IssueKey(account))
			s.Cloud.Revoke(key.ID)
			return withKeyFile(string(key.JSON))
		}, "--service-account-key-file", "create a new key"),
		Entry("a revoked OAuth token", func() harness.Launch {
			token := s.Cloud.IssueOAuthToken(account)
			s.Cloud.Revoke(token)
			return withEnv(tokenVariable + token)
		}, "YANDEX_CLOUD_ACCESS_TOKEN", "replace it"),
		Entry("a token without rights", func() harness.Launch {
			return withEnv(tokenVariable + s.Cloud.IssueIAMToken(stranger))
		}, "compute.auditor"),
		Entry("a VM without a service account", func() harness.Launch { return harness.Launch{Host: hostOf("")} }, "Attach a service account"),
	)

	DescribeTable("that are malformed stop the start, with their source and the fix",
		func(given func() harness.Launch, says ...string) {
			pruner := Finished(s.Launch(given()).Program)

			Expect(pruner.ExitCode()).To(Equal(1))
			Expect(pruner.Logs()).To(fleet.Say(says...))
			Expect(s.Cloud.Calls()).To(BeZero())
		},
		Entry("a key cut short", func() harness.Launch { return withKeyFile(keyOf(account)[:900]) }, "--service-account-key-file", "yc iam key create"),
		Entry("an empty key file", func() harness.Launch { return withKeyFile("") }, "--service-account-key-file", "yc iam key create"),
		Entry("a key without its private half", func() harness.Launch {
			return withEnv(keyVariable + `{"id":"aje1","service_account_id":"aje2"}`)
		}, "YANDEX_CLOUD_SERVICE_ACCOUNT_JSON", "private_key"),
		Entry("a token with its header's first word", func() harness.Launch {
			return withEnv(tokenVariable + "Bearer " + s.Cloud.IssueIAMToken(account))
		}, "YANDEX_CLOUD_ACCESS_TOKEN", "the token alone"),
	)

	DescribeTable("for a wrong folder delete nothing, and the Warning names --folder-id",
		func(warning string, prepare func()) {
			prepare()
			s.AddOrphan("unrecorded", fleet.NoFolder)
			pruner := s.Run("--folder-id=" + fleet.OtherFolder)

			s.ExpectTold("unrecorded", warning, "--folder-id")
			pruner.Outlast()
			Expect(s.NodeWrites()).To(BeEmpty())
		},
		Entry("that cannot be read", "ListingFailed", func() {}),
		Entry("that holds other VMs", "ListingUnbelievable", func() {
			s.AddNode("unrecorded-witness", fleet.NoFolder)
			s.Cloud.Grant(account, fleet.OtherFolder)
			s.Cloud.AddVM(fakecloud.Spec{Folder: fleet.OtherFolder})
		}),
	)

	It("for a readable folder that no Node is in raise a Warning that names --folder-id", func() {
		s.Cloud.Grant(account, fleet.OtherFolder)
		s.Cloud.AddVM(fakecloud.Spec{Folder: fleet.OtherFolder})
		pruner := s.Run("--folder-id=" + fleet.OtherFolder)

		s.ExpectKept(pruner, "orphan", "witness")
		Expect(pruner.LogRecords("")).To(ContainElement(And(HaveField("Level", "WARN"), HaveField("Message", ContainSubstring("--folder-id")))))
	})
})

var _ = Describe("A cloud behind TLS", func() {
	BeforeEach(func() {
		s.UseCloud(fakecloud.Options{TLS: true})
		s.AddNode("witness")
		s.AddOrphan("orphan")
	})

	It("is found by discovery, even if it is down at first", func() {
		s.Cloud.SetFaults(fakecloud.Faults{Down: true})
		s.Launch(withKeyFile(keyOf(fakecloud.DefaultAccount)))
		s.ExpectTold("orphan", "ListingFailed", "--endpoint")

		s.Cloud.SetFaults(fakecloud.Faults{})

		s.ExpectGone("orphan")
		Expect(s.Cloud.Calls(fakecloud.Discover)).To(Equal(1))
	})

	It("is sent nothing when its certificate is not trusted, and the tries leave nothing behind", func() {
		pruner := s.Launch(withEnv("SSL_CERT_FILE=" + s.Cluster.CAFile()))
		s.ExpectTold("orphan", "ListingFailed", "certificate")
		goroutines := Must(pruner.Metric("go_goroutines"))

		s.ExpectKept(pruner, "orphan")
		Expect(s.Cloud.Calls()).To(BeZero())
		Eventually(Metric(pruner.Program, "go_goroutines")).Should(BeNumerically("<=", goroutines+5))
	})
})
