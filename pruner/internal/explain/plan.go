// Package explain holds the pruner's read-only commands.
package explain

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/yc-node/yc-node/internal/cli"
	"github.com/yc-node/yc-node/internal/kube"
	"github.com/yc-node/yc-node/internal/reason"
	"github.com/yc-node/yc-node/pkg/inventory"
	"github.com/yc-node/yc-node/pruner/internal/cluster"
	"github.com/yc-node/yc-node/pruner/internal/loop"
	"github.com/yc-node/yc-node/pruner/internal/verdict"
)

// Pruner is the pruner that is to be explained.
type Pruner struct {
	Cluster kube.Target
	Cloud   inventory.Options
	Folders func(context.Context) ([]string, error)
	Rules   verdict.Rules
	// LeaseNamespace is empty where leader election is off.
	LeaseNamespace string
}

// Plan is the result of the plan command.
type Plan struct {
	Folders []Folder `json:"folders"`
	Nodes   []Row    `json:"nodes"`
}

// Folder is how a folder's listing went.
type Folder struct {
	ID         string        `json:"id"`
	Believable bool          `json:"believable"`
	Warning    reason.Reason `json:"warning,omitempty"`
	Message    string        `json:"message,omitempty"`
}

// Row is the verdict on one Node.
type Row struct {
	Node string `json:"node"`
	VM   string `json:"vm,omitempty"`
	// VMStatus is the Compute API's, or MISSING, or UNKNOWN where the listing is in doubt.
	VMStatus string          `json:"vmStatus,omitempty"`
	Verdict  verdict.Action  `json:"verdict"`
	Rule     verdict.Rule    `json:"rule"`
	Warning  reason.Reason   `json:"warning,omitempty"`
	Message  string          `json:"message"`
	Changes  []reason.Reason `json:"changes,omitempty"`

	unknown bool
}

// Plan returns the verdict on every Node.
func (p Pruner) Plan(ctx context.Context) (*Plan, error) {
	client, err := kube.Connect(p.Cluster, nil)
	if err != nil {
		return nil, err
	}
	if _, err := p.Cloud.Credentials.Check(); err != nil {
		return nil, err
	}
	folders, err := p.Folders(ctx)
	if err != nil {
		return nil, err
	}
	view := cluster.New(client)
	if err := view.Load(ctx); err != nil {
		return nil, err
	}
	cloud := inventory.New(p.Cloud)
	defer cloud.Close()
	forecasts, survey := loop.Foresee(ctx, loop.Config{Rules: p.Rules, Folders: folders, Cloud: cloud, Cluster: view, Now: time.Now})

	plan := &Plan{Nodes: make([]Row, len(forecasts))}
	for _, id := range folders {
		folder := Folder{ID: id, Believable: true}
		if doubt := survey.Doubt(id); doubt != nil {
			folder = Folder{ID: id, Warning: doubt.Reason, Message: doubt.Message}
		}
		plan.Folders = append(plan.Folders, folder)
	}
	for i, forecast := range forecasts {
		plan.Nodes[i] = rowOf(forecast, survey)
	}
	return plan, nil
}

func rowOf(f loop.Forecast, survey *verdict.Survey) Row {
	v := f.Verdict
	row := Row{Node: f.Node.Name, Verdict: v.Action, Rule: v.Rule, Warning: v.Warning, Message: v.Message, unknown: f.Unknown}
	if f.Node.IDFault == nil {
		row.VM, row.VMStatus = f.Node.VM(), "UNKNOWN"
	}
	if vm := survey.VM(f.Node); vm != nil {
		row.VM, row.VMStatus = vm.ID, string(vm.Status)
	} else if f.Missing {
		row.VMStatus = "MISSING"
	}
	if v.Doubt != nil {
		row.Warning = v.Doubt.Reason
	}
	for _, change := range f.Changes {
		row.Changes = append(row.Changes, change.Reason)
	}
	return row
}

// Text implements cli.Explanation.
func (p *Plan) Text(page *cli.Page) {
	ruleNames := [...]string{
		verdict.RuleOurs: "ours", verdict.RuleUnprotected: "protection", verdict.RuleBelievable: "belief", verdict.RuleMissing: "listing",
		verdict.RuleSilent: "kubelet", verdict.RuleLookup: "lookup", verdict.RuleUnchanged: "last checks",
	}
	changeNames := map[reason.Reason]string{
		reason.ShutdownTaintAdded: "add the shutdown taint", reason.ShutdownTaintRemoved: "remove the shutdown taint",
		reason.OutOfServiceTaintRemoved: "remove the out-of-service taint", reason.NodeLabeled: "set its labels",
	}
	page.Row("NODE", "VM", "STATUS", "VERDICT", "RULE", "WHY")
	for _, row := range p.Nodes {
		why := row.Message
		if slices.ContainsFunc(p.Folders, func(f Folder) bool { return f.Message == why }) {
			why = "The listing is in doubt; see below."
		}
		var also []string
		for _, change := range row.Changes {
			if name, ok := changeNames[change]; ok {
				also = append(also, name)
			}
		}
		if len(also) > 0 {
			why += " Would " + strings.Join(also, " and ") + "."
		}
		page.Row(row.Node, cmp.Or(row.VM, "-"), cmp.Or(row.VMStatus, "-"), string(row.Verdict), fmt.Sprintf("%d: %s", row.Rule, ruleNames[row.Rule]), why)
	}
	for _, folder := range p.Folders {
		if !folder.Believable {
			page.Row(fmt.Sprintf("Warning %s: %s", folder.Warning, folder.Message))
		}
	}
}

// Status implements cli.Explanation.
func (p *Plan) Status() error {
	switch {
	case slices.ContainsFunc(p.Folders, func(f Folder) bool { return !f.Believable }), slices.ContainsFunc(p.Nodes, func(r Row) bool { return r.unknown }):
		return cli.ErrTrouble
	case slices.ContainsFunc(p.Nodes, func(r Row) bool { return len(r.Changes) > 0 || r.Verdict == verdict.Wait }):
		return cli.ErrChangesPending
	}
	return nil
}
