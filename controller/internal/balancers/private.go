package balancers

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/cloud-provider/service/helpers"

	"github.com/yc-node/yc-node/internal/cli"
)

// This file finds the ways in which a Service can ask not to be open to all. Charts carry those of
// other clouds, and ignoring one would publish the Service. No advice here removes such a request first.

// makeInternal is the advice for a Service that asks to be private.
const makeInternal = "For an internal balancer, add the annotations " + managedType + ": internal and " + managedSubnet

// filterFirst is the advice for a Service that asks for only some sources.
const filterFirst = "Limit its NodePorts to those sources in the nodes' security group first, and only then remove"

// isOn reads a switch. What is not plainly off counts as on, even with no value.
func isOn(value string) bool { return !slices.Contains([]string{"false", "off", "no", "0"}, value) }

func hasAnySuffix(name string, suffixes ...string) bool {
	return slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(name, suffix) })
}

func isAboutBalancers(key string) bool {
	words := []string{"load-balancer", "loadbalancer", "lb-", "-lb", "lb.", "lb/", "lbipam", "internallb", "yandex", "yc.io", "flant"}
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(key, word) })
}

// asksForPrivate goes by the forms that clouds use, so that it also knows those that no list here names.
func asksForPrivate(key, value string) bool {
	name := path.Base(key)
	switch {
	case !isAboutBalancers(key):
		return false
	case hasAnySuffix(name, "internal", "private", "internal-load-balancer", "internal-lb", "internallb", "internal-vpc", "disable-public-network"):
		// As in AWS, Azure, OpenStack and Hetzner.
		return isOn(value)
	case hasAnySuffix(name, "type", "scheme", "network", "visibility", "class", "pool"):
		// As in AWS, GKE and Alibaba, and ours under a mistyped prefix.
		return slices.Contains([]string{"internal", "private", "intranet", "inner"}, value)
	case name == "ips" || hasAnySuffix(name, "loadbalancerips", "load-balancer-ips"):
		// As in MetalLB and Cilium.
		return slices.ContainsFunc(cli.SplitList(value), func(text string) bool {
			address, err := netip.ParseAddr(text)
			return err == nil && address.IsPrivate()
		})
	case name == "elb.autocreate":
		return strings.Contains(value, `"inner"`)
	}
	// Tencent's, and ours or Deckhouse's under a mistyped prefix.
	isOurSubnet := name == "subnet-id" && (strings.Contains(key, "yandex") || strings.Contains(key, "yc.io"))
	return (isOurSubnet || hasAnySuffix(name, "internal-subnetid", "listener-subnet-id")) && value != ""
}

// limitsSources knows other clouds' lists of sources and firewalls, and upstream's under another prefix.
func limitsSources(key, value string) bool {
	name := path.Base(key)
	switch {
	case hasAnySuffix(name, "loadbalancer-acl-status", "loadbalancer-acl-type", "elb.acl-status", "elb.acl-type"):
		return isOn(value)
	case name == "src-ranges-policy":
		return value == "deny"
	}
	isList := hasAnySuffix(name, "azure-allowed-ip-ranges", "azure-allowed-service-tags", "load-balancer-security-group-prefix-lists", "load-balancer-source-ranges",
		"loadbalancer-allow-rules", "loadbalancer-deny-rules", "loadbalancer-firewall-acl", "loadbalancer-firewall-rules", "loadbalancer-firewall-id")
	return isList && !slices.Contains([]string{"", "0.0.0.0/0", "cidr:0.0.0.0/0", "internet"}, value)
}

// firstThat names the first annotation or label that asks for something, or returns "". It passes over
// the annotations that are read elsewhere. Labels count, since an annotation is easily put among them.
func firstThat(asks func(key, value string) bool, service *corev1.Service) string {
	normal := func(text string) string { return strings.ToLower(strings.TrimSpace(text)) }
	for _, key := range slices.Sorted(maps.Keys(service.Annotations)) {
		isReadElsewhere := slices.Contains(knownAnnotations, key) || key == corev1.AnnotationLoadBalancerSourceRangesKey
		if !isReadElsewhere && asks(normal(key), normal(service.Annotations[key])) {
			return "the annotation " + key
		}
	}
	for _, key := range slices.Sorted(maps.Keys(service.Labels)) {
		if asks(normal(key), normal(service.Labels[key])) {
			return "the label " + key
		}
	}
	return ""
}

// checkPrivacy refuses a Service that would be more open than it asks to be.
func checkPrivacy(service *corev1.Service, isInternal bool) error {
	if asking := firstThat(asksForPrivate, service); asking != "" && !isInternal {
		return fmt.Errorf("%s asks for a private balancer, and does not make one here. %s", asking, makeInternal)
	}
	if asking := firstThat(limitsSources, service); asking != "" {
		return fmt.Errorf("%s limits its sources, and Yandex's balancers cannot filter. %s it", asking, filterFirst)
	}
	// The spec wins over the annotation.
	ranges, err := helpers.GetLoadBalancerSourceRanges(service)
	if err != nil || !helpers.IsAllowAll(ranges) {
		return errors.New("it has loadBalancerSourceRanges, and Yandex's balancers cannot filter. " + filterFirst + " the ranges")
	}
	return nil
}
