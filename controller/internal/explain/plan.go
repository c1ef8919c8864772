// Package explain holds the controller's read-only commands.
package explain

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/yc-node/yc-node/controller/internal/cloud"
	"github.com/yc-node/yc-node/controller/internal/cluster"
	"github.com/yc-node/yc-node/controller/internal/control"
	"github.com/yc-node/yc-node/controller/internal/controllers"
	"github.com/yc-node/yc-node/controller/internal/fleet"
	"github.com/yc-node/yc-node/controller/internal/settings"
	"github.com/yc-node/yc-node/internal/central"
	"github.com/yc-node/yc-node/internal/cli"
	"github.com/yc-node/yc-node/internal/kube"
	"github.com/yc-node/yc-node/internal/reason"
	"github.com/yc-node/yc-node/pkg/cloudapi"
)

// Plan is the result of the plan command.
type Plan struct {
	// Warnings are about the listings.
	Warnings []reason.Notice `json:"warnings"`
	Rows     []Row           `json:"rows"`
	Leader   central.Leader  `json:"leader"`
}

// Row is what one controller would do about one object.
type Row struct {
	Controller string        `json:"controller"`
	Kind       string        `json:"kind"`
	Name       string        `json:"name"`
	Action     string        `json:"action"`
	Message    string        `json:"message"`
	Change     reason.Reason `json:"change,omitempty"`
	Warning    reason.Reason `json:"warning,omitempty"`
}

// MakePlan returns what each controller that is on would do now, and what waits.
// With the names of Nodes, it has only the rows about those.
func MakePlan(ctx context.Context, s settings.Settings, nodes []string) (*Plan, error) {
	client, err := kube.Connect(s.Cluster, nil)
	if err != nil {
		return nil, err
	}
	if _, err := s.Cloud.Credentials.Check(); err != nil {
		return nil, err
	}
	conn := cloudapi.New(s.Cloud.Options)
	defer conn.Close()
	world, err := readOnlyWorld(ctx, s, client, conn)
	if err != nil {
		return nil, err
	}
	view := fleet.NewView(world.List(ctx, s.Fleet), world.Cluster.Nodes.All())
	for _, name := range nodes {
		if view.Node(name) == nil {
			return nil, cli.NoSuchNode(name)
		}
	}

	// Empty lists, so that JSON has [] and not null.
	plan := &Plan{Warnings: []reason.Notice{}, Rows: []Row{}, Leader: s.Leader.About(nodes)}
	for _, problem := range view.Problems() {
		plan.Warnings = append(plan.Warnings, problem.Notice())
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	for _, controller := range controllers.New(ctx, s, world, func(reason.Notice) {}) {
		rows, err := controller.Plan(ctx, view)
		if err != nil {
			plan.Warnings = append(plan.Warnings, reason.Notice{Reason: reason.ReadFailed, Message: fmt.Sprintf(
				"The controller %s cannot make its plan, and `yc-node-controller doctor` gives the fix: %v", controller.Name, err)})
		}
		for _, row := range rows {
			if len(nodes) > 0 && !slices.Contains(nodes, nodeOf(row)) {
				continue
			}
			plan.Rows = append(plan.Rows, Row{
				Controller: controller.Name, Kind: row.About.Kind, Name: path.Join(row.About.Namespace, row.About.Name),
				Action: row.Action, Message: row.Message, Change: row.Change, Warning: row.Warning,
			})
		}
	}
	return plan, nil
}

func nodeOf(row control.Row) string {
	if row.About.Kind == "Node" {
		return row.About.Name
	}
	return row.Node
}

func readOnlyWorld(ctx context.Context, s settings.Settings, client *kube.Client, conn *cloudapi.Conn) (controllers.World, error) {
	folders, err := s.Cloud.Folders(ctx)
	if err != nil {
		return controllers.World{}, err
	}
	view, err := cluster.New(client, s.Election.Namespace)
	if err != nil {
		return controllers.World{}, err
	}
	world := controllers.World{Cluster: view, Cloud: cloud.New(conn, cluster.ReadOnly), Folders: folders, APIServer: client.Server()}
	return world, view.Load(ctx)
}

// Text implements cli.Explanation.
func (p *Plan) Text(page *cli.Page) {
	switch {
	case len(p.Rows) > 0:
		page.Row("CONTROLLER", "OBJECT", "ACTION", "WHY")
	case len(p.Warnings) == 0:
		page.Row("There is nothing to do.")
	}
	var shown []string
	for _, row := range p.Rows {
		page.Row(row.Controller, strings.ToLower(row.Kind)+"/"+row.Name, row.Action, row.Message)
		shown = append(shown, row.Message)
	}
	for _, warning := range p.Warnings {
		page.Note("Warning %s: %s", warning.Reason, warning.Message)
		shown = append(shown, warning.Message)
	}
	p.Leader.Text(page, shown)
}

// Status implements cli.Explanation.
func (p *Plan) Status() error {
	needsAPerson := slices.ContainsFunc(p.Rows, func(row Row) bool { return row.Warning != "" })
	pending := slices.ContainsFunc(p.Rows, func(row Row) bool { return !strings.HasPrefix(row.Action, "leave-") })
	switch {
	case needsAPerson || len(p.Warnings) > 0 || p.Leader.NeedsAPerson():
		return cli.ErrTrouble
	case pending:
		return cli.ErrChangesPending
	}
	return nil
}
