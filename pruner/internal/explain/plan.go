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
	"github.com/yc-node/yc-node/internal/listing"
	"github.com/yc-node/yc-node/internal/reason"
	"github.com/yc-node/yc-node/pkg/inventory"
	"github.com/yc-node/yc-node/pruner/internal/cluster"
	"github.com/yc-node/yc-node/pruner/internal/loop"
	"github.com/yc-node/yc-node/pruner/internal/settings"
	"github.com/yc-node/yc-node/pruner/internal/verdict"
)

// Plan is the result of the plan command.
type Plan struct {
	Folders []Folder `json:"folders"`
	Nodes   []Row    `json:"nodes"`
}

// Folder is how a folder's listing went.
type Folder struct {
	ID      string        `json:"id"`
	Trusted bool          `json:"believable"`
	Warning reason.Reason `json:"warning,omitempty"`
	Message string        `json:"message,omitempty"`
}

// Row is the verdict on one Node.
type Row struct {
	Node string `json:"node"`
	VM   string `json:"vm,omitempty"`
	// VMStatus is the Compute API's, or MISSING, or UNKNOWN where the listing is not trusted.
	VMStatus string          `json:"vmStatus,omitempty"`
	Verdict  verdict.Action  `json:"verdict"`
	Rule     verdict.Rule    `json:"rule"`
	Warning  reason.Reason   `json:"warning,omitempty"`
	Message  string          `json:"message"`
	Changes  []reason.Reason `json:"changes,omitempty"`

	// unknown is set where something could not be read, and untrustedFolder where
	// the message is that of a folder's listing.
	unknown, untrustedFolder bool
}

// MakePlan returns the verdict on every Node.
func MakePlan(ctx context.Context, s settings.Settings) (*Plan, error) {
	client, err := kube.Connect(s.Cluster, nil)
	if err != nil {
		return nil, err
	}
	if _, err := s.Cloud.Credentials.Check(); err != nil {
		return nil, err
	}
	folders, err := s.Cloud.Folders(ctx)
	if err != nil {
		return nil, err
	}
	view := cluster.New(client)
	if err := view.Load(ctx); err != nil {
		return nil, err
	}
	cloud := inventory.New(s.Cloud.Options)
	defer cloud.Close()
	outcomes, listings := loop.Preview(ctx, loop.Config{Rules: s.Rules, Folders: folders, Cloud: cloud, Cluster: view, Now: time.Now})

	plan := &Plan{Nodes: make([]Row, len(outcomes))}
	for _, id := range folders {
		folder := Folder{ID: id, Trusted: true}
		if problem := listings.Problem(id); problem != nil {
			folder = Folder{ID: id, Warning: problem.Reason, Message: problem.Message}
		}
		plan.Folders = append(plan.Folders, folder)
	}
	for i, outcome := range outcomes {
		plan.Nodes[i] = rowOf(outcome, s.Rules, listings)
	}
	return plan, nil
}

func rowOf(outcome loop.Outcome, rules verdict.Rules, listings *listing.Listings) Row {
	node, v := outcome.Node, outcome.Verdict
	row := Row{Node: node.Name, VM: node.VM(), Verdict: v.Action, Rule: v.Rule, Warning: v.Warning, Message: v.Message, unknown: outcome.Unknown}
	vm := rules.ListedVM(node, listings)
	switch {
	case vm != nil:
		row.VM = vm.ID
		row.VMStatus = string(vm.Status)
	case outcome.Missing:
		row.VMStatus = "MISSING"
	case node.NamesVM():
		row.VMStatus = "UNKNOWN"
	}
	if v.Problem != nil {
		row.Warning = v.Problem.Reason
		row.untrustedFolder = v.Problem.Folder != ""
	}
	uninitialized, _ := rules.UninitializedWarning(node, time.Now())
	if uninitialized != "" && row.Warning == "" && !v.Due() {
		row.Warning = reason.NodeUninitialized
		row.Message += " " + uninitialized
	}
	for _, change := range outcome.Changes {
		row.Changes = append(row.Changes, change.Reason)
	}
	return row
}

// Text implements cli.Explanation.
func (p *Plan) Text(page *cli.Page) {
	changeNames := map[reason.Reason]string{
		reason.ShutdownTaintAdded: "add the shutdown taint", reason.ShutdownTaintRemoved: "remove the shutdown taint",
		reason.OutOfServiceTaintRemoved: "remove the out-of-service taint", reason.NodeLabeled: "set its labels",
	}
	page.Row("NODE", "VM", "STATUS", "VERDICT", "RULE", "WHY")
	for _, row := range p.Nodes {
		why := row.Message
		if row.untrustedFolder {
			why = "The listing is not trusted; see below."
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
		page.Row(row.Node, cmp.Or(row.VM, "-"), cmp.Or(row.VMStatus, "-"), string(row.Verdict), fmt.Sprintf("%d: %s", row.Rule, row.Rule.Name()), why)
	}
	for _, folder := range p.Folders {
		if !folder.Trusted {
			page.Row(fmt.Sprintf("Warning %s: %s", folder.Warning, folder.Message))
		}
	}
}

// Status implements cli.Explanation.
func (p *Plan) Status() error {
	untrusted := slices.ContainsFunc(p.Folders, func(f Folder) bool { return !f.Trusted })
	unknown := slices.ContainsFunc(p.Nodes, func(r Row) bool { return r.unknown })
	pending := slices.ContainsFunc(p.Nodes, func(r Row) bool { return len(r.Changes) > 0 || r.Verdict == verdict.Wait })
	switch {
	case untrusted || unknown:
		return cli.ErrTrouble
	case pending:
		return cli.ErrChangesPending
	}
	return nil
}
