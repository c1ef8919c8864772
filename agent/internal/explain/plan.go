// Package explain holds the agent's read-only commands.
package explain

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/yc-node/yc-node/agent/internal/declare"
	"github.com/yc-node/yc-node/agent/internal/host"
	"github.com/yc-node/yc-node/agent/internal/plan"
	"github.com/yc-node/yc-node/internal/cli"
	"github.com/yc-node/yc-node/internal/kube"
	"github.com/yc-node/yc-node/internal/reason"
	"github.com/yc-node/yc-node/pkg/metadata"
)

// Agent is the agent that is to be explained.
type Agent struct {
	NodeName   string
	Cluster    kube.Target
	Metadata   *metadata.Client
	Settings   plan.Settings
	ConfigPath string
}

// Plan is the result of the plan command.
type Plan struct {
	Node     string          `json:"node"`
	Changes  []plan.Change   `json:"changes"`
	Warnings []reason.Notice `json:"warnings"`
}

// Plan returns what the daemon would change now.
func (a Agent) Plan(ctx context.Context) (*Plan, error) {
	in := plan.Input{Settings: a.Settings, Now: time.Now()}
	client, err := kube.Connect(a.Cluster, nil)
	if err != nil {
		return nil, err
	}
	if in.Config, err = declare.LoadConfig(a.ConfigPath); err != nil {
		return nil, fmt.Errorf("--config: %w", err)
	}
	if in.VM, err = a.Metadata.Instance(ctx); err != nil {
		return nil, fmt.Errorf("reading the VM's metadata: %w", err)
	}
	if in.Node, err = client.Node(ctx, a.NodeName); err != nil {
		return nil, fmt.Errorf("reading the Node: %w; `yc-node-agent doctor` gives the fix", err)
	}
	in.Host = readHost(ctx, in.Needs())
	decided := plan.Decide(in)
	// Empty lists, so that JSON has [] and not null.
	return &Plan{a.NodeName, append([]plan.Change{}, decided.Changes...), append([]reason.Notice{}, decided.Warnings...)}, nil
}

func readHost(ctx context.Context, needs plan.Needs) plan.Host {
	observer := host.NewObserver(func() {})
	defer observer.Close()
	return observer.Observe(ctx, needs)
}

// Text implements cli.Explanation.
func (p *Plan) Text(page *cli.Page) {
	if len(p.Changes) == 0 {
		page.Row("The agent would change nothing on the Node " + p.Node + ".")
	} else {
		page.Row("ACTION", "FIELD", "KEY", "VALUE", "SOURCE")
	}
	for _, change := range p.Changes {
		action := "set"
		if change.Remove {
			action = "remove"
		}
		page.Row(action, string(change.Field), cmp.Or(change.Key, "-"), fmt.Sprintf("%.100s", cmp.Or(change.Value, "-")), change.Source)
	}
	for _, warning := range p.Warnings {
		page.Row(fmt.Sprintf("Warning %s: %s", warning.Reason, warning.Message))
	}
}

// Status implements cli.Explanation.
func (p *Plan) Status() error {
	switch {
	case slices.ContainsFunc(p.Warnings, func(n reason.Notice) bool { return blocks(n.Reason) }):
		return cli.ErrTrouble
	case len(p.Changes) > 0:
		return cli.ErrChangesPending
	}
	return nil
}

// blocks reports whether a warning would keep a new Node uninitialized.
func blocks(why reason.Reason) bool {
	return slices.Contains([]reason.Reason{
		reason.ProviderIDMismatch, reason.NodeIPNotFound, reason.NoInternalAddress, reason.TaintNotApplied, reason.MetadataUnavailable,
	}, why)
}
