// Package settings holds what the agent's command line says.
package settings

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/yc-node/yc-node/agent/internal/host"
	"github.com/yc-node/yc-node/agent/internal/plan"
	"github.com/yc-node/yc-node/internal/cli"
	"github.com/yc-node/yc-node/internal/kube"
	"github.com/yc-node/yc-node/pkg/metadata"
)

// Settings are filled by the flags, and completed by Prepare.
type Settings struct {
	cli.Flags
	NodeName   string
	Cluster    kube.Target
	Metadata   *metadata.Client
	ConfigPath string
	// Plan is the part that the decision reads.
	Plan plan.Settings

	internalSubnets, externalSubnets []string
	bootIDFile                       string
}

// Declare declares the flags.
func (s *Settings) Declare(flags cli.FlagSet, program cli.Program) {
	flags.Text(&s.NodeName, "node-name", "", "The Node's `name`. Default: the hostname, in lower case.")
	flags.Also("node-name", "NODE_NAME")
	flags.List(&s.internalSubnets, "internal-subnets", "A `list` of subnet IDs or CIDRs whose addresses become InternalIPs. Default: all except --external-subnets.")
	flags.List(&s.externalSubnets, "external-subnets", "A `list` of subnet IDs or CIDRs whose addresses become ExternalIPs.")
	flags.BoolVar(&s.Plan.NoExternalIPs, "no-external-ips", false, "Give the Node no ExternalIP. k3s's ServiceLB needs this.")
	flags.Text(&s.ConfigPath, "config", "", "A YAML `file` of labels, annotations, taints, boot taints and gates. Edits apply without a restart.")
	flags.List((*[]string)(&s.Plan.AllowedKeys), "allowed-keys", "A `list` of keys under kubernetes.io, k8s.io or yc-node/ that the agent may set. An entry that ends in / is a prefix.")
	flags.List(&s.Plan.VMLabels, "vm-labels", "A `list` of the VM's labels to copy to the Node.")
	flags.Text(&s.Plan.VMLabelPrefix, "vm-label-prefix", "vm.yandex.cloud/", "The `prefix` of a copied VM label's key.")
	flags.Text(&s.Plan.RebootRequiredFile, "reboot-required-file", "", "While this `file` exists, set the condition yc-node/RebootRequired. Usually /run/reboot-required.")
	flags.Text(&s.bootIDFile, "boot-id-file", "/proc/sys/kernel/random/boot_id", "The `file` that holds the ID of the current boot.")
	s.Flags.Declare(flags, program)
}

// Prepare completes the settings, and returns every fault in them.
func (s *Settings) Prepare(program cli.Program) error {
	var nameErr, metadataErr, internalErr, externalErr, bootErr error
	s.Cluster = s.Flags.Cluster(program)
	s.Metadata, metadataErr = s.Flags.Metadata()
	s.NodeName, nameErr = nodeName(s.NodeName)
	s.Plan.InternalSubnets, internalErr = plan.ParseSubnets(s.internalSubnets)
	s.Plan.ExternalSubnets, externalErr = plan.ParseSubnets(s.externalSubnets)
	s.Plan.BootID, bootErr = host.BootID(s.bootIDFile)
	prefixIsValid := len(content.IsLabelKey(s.Plan.VMLabelPrefix+"x")) == 0
	return errors.Join(
		s.Check(), metadataErr,
		cli.Blame("--node-name", nameErr),
		cli.Blame("--internal-subnets", internalErr),
		cli.Blame("--external-subnets", externalErr),
		cli.Blame("--allowed-keys", s.Plan.AllowedKeys.Check()),
		cli.Require(prefixIsValid, "--vm-label-prefix", fmt.Sprintf("the start of a label's key, such as example.com/, not %q", s.Plan.VMLabelPrefix)),
		cli.Blame("--boot-id-file", bootErr),
	)
}

// nodeName spells the name as the kubelet does.
func nodeName(name string) (string, error) {
	if name == "" {
		hostname, err := os.Hostname()
		if err != nil {
			return "", fmt.Errorf("not given, and the hostname cannot be read: %w", err)
		}
		name = hostname
	}
	name = strings.ToLower(strings.TrimSpace(name))
	if len(content.IsDNS1123Subdomain(name)) > 0 {
		return "", fmt.Errorf("%q cannot be a Node's name; use the one that `kubectl get nodes` shows", name)
	}
	return name, nil
}
