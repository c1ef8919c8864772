package main

import (
	"context"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	lbpb "github.com/yandex-cloud/go-genproto/yandex/cloud/loadbalancer/v1"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/yc-node/yc-node/pkg/cloudapi"

	"github.com/yc-node/yc-node/test/fakecloud"
)

func against(t *testing.T, answer string, prepare func(*fakecloud.Cloud)) (*fakecloud.Cloud, string, error) {
	t.Helper()
	cloud, err := fakecloud.Start(fakecloud.Options{})
	NewWithT(t).Expect(err).To(Succeed())
	t.Cleanup(cloud.Close)
	cloud.GrantNetworkRoles()
	cloud.SetOperationTime(150 * time.Millisecond)
	prepare(cloud)
	var out strings.Builder
	err = run(t.Context(), options{folder: fakecloud.DefaultFolder, zone: fakecloud.DefaultZone, cloud: cloudapi.Options{
		Endpoint: cloud.Endpoint(), Plaintext: true, Credentials: cloudapi.Credentials{AccessToken: cloud.IssueIAMToken(fakecloud.DefaultAccount)},
	}}, strings.NewReader(answer), &out)
	return cloud, out.String(), err
}

func count(cloud *fakecloud.Cloud, verb string) int {
	return strings.Count(strings.Join(cloud.NetworkWrites(), "\n"), verb+" ")
}

func TestTheFakeKeepsItsContractAndNothingIsLeft(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	cloud, out, err := against(t, "yes\r\n", func(c *fakecloud.Cloud) {
		c.SetLimits(fakecloud.Limits{Routes: 1, Balancers: 1, UDP: true})
		// Long enough that a second write meets the first on any machine.
		c.SetOperationTime(time.Second)
	})
	t.Log(out)
	g.Expect(err).To(Succeed())
	g.Expect(strings.Count(out, " same\n")).To(Equal(len(points())))
	g.Expect([]int{count(cloud, "Create"), count(cloud, "Delete")}).To(HaveEach(5))
}

func TestACloudThatDiffersIsReported(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	_, out, err := against(t, "yes\n", func(c *fakecloud.Cloud) {
		c.SetHooks(fakecloud.Hooks{Before: func(_ context.Context, call fakecloud.Call) error {
			if call.Method == lbpb.NetworkLoadBalancerService_Update_FullMethodName {
				return status.Error(codes.InvalidArgument, "no")
			}
			return nil
		}})
	})
	g.Expect(out).To(ContainSubstring("THE CONTROLLER RELIES ON IT"))
	g.Expect(err).To(MatchError(ContainSubstring("adds a port")))
}

func TestAFailedSetUpIsCleanedUpAndNoConsentCreatesNothing(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	cloud, _, err := against(t, "yes\n", func(c *fakecloud.Cloud) { c.SetLimits(fakecloud.Limits{}) })
	g.Expect(err).To(MatchError(ContainSubstring("Quota limit")))
	g.Expect([]int{count(cloud, "Create"), count(cloud, "Delete")}).To(HaveEach(4))

	cloud, out, err := against(t, "\n", func(*fakecloud.Cloud) {})
	g.Expect(err).To(HaveOccurred())
	g.Expect(out).To(ContainSubstring("billed"))
	g.Expect(cloud.Calls()).To(BeZero())
}
