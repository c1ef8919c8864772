package balancers

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/cloud-provider/service/helpers"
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
	return slices.ContainsFunc([]string{"load-balancer", "loadbalancer", "yandex", "lb-", "lb.", "lb/"}, func(word string) bool { return strings.Contains(key, word) })
}

// asksForPrivate goes by the forms that clouds use, so that it also knows those that no list here names.
func asksForPrivate(key, value string) bool {
	name := path.Base(key)
	switch {
	case !isAboutBalancers(key):
		return false
	case hasAnySuffix(name, "type", "scheme", "network", "visibility", "class"):
		// AWS, GKE, Alibaba, IBM, DigitalOcean and Huawei, and ours under a mistyped prefix.
		return slices.Contains([]string{"internal", "private", "intranet", "inner"}, value)
	case hasAnySuffix(name, "internal", "private", "internal-load-balancer", "internal-vpc", "disable-public-network"):
		// AWS, Azure, OpenStack, Oracle, Scaleway, Baidu and Hetzner.
		return isOn(value)
	}
	// Tencent, and Deckhouse's under a mistyped prefix.
	return hasAnySuffix(name, "internal-subnetid", "listener-subnet-id") && value != ""
}

// limitsSources knows the keys of Azure, AWS, DigitalOcean, Linode and Alibaba, and upstream's under another prefix.
func limitsSources(key, value string) bool {
	name := path.Base(key)
	if strings.HasSuffix(name, "loadbalancer-acl-status") {
		return isOn(value)
	}
	isList := hasAnySuffix(name, "azure-allowed-ip-ranges", "azure-allowed-service-tags", "load-balancer-security-group-prefix-lists",
		"loadbalancer-allow-rules", "loadbalancer-deny-rules", "loadbalancer-firewall-acl", "load-balancer-source-ranges")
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
