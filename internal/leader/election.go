package leader

import (
	"cmp"
	"errors"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/yc-node/yc-node/internal/cli"
	"github.com/yc-node/yc-node/internal/doctor"
	"github.com/yc-node/yc-node/internal/kube"
	"github.com/yc-node/yc-node/internal/textfile"
)

// Election is the settings of one program's leader election.
type Election struct {
	Enabled              bool
	Namespace, LeaseName string
}

// Declare declares the flags. The Lease has the program's name.
func (e *Election) Declare(flags cli.FlagSet, program cli.Program) {
	e.LeaseName = program.Name
	flags.BoolVar(&e.Enabled, "leader-elect", true, "Act only while holding the leader's Lease.")
	flags.Text(&e.Namespace, "lease-namespace", "", "The `namespace` of the leader's Lease. Default: the pod's, else kube-system.")
	flags.Also("lease-namespace", "POD_NAMESPACE")
}

// Prepare fills in the default namespace, and checks the flags.
func (e *Election) Prepare() error {
	// Outside a pod there is no such file.
	podNamespace, _ := textfile.Read("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
	e.Namespace = cmp.Or(e.Namespace, textfile.Trim(podNamespace), metav1.NamespaceSystem)
	if e.Enabled && len(content.IsDNS1123Label(e.Namespace)) > 0 {
		return errors.New("--lease-namespace: want a namespace's name")
	}
	return nil
}

// Rights returns what the election needs.
func (e Election) Rights() []kube.Right {
	if !e.Enabled {
		return nil
	}
	leases := kube.Right{Group: coordinationv1.GroupName, Resource: "leases", Namespace: e.Namespace}
	rights := doctor.Rights(leases, "create")
	leases.Name = e.LeaseName
	return append(rights, doctor.Rights(leases, "get", "update")...)
}
