package preempted

import (
	"time"

	"github.com/yc-node/yc-node/controller/internal/cloud"
	"github.com/yc-node/yc-node/controller/internal/cluster"
	"github.com/yc-node/yc-node/controller/internal/control"
	"github.com/yc-node/yc-node/internal/cli"
	"github.com/yc-node/yc-node/internal/kube"
)

// The states of a row.
const (
	stateStarting    = "starting"
	stateWaiting     = "waiting"
	stateLeftStopped = "left-stopped"
)

// Define returns the controller preempted.
func Define() control.Definition {
	return control.Definition{
		Name: "preempted", Does: "starts preempted VMs again", Roles: cloud.RoleOperator,
		States: []string{stateStarting, stateWaiting, stateLeftStopped}, MostOperations: maxStarts, CanBePaused: true, Settings: settings{},
		Caches: func(c cluster.Caches) []cluster.Watched { return []cluster.Watched{c.Attachments} },
	}
}

// settings is empty: this controller has no flag of its own.
type settings struct{}

func (settings) Declare(cli.FlagSet)          {}
func (settings) Prepare(control.Common) error { return nil }
func (settings) Rights() []kube.Right         { return control.PodRights() }

func (settings) New(env *control.Env) control.Controller {
	return &controller{env: env, endedAt: map[string]time.Time{}}
}
