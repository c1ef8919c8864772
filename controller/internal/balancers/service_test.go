package balancers

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func serviceWith(annotations string, change func(*corev1.ServiceSpec)) *corev1.Service {
	service := &corev1.Service{Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Protocol: "TCP", Port: 80, NodePort: 30080}}}}
	expand := strings.NewReplacer("y/", managedPrefix, "d/", deckhousePrefix, "k/", "service.beta.kubernetes.io/")
	for pair := range strings.SplitSeq(annotations, ";") {
		key, value, _ := strings.Cut(expand.Replace(pair), "=")
		metav1.SetMetaDataAnnotation(&service.ObjectMeta, key, value)
	}
	if change != nil {
		change(&service.Spec)
	}
	return service
}

func TestRequestOf(t *testing.T) {
	type spec = corev1.ServiceSpec
	const usual = "10256/healthz 2s 1s 2 2"
	for _, test := range []struct {
		annotations, defaultSubnet string
		change                     func(*spec)
		want                       string
	}{
		{want: "|| " + usual},
		{annotations: "y/load-balancer-type= Internal\r\n;y/subnet-id= a ", want: "a|| " + usual},
		{annotations: "y/load-balancer-type=external;y/subnet-id=a", defaultSubnet: "b", want: "|| " + usual},
		{annotations: "d/listener-subnet-id=a;d/loadbalancer-external=;d/listener-address-ipv4=10.0.0.5", want: "a|10.0.0.5| " + usual},
		{defaultSubnet: "b", want: "b|| " + usual},
		{annotations: "d/loadbalancer-external=false", defaultSubnet: "b", want: "|| " + usual},
		{annotations: "y/load-balancer-healthcheck-interval=1m;d/healthcheck-timeout-seconds=5;y/load-balancer-healthcheck-healthy-threshold=3;d/healthcheck-unhealthy-threshold=4", want: "|| 10256/healthz 1m0s 5s 3 4"},
		{annotations: "d/target-group-network-id=net", change: func(s *spec) { s.HealthCheckNodePort = 31000 }, want: "|| 31000/healthz 2s 1s 2 2"},
		{change: func(s *spec) { s.LoadBalancerSourceRanges = []string{"0.0.0.0/0"} }, want: "|| " + usual},

		{annotations: "y/controller-reconcile-mode=default;y/load-balancer-healthcheck-interval=300s;y/load-balancer-healthcheck-timeout=60s", want: "|| 10256/healthz 5m0s 1m0s 2 2"},
		{annotations: "k/load-balancer-source-ranges=10.0.0.0/8", change: func(s *spec) { s.LoadBalancerSourceRanges = []string{" 0.0.0.0/0"} }, want: "|| " + usual},
		{annotations: "k/aws-load-balancer-scheme=internal;y/load-balancer-type=internal;y/subnet-id=a", want: "a|| " + usual},
		{annotations: "k/azure-load-balancer-internal=true", defaultSubnet: "b", want: "b|| " + usual},

		{annotations: "k/load-balancer-source-ranges=0.0.0.0/0", change: func(s *spec) { s.LoadBalancerSourceRanges = []string{"10.0.0.0/8"} }, want: "security group first"},
		{annotations: "k/load-balancer-source-ranges=everyone", want: "security group first"},
		{annotations: "k/vultr-loadbalancer-firewall-rules=10.0.0.0/8,80", want: "security group first"},
		{annotations: "kubernetes.io/elb.acl-type=white", want: "security group first"},
		{annotations: "y/internal=true;y/load-balancer-type=internal;y/subnet-id=a", want: "internal without it"},
		{annotations: "k/azure-allowed-ip-ranges=10.0.0.0/8", want: "security group first"},
		{annotations: "k/aws-load-balancer-scheme=internal;y/load-balancer-type=external", defaultSubnet: "b", want: "asks for a private balancer"},
		{annotations: "y/load-balancer-type=private", want: "internal or external"},
		{annotations: "y/load-balancer-type=", want: "internal or external"},
		{annotations: "y/load-balancer-type=internal", want: "needs a subnet"},
		{annotations: "d/listener-subnet-id=", want: "needs a subnet"},
		{annotations: "y/subnet-id=a", want: "is for an internal balancer"},
		{annotations: "y/load-balancer-type=external;d/listener-subnet-id=a", want: "disagree"},
		{annotations: "d/listener-subnet=a", want: "is not known"},
		{annotations: "d/target-group-name-prefix=a", want: "is not supported"},
		{annotations: "d/target-group-network-id=other", want: "--load-balancer-network-id"},
		{annotations: "d/listener-address-ipv4=::1", want: "must be an IPv4 address"},
		{annotations: "d/listener-address-ipv4=10.0.0.5", change: func(s *spec) { s.LoadBalancerIP = "10.0.0.6" }, want: "disagree"},
		{annotations: "y/load-balancer-healthcheck-interval=2500ms", want: "from 2s to 300s"},
		{annotations: "d/healthcheck-healthy-threshold=1", want: "from 2 to 10"},
		{annotations: "d/healthcheck-timeout-seconds=2", want: "longer than its timeout"},
		{annotations: "service.beta.kubernetes.io/load-balancer-source-ranges=10.0.0.0/8", want: "loadBalancerSourceRanges"},
		{change: func(s *spec) { s.SessionAffinity = "ClientIP" }, want: "sessionAffinity"},
		{change: func(s *spec) { s.IPFamilies = []corev1.IPFamily{"IPv6"} }, want: "no IPv6"},
		{change: func(s *spec) { s.Ports[0].Protocol = "SCTP" }, want: "SCTP"},
		{change: func(s *spec) { s.Ports[0].NodePort = 0 }, want: "allocateLoadBalancerNodePorts"},
		{change: func(s *spec) { s.Ports = slices.Repeat(s.Ports, 11) }, want: "Split the Service"},
	} {
		r, err := Rules{DefaultSubnetID: test.defaultSubnet}.requestOf(serviceWith(test.annotations, test.change), "net")
		c := r.check
		got := fmt.Sprintf("%s|%s| %d%s %s %s %d %d", r.subnetID, r.address, c.Port, c.Path, c.Interval, c.Timeout, c.HealthyThreshold, c.UnhealthyThreshold)
		if err == nil && got != test.want || err != nil && !strings.Contains(err.Error(), test.want) {
			t.Errorf("%+v: got %q, %v", test, got, err)
		}
	}
}

