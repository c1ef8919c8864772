package systemd_test

import (
	"encoding/base64"
	"encoding/json"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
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

// controllerGrants returns each role of the controller's account, as "ROLE on RESOURCE". It applies
// accounts.tf with the built-in terraform_data in place of each of the provider's resources.
func controllerGrants(inputs string) []string {
	GinkgoHelper()
	accounts := readFile(inRepository(terraformModule + "/accounts.tf"))
	resource := regexp.MustCompile(`(?ms)^resource "(\w+)" "(\w+)" \{\n(  (?:count|for_each) = [^\n]*\n)?(.*?)^\}`)
	accounts = resource.ReplaceAllString(accounts, "resource \"terraform_data\" \"${1}_${2}\" {\n${3}input = {\n${4}}\n}")
	accounts = regexp.MustCompile(`\b(yandex_\w+)\.(\w+(?:\[0\])?)\.id`).ReplaceAllString(accounts, "terraform_data.${1}_${2}.input.name")
	dir := withoutProvider(inputs)
	writeFile(filepath.Join(dir, "accounts.tf"), accounts)
	output(tofu(dir, "apply", "-auto-approve"))

	var state struct {
		Values struct {
			Module struct {
				Resources []struct {
					Values struct{ Input map[string]string }
				}
			} `json:"root_module"`
		}
	}
	Expect(json.Unmarshal([]byte(output(tofu(dir, "show", "-json"))), &state)).To(Succeed())
	Expect(state.Values.Module.Resources).NotTo(BeEmpty())
	var grants []string
	for _, resource := range state.Values.Module.Resources {
		if arguments := resource.Values.Input; arguments["member"] == "serviceAccount:workers-controller" {
			grants = append(grants, arguments["role"]+" on "+arguments["folder_id"]+arguments["symmetric_key_id"])
		}
	}
	return grants
}

// securityRules returns the arguments of each rule of the security group, as they are written.
func securityRules() []map[string]string {
	GinkgoHelper()
	source := readFile(inRepository(terraformModule + "/security-group.tf"))
	var rules []map[string]string
	for _, block := range regexp.MustCompile(`(?m)^ +(?:ingress|egress|content) \{\n((?:.* = .*\n)+)`).FindAllStringSubmatch(source, -1) {
		rule := map[string]string{}
		for line := range strings.Lines(block[1]) {
			argument, value, _ := strings.Cut(line, "=")
			rule[strings.TrimSpace(argument)] = strings.TrimSpace(value)
		}
		rules = append(rules, rule)
	}
	Expect(rules).To(HaveLen(strings.Count(source, " protocol ")), "a rule is written in a way that this test cannot read")
	return rules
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

	DescribeTable("gives the controller only the roles of what it runs",
		func(controllers string, grants []string) {
			Expect(controllerGrants(controllers + "\n" + `disk_kms_keys = { a = "key-1", b = "key-2" }`)).To(ConsistOf(grants))
		},
		Entry("nothing", "", nil),
		Entry("routes", `controllers = ["routes"]`, []string{"compute.auditor on folder", "vpc.privateAdmin on folder", "vpc.gateways.user on folder"}),
		Entry("preempted", `controllers = ["preempted"]`, []string{"compute.operator on folder", "kms.keys.user on key-1", "kms.keys.user on key-2"}),
		Entry("reboots", `controllers = ["reboots"]`, []string{"compute.operator on folder", "kms.keys.user on key-1", "kms.keys.user on key-2"}),
	)

	It("gives the controller no key unless one is named", func() {
		Expect(controllerGrants(`controllers = ["preempted", "reboots"]`)).To(ConsistOf("compute.operator on folder"))
	})

	It("admits health checks, and writes no single port as a range, which would differ in every plan", func() {
		var checked []string
		for _, rule := range securityRules() {
			ports := rule["port"]
			if rule["from_port"] != "" || rule["to_port"] != "" {
				Expect(rule).NotTo(HaveKey("port"))
				// An expression could give equal ends, so both must be numbers.
				Expect(support.Must(strconv.Atoi(rule["from_port"]))).To(BeNumerically("<", support.Must(strconv.Atoi(rule["to_port"]))))
				ports = rule["from_port"] + "-" + rule["to_port"]
			}
			if rule["predefined_target"] == `"loadbalancer_healthchecks"` {
				checked = append(checked, ports)
			}
		}
		Expect(checked).To(ConsistOf("10256", "30000-32767"))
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
