package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/yc-node/yc-node/agent/internal/declare"
	"github.com/yc-node/yc-node/agent/internal/explain"
	"github.com/yc-node/yc-node/agent/internal/host"
	"github.com/yc-node/yc-node/agent/internal/loop"
	"github.com/yc-node/yc-node/agent/internal/plan"
	"github.com/yc-node/yc-node/internal/cli"
	"github.com/yc-node/yc-node/internal/daemon"
	"github.com/yc-node/yc-node/internal/reason"
)

type command struct {
	cli.Flags
	internalSubnets, externalSubnets []string
	bootIDFile                       string
	// agent is filled by the flags, and completed by Prepare.
	agent explain.Agent
}

func (c *command) Bind(flags cli.FlagSet) {
	settings := &c.agent.Settings
	flags.Text(&c.agent.NodeName, "node-name", "", "The Node's `name`. Default: the hostname, in lower case.")
	flags.Also("node-name", "NODE_NAME")
	flags.List(&c.internalSubnets, "internal-subnets", "A `list` of subnet IDs or CIDRs whose NICs give InternalIPs. Default: all but the external.")
	flags.List(&c.externalSubnets, "external-subnets", "A `list` of subnet IDs or CIDRs whose NICs give ExternalIPs.")
	flags.BoolVar(&settings.NoExternalIPs, "no-external-ips", false, "Publish no ExternalIPs, as k3s's ServiceLB needs behind NAT.")
	flags.Text(&c.agent.ConfigPath, "config", "", "A YAML `file` of labels, annotations, taints, boot taints and gates, followed as it changes.")
	flags.List((*[]string)(&settings.AllowedKeys), "allowed-keys", "A `list` of reserved keys that may be declared. One that ends in / is a prefix.")
	flags.List(&settings.VMLabels, "vm-labels", "A `list` of the VM's labels to copy to the Node.")
	flags.Text(&settings.VMLabelPrefix, "vm-label-prefix", "vm.yandex.cloud/", "The `prefix` of a copied VM label's key.")
	flags.Text(&c.bootIDFile, "boot-id-file", "/proc/sys/kernel/random/boot_id", "A `file` whose text differs at each boot.")
	c.Declare(flags, program())
}

func (c *command) Prepare() error {
	agent, settings := &c.agent, &c.agent.Settings
	var nameErr, metadataErr, internalErr, externalErr, bootErr, prefixErr error
	agent.Cluster = c.Cluster(program())
	agent.Metadata, metadataErr = c.Metadata()
	agent.NodeName, nameErr = nodeName(agent.NodeName)
	settings.InternalSubnets, internalErr = plan.ParseSubnets(c.internalSubnets)
	settings.ExternalSubnets, externalErr = plan.ParseSubnets(c.externalSubnets)
	settings.BootID, bootErr = host.BootID(c.bootIDFile)
	if len(content.IsLabelKey(settings.VMLabelPrefix+"x")) > 0 {
		prefixErr = fmt.Errorf("%q cannot start a label's key; want something like example.com/", settings.VMLabelPrefix)
	}
	return errors.Join(
		c.Check(), metadataErr,
		cli.Blame("--node-name", nameErr),
		cli.Blame("--internal-subnets", internalErr),
		cli.Blame("--external-subnets", externalErr),
		cli.Blame("--allowed-keys", settings.AllowedKeys.Check()),
		cli.Blame("--vm-label-prefix", prefixErr),
		cli.Blame("--boot-id-file", bootErr),
	)
}

func (c *command) Plan(ctx context.Context) (cli.Explanation, error) { return c.agent.Plan(ctx) }

func (c *command) Doctor(ctx context.Context) (cli.Explanation, error) {
	return c.agent.Doctor(ctx), nil
}

func (c *command) Run(ctx context.Context) error {
	agent := c.agent
	config, err := declare.LoadConfig(agent.ConfigPath)
	if err != nil {
		return cli.Blame("--config", err)
	}
	return daemon.Run(ctx, program(), c.Flags, reason.Agent(), func(ctx context.Context, d daemon.Daemon) error {
		return loop.Run(ctx, d, loop.Options{
			NodeName: agent.NodeName, Metadata: agent.Metadata, Settings: agent.Settings,
			ConfigPath: agent.ConfigPath, Config: config, DryRun: c.DryRun,
		})
	})
}

// nodeName spells the name as the kubelet does.
func nodeName(given string) (name string, err error) {
	if name = given; name == "" {
		if name, err = os.Hostname(); err != nil {
			return "", fmt.Errorf("not given, and the hostname cannot be read: %w", err)
		}
	}
	name = strings.ToLower(strings.TrimSpace(name))
	if len(content.IsDNS1123Subdomain(name)) > 0 {
		return "", fmt.Errorf("%q cannot be a Node's name; use the one that `kubectl get nodes` shows", name)
	}
	return name, nil
}
