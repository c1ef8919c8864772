package fakecloud_test

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	lbpb "github.com/yandex-cloud/go-genproto/yandex/cloud/loadbalancer/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	grpcmetadata "google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/yc-node/yc-node/test/fakecloud"
)

func TestTargetStatesFollowTheChecks(t *testing.T) {
	g, cloud := start(t)
	cloud.GrantNetworkRoles()
	serving, idle := cloud.AddVM(fakecloud.Spec{}), cloud.AddVM(fakecloud.Spec{})
	var fails atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if fails.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	t.Cleanup(server.Close)
	cloud.Serve(serving, 10256, server.Listener)
	group := cloud.PutTargetGroup(&lbpb.TargetGroup{Targets: []*lbpb.Target{serving.Target(), idle.Target()}})
	check := &lbpb.HealthCheck{Timeout: durationpb.New(time.Second), HealthyThreshold: 2, UnhealthyThreshold: 2}
	check.SetHttpOptions(&lbpb.HealthCheck_HttpOptions{Port: 10256, Path: "/healthz"})
	balancer := cloud.PutBalancer(&lbpb.NetworkLoadBalancer{
		AttachedTargetGroups: []*lbpb.AttachedTargetGroup{{TargetGroupId: group.GetId(), HealthChecks: []*lbpb.HealthCheck{check}}},
	})

	conn := must(grpc.NewClient(cloud.Endpoint(), grpc.WithTransportCredentials(insecure.NewCredentials())))
	t.Cleanup(func() { _ = conn.Close() })
	ctx := grpcmetadata.AppendToOutgoingContext(t.Context(), "authorization", "Bearer "+cloud.IssueIAMToken(fakecloud.DefaultAccount))
	states := func(groupID string) (statuses []lbpb.TargetState_Status, err error) {
		reply, err := lbpb.NewNetworkLoadBalancerServiceClient(conn).GetTargetStates(ctx, &lbpb.GetTargetStatesRequest{
			NetworkLoadBalancerId: balancer.GetId(), TargetGroupId: groupID,
		})
		for _, state := range reply.GetTargetStates() {
			statuses = append(statuses, state.GetStatus())
		}
		return statuses, err
	}

	g.Eventually(states).WithArguments(group.GetId()).Should(HaveExactElements(lbpb.TargetState_HEALTHY, lbpb.TargetState_UNHEALTHY))
	fails.Store(true)
	g.Eventually(states).WithArguments(group.GetId()).Should(HaveEach(lbpb.TargetState_UNHEALTHY))
	_, err := states(cloud.PutTargetGroup(&lbpb.TargetGroup{}).GetId())
	g.Expect(status.Code(err)).To(Equal(codes.NotFound))
}
