package routes

import (
	"cmp"
	"errors"
	"net/netip"
	"slices"
	"time"

	"github.com/yc-node/yc-node/controller/internal/cloud"
	"github.com/yc-node/yc-node/controller/internal/control"
	"github.com/yc-node/yc-node/internal/cli"
	"github.com/yc-node/yc-node/internal/kube"
)

// The states of a Node's row.
const (
	stateRouted  = "routed"
	stateWaiting = "waiting"
	stateFailed  = "failed"
)

// Define returns the controller routes.
func Define() control.Definition {
	return control.Definition{
		Name: "routes", Does: "routes each Node's pod CIDR to its VM", Roles: "compute.auditor, vpc.privateAdmin, vpc.gateways.user",
		States: []string{stateRouted, stateWaiting, stateFailed}, ReplacesCCM: true, Settings: &settings{},
	}
}

type settings struct {
	rules Rules
	cidrs []string
}

func (s *settings) Declare(flags cli.FlagSet) {
	flags.List(&s.rules.TableIDs, "route-table-id", "A `list` of the route tables that get the pods' routes. Required for routes.")
	flags.Also("route-table-id", "YANDEX_CLOUD_ROUTE_TABLE_ID")
	flags.List(&s.cidrs, "cluster-cidr", "A `list` of the CIDRs that pod CIDRs come from. No route outside them is touched. Required for routes.")
}

func (s *settings) Prepare(common control.Common) (err error) {
	rules := &s.rules
	slices.Sort(rules.TableIDs)
	rules.TableIDs = slices.Compact(rules.TableIDs)
	rules.ClusterCIDRs, err = cli.ParseRanges("--cluster-cidr", s.cidrs)
	hasIPv4 := slices.ContainsFunc(rules.ClusterCIDRs, func(cidr netip.Prefix) bool { return cidr.Addr().Is4() })
	// With all addresses in it, a node could claim the default route.
	hasAll := slices.ContainsFunc(rules.ClusterCIDRs, func(cidr netip.Prefix) bool { return cidr.Bits() == 0 })
	return errors.Join(
		cli.Require(common.ClusterName != "", "--cluster-name", "a name of this cluster's own, for the controller routes"),
		cli.Require(len(rules.TableIDs) > 0, "--route-table-id", "the ID of the nodes' subnets' route table, for the controller routes"),
		cmp.Or(err, cli.Require(hasIPv4 && !hasAll, "--cluster-cidr", "the pods' IPv4 range, such as 10.244.0.0/16, for the controller routes")),
	)
}

func (*settings) Rights() []kube.Right {
	return []kube.Right{{Verb: "patch", Resource: "nodes", Subresource: "status"}, {Verb: "list", Resource: "pods"}}
}

func (s *settings) New(env *control.Env) control.Controller {
	c := &controller{env: env, rules: s.rules, subnetsReadAt: map[string]time.Time{}}
	for _, id := range s.rules.TableIDs {
		c.tables = append(c.tables, table{RouteTable: cloud.RouteTable{ID: id}})
	}
	return c
}
