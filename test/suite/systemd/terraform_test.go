package systemd_test

import (
	"encoding/base64"
	"encoding/json"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/yc-node/yc-node/test/fakecloud"
	"github.com/yc-node/yc-node/test/harness"
	"github.com/yc-node/yc-node/test/suite/support"
)

const (
	terraformModule = "deploy/terraform"
	requiredInputs  = `
		name          = "workers"
		folder_id     = "folder"
		network_id    = "network"
		image_id      = "image"
		subnets       = { ru-central1-a = "subnet" }
		cluster_cidrs = ["10.128.0.0/24"]
		join_script   = "#!/bin/sh\ntrue\n"
	`
)

func tofu(dir string, args ...string) *exec.Cmd {
	GinkgoHelper()
	cmd := command(support.Must(harness.Tool("tofu")), append(args, "-no-color")...)
	cmd.Dir, cmd.Env = dir, []string{"HOME=" + GinkgoT().TempDir()}
	return cmd
}

// withoutProvider copies the part of the module that needs no provider, and gives it inputs.
func withoutProvider(inputs string) string {
	GinkgoHelper()
	dir := GinkgoT().TempDir()
	for _, name := range []string{"variables.tf", "metadata.tf", "cloud-init.yaml.tftpl"} {
		writeFile(filepath.Join(dir, name), readFile(inRepository(terraformModule+"/"+name)))
	}
	writeFile(filepath.Join(dir, "outputs.tf"), "output \"metadata\" {\n value = local.metadata\n sensitive = true\n}\n")
	writeFile(filepath.Join(dir, "terraform.tfvars"), requiredInputs)
	writeFile(filepath.Join(dir, "spec.auto.tfvars"), inputs)
	return dir
}

func vmMetadata(inputs string) map[string]string {
	GinkgoHelper()
	dir := withoutProvider(inputs)
	output(tofu(dir, "apply", "-auto-approve"))
	var outputs struct {
		Metadata struct{ Value map[string]string }
	}
	Expect(json.Unmarshal([]byte(output(tofu(dir, "output", "-json"))), &outputs)).To(Succeed())
	return outputs.Metadata.Value
}

type cloudConfig struct {
	Hostname string   `json:"hostname"`
	SSHKeys  []string `json:"ssh_authorized_keys"`
	Files    []struct {
		Path, Encoding, Content string
	} `json:"write_files"`
}

func (c cloudConfig) encodedFiles() map[string]string {
	GinkgoHelper()
	files := map[string]string{}
	for _, file := range c.Files {
		if file.Encoding == "b64" {
			files[file.Path] = string(support.Must(base64.StdEncoding.DecodeString(file.Content)))
		}
	}
	return files
}

