package certificates

import (
	"net/url"
	"slices"
	"strings"

	certificatesv1 "k8s.io/api/certificates/v1"

	"github.com/yc-node/yc-node/controller/internal/cloud"
	"github.com/yc-node/yc-node/controller/internal/cluster"
	"github.com/yc-node/yc-node/controller/internal/control"
	"github.com/yc-node/yc-node/internal/cli"
	"github.com/yc-node/yc-node/internal/doctor"
	"github.com/yc-node/yc-node/internal/kube"
)

const statePending = "pending"

// Define returns the controller kubelet-certificates.
func Define() control.Definition {
	return control.Definition{
		Name: "kubelet-certificates", Does: "approves kubelets' serving certificates", Roles: cloud.RoleAuditor,
		States: []string{statePending}, Settings: &settings{},
		Caches: func(c cluster.Caches) []cluster.Watched { return []cluster.Watched{c.ServingRequests} },
	}
}

type settings struct {
	rules  Rules
	ranges []string
}

func (s *settings) Declare(flags cli.FlagSet) {
	flags.List(&s.ranges, "certificate-ip-ranges", "A `list` of CIDRs that a kubelet's certificate may have addresses in, besides its VM's own. For WireGuard and the like.")
}

func (s *settings) Prepare(control.Common) (err error) {
	s.rules.AllowedRanges, err = cli.ParseRanges("--certificate-ip-ranges", s.ranges)
	return err
}

func (*settings) Rights() []kube.Right {
	const group, requests = certificatesv1.GroupName, "certificatesigningrequests"
	return slices.Concat(
		doctor.Rights(kube.Right{Group: group, Resource: requests}, "get", "list", "watch"),
		doctor.Rights(kube.Right{Group: group, Resource: requests, Subresource: "approval"}, "update"),
		doctor.Rights(kube.Right{Group: group, Resource: "signers", Name: certificatesv1.KubeletServingSignerName}, "approve"),
	)
}

func (s *settings) New(env *control.Env) control.Controller {
	rules := s.rules
	if server, err := url.Parse(env.Cluster.Server()); err == nil {
		rules.APIServerNames = []string{strings.ToLower(server.Hostname())}
	}
	return &controller{env: env, rules: rules}
}
