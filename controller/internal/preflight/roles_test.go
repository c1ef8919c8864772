package preflight

import (
	"errors"
	"slices"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/yc-node/yc-node/controller/internal/cloud"
	"github.com/yc-node/yc-node/internal/doctor"
)

func TestIncludes(t *testing.T) {
	for _, test := range []struct {
		needed          string
		enough, tooWeak []string
	}{
		{"compute.operator", []string{"compute.operator", "compute.editor", "compute.admin", "editor", "admin", "resource-manager.clouds.owner"}, []string{"compute.viewer", "viewer", "vpc.admin"}},
		{"kms.keys.user", []string{"kms.keys.encrypterDecrypter", "kms.editor", "kms.admin"}, []string{"kms.viewer", "kms.keys.decrypter", "compute.admin"}},
		{"vpc.privateAdmin", []string{"vpc.admin"}, []string{"vpc.publicAdmin", "vpc.user"}},
		{"vpc.publicAdmin", []string{"vpc.admin"}, []string{"vpc.privateAdmin"}},
		{"vpc.gateways.user", []string{"vpc.gateways.editor", "vpc.user", "vpc.publicAdmin", "vpc.admin", "compute.editor"}, []string{"vpc.privateAdmin", "vpc.gateways.viewer"}},
		{"load-balancer.privateAdmin", []string{"load-balancer.editor", "load-balancer.admin"}, []string{"load-balancer.viewer"}},
		{"load-balancer.admin", []string{"editor"}, []string{"load-balancer.editor", "load-balancer.privateAdmin"}},
	} {
		for _, held := range slices.Concat(test.enough, test.tooWeak) {
			if got, want := includes(held, test.needed), slices.Contains(test.enough, held); got != want {
				t.Errorf("%s for %s: got %t, want %t", held, test.needed, got, want)
			}
		}
	}
}

func TestResultForRole(t *testing.T) {
	denied, timeout := &cloud.AnswerError{Code: codes.PermissionDenied}, errors.New("no reply in time")
	given := func(subject, role string) access {
		return access{bindings: []cloud.Binding{{Role: role, SubjectID: subject}}}
	}
	onVM := func(err error) []access { return []access{{on: cloud.Scope{Kind: cloud.VMScope}, err: err}} }
	for _, test := range []struct {
		name              string
		onFolder, onCloud access
		own               []access
		want              doctor.Result
	}{
		{"on the folder", given("us", "compute.operator"), access{err: denied}, nil, doctor.OK},
		{"on the cloud", access{}, given("us", "editor"), nil, doctor.OK},
		{"for all who sign in", given("allAuthenticatedUsers", "editor"), access{}, nil, doctor.OK},
		{"for another account", given("them", "editor"), access{}, onVM(nil), doctor.Warning},
		{"a weaker role", given("us", "compute.viewer"), access{}, onVM(nil), doctor.Warning},
		{"a VM refuses", access{err: denied}, access{err: denied}, onVM(denied), doctor.Failed},
		{"a VM answers", access{err: denied}, access{err: denied}, onVM(nil), doctor.Unchecked},
		{"a timeout is no refusal", access{}, access{}, onVM(timeout), doctor.Unchecked},
		{"a key's refusal says nothing of using it", access{}, access{}, []access{{on: cloud.Scope{Kind: cloud.KeyScope}, err: denied}}, doctor.Unchecked},
	} {
		report := &doctor.Report{}
		roleFacts{Need: needOn("f", cloud.RoleOperator, "restarts"), account: Account{id: "us"}, inherited: inherited{test.onFolder, test.onCloud}, own: test.own}.judge(report)
		if got := results(report, writeRoles); !slices.Equal(got, []doctor.Result{test.want}) {
			t.Errorf("%s: got %v, want %s", test.name, got, test.want)
		}
	}
}
