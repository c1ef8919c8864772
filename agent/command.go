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

	NodeName        string   `env:"YC_NODE_NODE_NAME,NODE_NAME" placeholder:"NAME" help:"The Node's name. Default: the hostname, in lower case."`
	InternalSubnets []string `placeholder:"SUBNET" help:"Subnet IDs or CIDRs whose NICs give InternalIPs. Default: all that are not external."`
	ExternalSubnets []string `placeholder:"SUBNET" help:"Subnet IDs or CIDRs whose NICs give ExternalIPs."`
	Config          string   `placeholder:"FILE" help:"YAML file of labels, annotations, taints, boot taints and gates, reloaded when it changes."`
	AllowedKeys     []string `placeholder:"KEY" help:"Keys under kubernetes.io, k8s.io or yc-node/ that may be declared. One that ends in / is a prefix."`
	VMLabels        []string `name:"vm-labels" placeholder:"KEY" help:"The VM's labels to copy to the Node."`
	VMLabelPrefix   string   `name:"vm-label-prefix" default:"vm.yandex.cloud/" help:"What goes before a copied VM label's key."`
	BootIDFile      string   `name:"boot-id-file" default:"/proc/sys/kernel/random/boot_id" help:"A file whose text differs at each boot."`

	Run    struct{}   `cmd:"" default:"1" help:"Keep the Node converged. The default."`
	Plan   cli.Output `cmd:"" help:"Show what the agent would change, and the source of each change. Exits 0 if nothing, 2 if something, 1 on trouble."`
	Doctor cli.Output `cmd:"" help:"Check what the agent needs, with a fix for each failure. Exits 1 on a failure."`
}

func (c *command) Execute(ctx context.Context, subcommand string) error {
	name, nameErr := c.nodeName()
	settings, settingsErr := c.settings()
	metadata, metadataErr := c.Metadata()
	if err := errors.Join(c.Check(), metadataErr, nameErr, settingsErr); err != nil {
		return err
	}
	agent := explain.Agent{NodeName: name, Cluster: c.Cluster(program()), Metadata: metadata, Settings: settings, ConfigPath: c.Config}
	switch subcommand {
	case "doctor":
		return c.Doctor.Print(agent.Doctor(ctx))
	case "plan":
		result, err := agent.Plan(ctx)
		if err != nil {
			return err
		}
		return c.Plan.Print(result)
	}
	config, err := declare.LoadConfig(c.Config)
	if err != nil {
		return fmt.Errorf("--config: %w", err)
	}
	return daemon.Run(ctx, program(), c.Flags, reason.Agent(), func(ctx context.Context, d daemon.Daemon) error {
		return loop.Run(ctx, d, loop.Options{
			NodeName: name, Metadata: metadata, Settings: settings, ConfigPath: c.Config, Config: config, DryRun: c.DryRun,
		})
	})
}

// nodeName spells the name as the kubelet does.
func (c *command) nodeName() (name string, err error) {
	if name = c.NodeName; name == "" {
		if name, err = os.Hostname(); err != nil {
			return "", fmt.Errorf("--node-name: not given, and the hostname cannot be read: %w", err)
		}
	}
	name = strings.ToLower(strings.TrimSpace(name))
	if len(content.IsDNS1123Subdomain(name)) > 0 {
		return "", fmt.Errorf("--node-name: %q cannot be a Node's name; use the one that `kubectl get nodes` shows", name)
	}
	return name, nil
}

func (c *command) settings() (plan.Settings, error) {
	s := plan.Settings{AllowedKeys: cli.Words(c.AllowedKeys), VMLabels: cli.Words(c.VMLabels), VMLabelPrefix: c.VMLabelPrefix}
	var internalErr, externalErr, bootErr, prefixErr error
	s.InternalSubnets, internalErr = plan.ParseSubnets(cli.Words(c.InternalSubnets))
	s.ExternalSubnets, externalErr = plan.ParseSubnets(cli.Words(c.ExternalSubnets))
	s.BootID, bootErr = host.BootID(c.BootIDFile)
	if len(content.IsLabelKey(c.VMLabelPrefix+"x")) > 0 {
		prefixErr = fmt.Errorf("%q cannot start a label's key; want something like example.com/", c.VMLabelPrefix)
	}
	return s, errors.Join(
		cli.Blame("--internal-subnets", internalErr),
		cli.Blame("--external-subnets", externalErr),
		cli.Blame("--allowed-keys", s.AllowedKeys.Check()),
		cli.Blame("--vm-label-prefix", prefixErr),
		cli.Blame("--boot-id-file", bootErr),
	)
}
