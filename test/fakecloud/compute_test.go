package fakecloud_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	computepb "github.com/yandex-cloud/go-genproto/yandex/cloud/compute/v1"
	endpointpb "github.com/yandex-cloud/go-genproto/yandex/cloud/endpoint"
	ycsdk "github.com/yandex-cloud/go-sdk/v2"
	"github.com/yandex-cloud/go-sdk/v2/credentials"
	"github.com/yandex-cloud/go-sdk/v2/pkg/endpoints"
	"github.com/yandex-cloud/go-sdk/v2/pkg/iamkey"
	"github.com/yandex-cloud/go-sdk/v2/pkg/options"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	grpccredentials "google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/yc-node/yc-node/test/fakecloud"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func start(t *testing.T, names ...string) (*WithT, *fakecloud.Cloud) {
	cloud := must(fakecloud.Start(fakecloud.Options{}))
	t.Cleanup(cloud.Close)
	for _, name := range names {
		cloud.AddVM(fakecloud.Spec{ID: "id-" + name, Name: name})
	}
	g := NewWithT(t)
	g.SetDefaultEventuallyTimeout(time.Minute)
	return g, cloud
}

// client is the real SDK.
type client struct {
	t *testing.T
	computepb.InstanceServiceClient
}

func connect(t *testing.T, cloud *fakecloud.Cloud, credential credentials.Credentials) client {
	resolver := endpoints.NewSingleEndpointResolver(cloud.Endpoint(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	sdk := must(ycsdk.Build(t.Context(), options.WithCredentials(credential), options.WithEndpointsResolver(resolver)))
	t.Cleanup(func() { _ = sdk.Shutdown(context.Background()) })
	return client{t, computepb.NewInstanceServiceClient(must(sdk.GetConnection(t.Context(), "yandex.cloud.compute.v1.InstanceService.List")))}
}

func connectDefault(t *testing.T, cloud *fakecloud.Cloud) client {
	return connect(t, cloud, credentials.IAMToken(cloud.IssueIAMToken(fakecloud.DefaultAccount)))
}

// pages tells how a listing went, as in "a b | c" or "a b | Unavailable". It stops at five pages.
func (c client) pages(request *computepb.ListInstancesRequest) string {
	var story []string
	for range 5 {
		reply, err := c.List(c.t.Context(), request)
		if err != nil {
			return strings.Join(append(story, status.Code(err).String()), " | ")
		}
		var names []string
		for _, instance := range reply.GetInstances() {
			names = append(names, instance.GetName())
		}
		story = append(story, strings.Join(names, " "))
		request.PageToken = reply.GetNextPageToken()
		if request.PageToken == "" {
			break
		}
	}
	return strings.Join(story, " | ")
}

func (c client) listing() string {
	return c.pages(&computepb.ListInstancesRequest{FolderId: fakecloud.DefaultFolder, PageSize: 2})
}

func (c client) lookup(id string) codes.Code {
	_, err := c.Get(c.t.Context(), &computepb.GetInstanceRequest{InstanceId: id})
	return status.Code(err)
}

func TestListRequests(t *testing.T) {
	const folder = fakecloud.DefaultFolder
	for name, test := range map[string]struct {
		request *computepb.ListInstancesRequest
		want    string
	}{
		"one page":         {&computepb.ListInstancesRequest{FolderId: folder}, "a b c"},
		"a full last page": {&computepb.ListInstancesRequest{FolderId: folder, PageSize: 1}, "a | b | c"},
		"too long a page":  {&computepb.ListInstancesRequest{FolderId: folder, PageSize: 1001}, "InvalidArgument"},
		"by name":          {&computepb.ListInstancesRequest{FolderId: folder, Filter: `name = "b"`}, "b"},
		"by another name":  {&computepb.ListInstancesRequest{FolderId: folder, Filter: `name='z'`}, ""},
		"a broken filter":  {&computepb.ListInstancesRequest{FolderId: folder, Filter: `name="a"b"`}, "InvalidArgument"},
		"a made-up token":  {&computepb.ListInstancesRequest{FolderId: folder, PageToken: "x"}, "InvalidArgument"},
		"no folder":        {&computepb.ListInstancesRequest{}, "InvalidArgument"},
		"another's folder": {&computepb.ListInstancesRequest{FolderId: "other"}, "PermissionDenied"},
	} {
		t.Run(name, func(t *testing.T) {
			g, cloud := start(t, "c", "a", "b")
			g.Expect(connectDefault(t, cloud).pages(test.request)).To(Equal(test.want))
		})
	}
}

func TestFaults(t *testing.T) {
	for name, test := range map[string]struct {
		faults  fakecloud.Faults
		listing string
		lookup  codes.Code
	}{
		"down":               {fakecloud.Faults{Down: true}, "Unavailable", codes.Unavailable},
		"deny":               {fakecloud.Faults{Deny: true}, "PermissionDenied", codes.PermissionDenied},
		"deny elsewhere":     {fakecloud.Faults{Deny: true, Folder: "other"}, "a b | c", codes.OK},
		"blind":              {fakecloud.Faults{Blind: true}, "", codes.NotFound},
		"a later page fails": {fakecloud.Faults{FailPage: 2}, "a b | Unavailable", codes.OK},
		"lookups fail":       {fakecloud.Faults{FailLookups: true}, "a b | c", codes.Unavailable},
		"hidden from List":   {fakecloud.Faults{HiddenFromList: []string{"id-a"}}, "b c", codes.OK},
		"hidden from Get":    {fakecloud.Faults{HiddenFromGet: []string{"id-a"}}, "a b | c", codes.NotFound},
		"small pages":        {fakecloud.Faults{PageSize: 1}, "a | b | c", codes.OK},
		"pages loop":         {fakecloud.Faults{LoopPages: true}, "a b | c | a b | c | a b", codes.OK},
	} {
		t.Run(name, func(t *testing.T) {
			g, cloud := start(t, "a", "b", "c")
			sdk := connectDefault(t, cloud)
			g.Expect(sdk.listing()).To(Equal("a b | c"))

			cloud.SetFaults(test.faults)
			g.Expect(sdk.listing()).To(Equal(test.listing))
			g.Expect(sdk.lookup("id-a")).To(Equal(test.lookup))

			cloud.SetFaults(fakecloud.Faults{})
			g.Eventually(sdk.listing).Should(Equal("a b | c"))
		})
	}
}

func TestHangAndLatencyHoldACall(t *testing.T) {
	g, cloud := start(t, "a")
	sdk := connectDefault(t, cloud)
	answered := make(chan codes.Code, 1)

	cloud.SetFaults(fakecloud.Faults{Hang: true})
	go func() { answered <- sdk.lookup("id-a") }()
	g.Eventually(cloud.Calls).WithArguments(fakecloud.Get).Should(Equal(1))
	g.Consistently(answered).ShouldNot(Receive())
	cloud.SetFaults(fakecloud.Faults{})
	g.Eventually(answered).Should(Receive(Equal(codes.OK)))

	cloud.SetLatency(time.Hour)
	go func() { answered <- sdk.lookup("id-a") }()
	g.Eventually(cloud.Calls).Should(Equal(2))
	g.Consistently(answered).ShouldNot(Receive())
}

func TestAVMsLife(t *testing.T) {
	g, cloud := start(t)
	sdk := connectDefault(t, cloud)
	vm := cloud.AddVM(fakecloud.Spec{Name: "a", Preemptible: true})

	vm.SetStatus(fakecloud.Stopped)
	instance := must(sdk.Get(t.Context(), &computepb.GetInstanceRequest{InstanceId: vm.ID()}))
	g.Expect(instance.GetStatus()).To(Equal(computepb.Instance_STOPPED))
	g.Expect(instance.GetSchedulingPolicy().GetPreemptible()).To(BeTrue())
	g.Expect(instance.GetMetadata()).To(BeEmpty())

	vm.Update(func(s *fakecloud.Spec) { s.Folder = "other" })
	g.Expect(sdk.listing()).To(BeEmpty())
	g.Expect(sdk.lookup(vm.ID())).To(Equal(codes.PermissionDenied))
	cloud.Grant(fakecloud.DefaultAccount, "other")
	g.Expect(sdk.lookup(vm.ID())).To(Equal(codes.OK))

	vm.Delete()
	g.Expect(sdk.lookup(vm.ID())).To(Equal(codes.NotFound))

	cloud.Ungrant(fakecloud.DefaultAccount, fakecloud.DefaultFolder)
	g.Expect(sdk.listing()).To(Equal("PermissionDenied"))
}

func TestAVMsFQDNAndAddresses(t *testing.T) {
	g, cloud := start(t)
	sdk := connectDefault(t, cloud)
	get := func(spec fakecloud.Spec) *computepb.Instance {
		return must(sdk.Get(t.Context(), &computepb.GetInstanceRequest{InstanceId: cloud.AddVM(spec).ID()}))
	}
	g.Expect(get(fakecloud.Spec{ID: "id"}).GetFqdn()).To(Equal("id.auto.internal"))
	g.Expect(get(fakecloud.Spec{Name: "a"}).GetFqdn()).To(Equal("a.ru-central1.internal"))
	g.Expect(get(fakecloud.Spec{Name: "b", Hostname: "host"}).GetFqdn()).To(Equal("host.ru-central1.internal"))
	g.Expect(get(fakecloud.Spec{Name: "c", Hostname: "host.example.com"}).GetFqdn()).To(Equal("host.example.com"))

	nic := get(fakecloud.Spec{NICs: []fakecloud.NIC{{IP: "10.0.0.7", PublicIP: "203.0.113.7", IPv6: "2001:db8::7"}}}).GetNetworkInterfaces()[0]
	g.Expect(nic.GetPrimaryV4Address().GetAddress()).To(Equal("10.0.0.7"))
	g.Expect(nic.GetPrimaryV4Address().GetOneToOneNat().GetAddress()).To(Equal("203.0.113.7"))
	g.Expect(nic.GetPrimaryV6Address().GetAddress()).To(Equal("2001:db8::7"))
}

func TestHooks(t *testing.T) {
	g, cloud := start(t, "a", "b", "c")
	cloud.SetHooks(fakecloud.Hooks{Before: func(_ context.Context, call fakecloud.Call) error {
		if call.Page == 2 {
			cloud.ExpireTokens()
		}
		return nil
	}})
	g.Expect(connectDefault(t, cloud).listing()).To(Equal("a b | Unauthenticated"))
	g.Expect(cloud.RejectedTokens()).To(Equal(1))

	vm, sdk := cloud.AddVM(fakecloud.Spec{}), connectDefault(t, cloud)
	cloud.SetHooks(fakecloud.Hooks{After: func(context.Context, fakecloud.Call) error {
		vm.Delete()
		return nil
	}})
	g.Expect(sdk.lookup(vm.ID())).To(Equal(codes.OK))
	g.Expect(sdk.lookup(vm.ID())).To(Equal(codes.NotFound))
}

func TestServiceAccountKeys(t *testing.T) {
	g, cloud := start(t, "a")
	issued, other := must(cloud.IssueKey(fakecloud.DefaultAccount)), must(cloud.IssueKey(fakecloud.DefaultAccount))
	listWith := func(change func(*iamkey.Key)) string {
		key := must(iamkey.ReadFromJSONBytes(issued.JSON))
		change(key)
		return connect(t, cloud, must(credentials.ServiceAccountKey(key))).listing()
	}

	g.Expect(listWith(func(*iamkey.Key) {})).To(Equal("a"))
	g.Expect(listWith(func(key *iamkey.Key) { key.Id = other.ID })).To(Equal("Unauthenticated"), "a wrong signature")
	g.Expect(listWith(func(key *iamkey.Key) {
		key.Subject = &iamkey.Key_ServiceAccountId{ServiceAccountId: "another"}
	})).To(Equal("Unauthenticated"))
	cloud.Revoke(issued.ID)
	g.Expect(listWith(func(*iamkey.Key) {})).To(Equal("Unauthenticated"))

	g.Expect(cloud.HasSecret(fmt.Sprintf("%q", issued.JSON))).To(BeTrue())
	g.Expect(cloud.HasSecret(issued.ID)).To(BeFalse())
}

func TestTokens(t *testing.T) {
	g, cloud := start(t, "a")
	oauth := cloud.IssueOAuthToken(fakecloud.DefaultAccount)
	exchange := credentials.OAuthToken(oauth) //nolint:staticcheck // Deprecated, but the pruner still accepts it.
	g.Expect(connect(t, cloud, exchange).listing()).To(Equal("a"))
	g.Expect(cloud.Calls(fakecloud.CreateToken)).To(Equal(1))
	g.Expect(connect(t, cloud, credentials.IAMToken(oauth)).listing()).To(Equal("Unauthenticated"))
	g.Expect(cloud.HasSecret("token " + oauth)).To(BeTrue())

	cloud.Revoke(oauth)
	g.Expect(connect(t, cloud, exchange).listing()).To(Equal("Unauthenticated"))

	cloud.SetTokenLifetime(time.Millisecond)
	g.Eventually(connectDefault(t, cloud).listing).Should(Equal("Unauthenticated"))
}

func TestDiscoveryOverTLS(t *testing.T) {
	g := NewWithT(t)
	cloud := must(fakecloud.Start(fakecloud.Options{TLS: true}))
	defer cloud.Close()
	roots := x509.NewCertPool()
	g.Expect(roots.AppendCertsFromPEM(cloud.CACertificate())).To(BeTrue())
	conn := must(grpc.NewClient(cloud.Endpoint(), grpc.WithTransportCredentials(grpccredentials.NewTLS(&tls.Config{RootCAs: roots}))))
	defer conn.Close()

	reply := must(endpointpb.NewApiEndpointServiceClient(conn).List(t.Context(), &endpointpb.ListApiEndpointsRequest{}))

	g.Expect(reply.GetEndpoints()).To(ConsistOf(HaveField("Id", "compute"), HaveField("Id", "iam"), HaveField("Id", "operation"), HaveField("Id", "vpc"), HaveField("Id", "load-balancer"),
		HaveField("Id", "resource-manager"), HaveField("Id", "kms")))
	g.Expect(reply.GetEndpoints()).To(HaveEach(HaveField("Address", cloud.Endpoint())))
}