var _ = Describe("The Terraform example", func() {
	It("is well formed and formatted", func() {
		output(tofu(inRepository(terraformModule), "fmt", "-check", "-diff"))
		Expect(output(tofu(inRepository(terraformModule), "providers"))).To(ContainSubstring("yandex-cloud/yandex"))
	})

	// tofu validate would say as much, but needs the provider.
	It("uses each variable and resource that it declares, and no other", func() {
		var texts []string
		for _, file := range support.Must(filepath.Glob(inRepository(terraformModule + "/*.tf"))) {
			if filepath.Base(file) != "variables.tf" {
				texts = append(texts, readFile(file))
			}
		}
		source := strings.Join(texts, "\n")
		names := func(pattern, text string) (found []string) {
			for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
				found = append(found, filepath.Join(match[1:]...))
			}
			Expect(found).NotTo(BeEmpty())
			slices.Sort(found)
			return slices.Compact(found)
		}
		Expect(names(`\bvar\.(\w+)`, source)).To(Equal(names(`variable "(\w+)"`, readFile(inRepository(terraformModule+"/variables.tf")))))
		Expect(names(`resource "(\w+)" "(\w+)"`, source)).To(ContainElements(names(`\b(yandex_\w+)\.(\w+)`, source)))
	})

	It("declares labels and taints that the agent puts on the Node", func() {
		vm := suite.Cloud.AddVM(fakecloud.Spec{Name: "worker-1", Attributes: vmMetadata(`
			node_labels = { "example.com/pool" = "batch", spot = "" }
			node_taints = [{ key = "dedicated", value = "batch", effect = "NoSchedule" }, { key = "spot", effect = "PreferNoSchedule" }]
		`)})
		suite.StartAgent(vm)
		suite.StartKubelet(harness.KubeletOptions{Name: "worker-1"})

		Eventually(suite.Node("worker-1")).Should(And(
			support.BeInitialized(), support.HaveLabel("example.com/pool", "batch"), support.HaveLabel("spot", ""),
			HaveField("Spec.Taints", ConsistOf(
				corev1.Taint{Key: "dedicated", Value: "batch", Effect: corev1.TaintEffectNoSchedule},
				corev1.Taint{Key: "spot", Effect: corev1.TaintEffectPreferNoSchedule}))))
	})

	It("names the host after its VM, sets the kubelet's flag, and keeps the operator's text as text", func() {
		metadata := vmMetadata(`
			kubelet_args    = { max-pods = "64" }
			ssh_public_keys = ["ssh-ed25519 AAAA {{ me }}\n"]
			join_script     = "\uFEFF#!/bin/sh\r\necho {instance.index} $${#HOME}\r\n"
		`)
		Expect(metadata).To(HaveLen(1))
		userData := metadata["user-data"]
		Expect(userData).To(HavePrefix("## template: jinja\n#cloud-config\n"))
		Expect(regexp.MustCompile(`\{.*`).FindAllString(userData, -1)).To(ConsistOf(`{{ v1.instance_id }}"`))

		var config cloudConfig
		Expect(yaml.Unmarshal([]byte(userData), &config)).To(Succeed())
		Expect(config.Hostname).To(Equal("workers-{{ v1.instance_id }}"))
		Expect(config.SSHKeys).To(ConsistOf("ssh-ed25519 AAAA {{ me }}"))
		Expect(config.encodedFiles()).To(And(
			HaveKeyWithValue("/etc/default/kubelet-node-group", "KUBELET_EXTRA_ARGS=--cloud-provider=external --max-pods=64\n"),
			HaveKeyWithValue("/etc/rancher/k3s/config.yaml.d/20-node-group.yaml", MatchYAML("kubelet-arg+: [cloud-provider=external, max-pods=64]")),
			HaveKeyWithValue("/usr/local/sbin/join-cluster", "#!/bin/sh\necho {instance.index} ${#HOME}")))
	})

	DescribeTable("refuses an input that would make broken nodes",
		func(input, advice string) {
			Expect(complaint(tofu(withoutProvider(input), "plan"))).To(And(ContainSubstring("Invalid value for variable"), ContainSubstring(advice)))
		},
		Entry("a name in upper case", `name = "Workers"`, "lower-case"),
		Entry("two zones", `subnets = { a = "1", b = "2" }`, "one zone or of three"),
		Entry("too many VMs", `size = 101`, "0 to 100"),
		Entry("a maximum of no VMs", `auto_scale = { max_size = 0 }`, "max_size"),
		Entry("an address for a network", `cluster_cidrs = ["10.0.0.1"]`, "IPv4 CIDR"),
		Entry("a path for a script", `join_script = "join.sh"`, "text of a script"),
		Entry("a flag with its dashes", `kubelet_args = { "--v" = "2" }`, "leading dashes"),
		Entry("a label that would be read as two", `node_labels = { a = "b,c=d" }`, "Kubernetes label"),
		Entry("a taint with its effect in the value", `node_taints = [{ key = "a", value = "b:NoExecute", effect = "NoSchedule" }]`, "key and value"),
		Entry("an effect as Managed Kubernetes spells it", `node_taints = [{ key = "a", effect = "NO_SCHEDULE" }]`, "NoSchedule"),
	)
})
