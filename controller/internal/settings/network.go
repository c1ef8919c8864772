package settings

import (
	"cmp"
	"errors"
	"net/netip"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/yc-node/yc-node/controller/internal/balancers"
	"github.com/yc-node/yc-node/controller/internal/cloud"
	"github.com/yc-node/yc-node/internal/cli"
)

const checkNodePort = "node-port"

func (s *Settings) declareNetwork(flags cli.FlagSet) {
	rules := &s.Balancers
	flags.Text(&rules.ClusterName, "cluster-name", "", "The `name` that marks this cluster's routes and load balancers. No other cluster may have it. Required for those two controllers.")
	flags.Also("cluster-name", "YANDEX_CLUSTER_NAME")
	flags.List(&s.Routes.TableIDs, "route-table-id", "A `list` of the route tables that get the pods' routes. Required for routes.")
	flags.Also("route-table-id", "YANDEX_CLOUD_ROUTE_TABLE_ID")
	flags.List(&s.text.clusterCIDRs, "cluster-cidr", "A `list` of the CIDRs that pod CIDRs come from. No route outside them is touched. Required for routes.")

	flags.Text(&rules.FolderID, "load-balancer-folder-id", "", "The `ID` of the folder that holds the load balancers. Default: that of the VMs, if there is only one.")
	flags.Text(&rules.Class, "load-balancer-class", "", "Serve the Services of this `loadBalancerClass`. Default: those with none.")
	flags.List(&rules.Namespaces, "load-balancer-namespaces", "A `list` of the namespaces whose Services are served. Default: all.")
	flags.Text(&s.text.nodeSelector, "load-balancer-node-selector", "", "A label `selector` of the Nodes that are targets. Default: all.")
	flags.Text(&rules.NetworkID, "load-balancer-network-id", "", "The `ID` of the network whose NICs are the targets. Default: that of the VMs' first NICs.")
	flags.Also("load-balancer-network-id", "YANDEX_CLOUD_DEFAULT_LB_TARGET_GROUP_NETWORK_ID")
	flags.Text(&rules.DefaultSubnetID, "load-balancer-subnet-id", "", "Make load balancers internal, in the subnet of this `ID`, unless their Services say otherwise.")
	flags.Also("load-balancer-subnet-id", "YANDEX_CLOUD_DEFAULT_LB_LISTENER_SUBNET_ID")
	flags.Text(&s.text.check, "load-balancer-check", "kube-proxy",
		"The `kind` of health check: kube-proxy (HTTP on port 10256), or node-port (TCP) where that port is out of reach.", "kube-proxy", checkNodePort)
}

func (s *Settings) prepareRoutes() error {
	if !s.Has(Routes) {
		return nil
	}
	rules := &s.Routes
	rules.Cluster = cloud.LabelValue(s.Balancers.ClusterName)
	slices.Sort(rules.TableIDs)
	rules.TableIDs = slices.Compact(rules.TableIDs)
	var err error
	rules.ClusterCIDRs, err = parseRanges("--cluster-cidr", s.text.clusterCIDRs)
	hasIPv4 := slices.ContainsFunc(rules.ClusterCIDRs, func(cidr netip.Prefix) bool { return cidr.Addr().Is4() })
	// With all addresses in it, a node could claim the default route.
	hasAll := slices.ContainsFunc(rules.ClusterCIDRs, func(cidr netip.Prefix) bool { return cidr.Bits() == 0 })
	return errors.Join(
		cli.Require(s.Balancers.ClusterName != "", "--cluster-name", "a name of this cluster's own, for the controller routes"),
		cli.Require(len(rules.TableIDs) > 0, "--route-table-id", "the ID of the nodes' subnets' route table, for the controller routes"),
		cmp.Or(err, cli.Require(hasIPv4 && !hasAll, "--cluster-cidr", "the pods' IPv4 range, such as 10.244.0.0/16, for the controller routes")),
	)
}

func (s *Settings) prepareBalancers() error {
	if !s.Has(Balancers) {
		return nil
	}
	rules := &s.Balancers
	rules.CheckNodePort = s.text.check == checkNodePort
	var selectorErr error
	rules.NodeSelector, selectorErr = labels.Parse(s.text.nodeSelector)
	return errors.Join(
		cli.Require(rules.ClusterName != "", "--cluster-name", "a name of this cluster's own, for the controller load-balancers"),
		cli.Require(rules.FolderID != "" || !s.Cloud.HasSeveralFolders(), "--load-balancer-folder-id", "a folder's ID, since --folder-id has several"),
		cli.Require(selectorErr == nil, "--load-balancer-node-selector", "a label selector, such as pool=ingress"),
	)
}

// BalancerRules returns the rules of load-balancers, once the VMs' folders are known.
func (s *Settings) BalancerRules(folders []string) balancers.Rules {
	rules := s.Balancers
	// The least, so that the order in which a Secret lists them does not matter.
	rules.FolderID = cmp.Or(rules.FolderID, slices.Min(folders))
	return rules
}