func TestNoSpellingOfPrivateGetsAPublicAddress(t *testing.T) {
	for _, text := range []string{
		"k/aws-load-balancer-scheme= Internal\r\n", "k/aws-load-balancer-internal=0.0.0.0/0", "k/aws-load-balancer-internal=", "k/azure-load-balancer-internal=True",
		"networking.gke.io/load-balancer-type=Internal", "cloud.google.com/load-balancer-type=internal", "k/openstack-internal-load-balancer=true",
		"k/oci-load-balancer-internal=true", "oci-network-load-balancer.oraclecloud.com/internal=true", "k/alibaba-cloud-loadbalancer-address-type=intranet",
		"service.kubernetes.io/ibm-load-balancer-cloud-provider-ip-type=private", "k/cce-load-balancer-internal-vpc=true", "k/do-loadbalancer-network=INTERNAL",
		"service.kubernetes.io/qcloud-loadbalancer-internal-subnetid=subnet-1", "k/scw-loadbalancer-private=true", "load-balancer.hetzner.cloud/disable-public-network=true",
		"lb.stackit.cloud/internal-lb=true", "yawol.stackit.cloud/internalLB=true", `kubernetes.io/elb.autocreate={"type":"inner"}`, "flant.com/listener-subnet-id=a", "yc.io/subnet-id=a",
		"metallb.io/loadBalancerIPs=10.128.0.50", "lbipam.cilium.io/ips=192.0.2.1, 10.128.0.51", "metallb.universe.tf/address-pool=internal",
		"yandex.cloud.io/load-balancer-type=internal", "load-balancer-type=internal", "yandex.cpi.flant.io/listener-subnet-id=a", "d/loadbalancer-internal=", "y/load-balancer-typ=internal",
	} {
		_, err := Rules{}.requestOf(serviceWith(text, nil), "net")
		if err == nil || strings.Contains(strings.ToLower(err.Error()), "remove") {
			t.Errorf("%q: got %v", text, err)
		}
	}
	amongLabels := serviceWith("", nil)
	amongLabels.Labels = map[string]string{managedType: "internal"}
	if _, err := (Rules{}).requestOf(amongLabels, "net"); err == nil {
		t.Error("our annotation among the labels got a public address")
	}
}

func TestWhatIsPublicOrUnrelatedIsNotInTheWay(t *testing.T) {
	for _, text := range []string{
		"k/aws-load-balancer-scheme=internet-facing", "k/aws-load-balancer-type=nlb", "k/aws-load-balancer-internal=false", "k/azure-load-balancer-internal=False",
		"networking.gke.io/load-balancer-type=External", "k/openstack-internal-load-balancer=false", "yandex.cloud.io/load-balancer-type=external",
		"load-balancer.hetzner.cloud/use-private-ip=true", "load-balancer.hetzner.cloud/disable-private-ingress=true", "k/azure-allowed-service-tags=Internet",
		"external-dns.alpha.kubernetes.io/internal-hostname=a.example", "example.com/internal=true", "example.com/type=internal", "k/do-loadbalancer-name=internal",
		"metallb.io/loadBalancerIPs=192.0.2.1", "metallb.universe.tf/address-pool=public", "loadbalancer.openstack.org/subnet-id=a",
	} {
		if _, err := (Rules{}).requestOf(serviceWith(text, nil), "net"); err != nil {
			t.Errorf("%q: got %v", text, err)
		}
	}
}
