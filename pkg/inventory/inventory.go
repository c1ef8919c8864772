// Package inventory lists and looks up VMs through the Compute API.
package inventory

import (
	"context"
	"fmt"
	"slices"
	"time"

	computepb "github.com/yandex-cloud/go-genproto/yandex/cloud/compute/v1"
	"google.golang.org/grpc/codes"
	grpcmetadata "google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/yc-node/yc-node/pkg/metadata"
	"github.com/yc-node/yc-node/pkg/providerid"
)

const (
	pageSize = 1000
	// maxPages ends a listing whose page tokens never do.
	maxPages = 1000

	callTimeout    = 10 * time.Second
	listingTimeout = time.Minute
)

// Options configure a Client.
type Options struct {
	// Endpoint is where services are discovered; empty for the SDK's default.
	// With Plaintext, every service is there, without TLS.
	Endpoint  string
	Plaintext bool

	Credentials Credentials
	// Metadata gives the VM's token, where Credentials holds no other.
	Metadata *metadata.Client
	// OnCall, if set, is told each call's method and gRPC code.
	OnCall func(method, code string)
}

// Client is safe for concurrent use. Every call has a deadline, and fails with an
// *Error or ErrNotFound.
type Client struct {
	options  Options
	services services
	tokens   tokens
}

// New returns a Client. It makes no request.
func New(options Options) *Client {
	if options.OnCall == nil {
		options.OnCall = func(string, string) {}
	}
	return &Client{options: options}
}

// SignIn finds the cloud's services and gets a token, as any call would.
func (c *Client) SignIn(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_, iam, err := c.connect(ctx)
	if err == nil {
		_, _, err = c.token(ctx, iam)
	}
	return err
}

// List returns a folder's VMs. With an error, it returns the pages that arrived.
func (c *Client) List(ctx context.Context, folderID string) ([]VM, error) {
	return c.list(ctx, folderID, "")
}

// Named finds a VM by its name, in a fresh listing.
func (c *Client) Named(ctx context.Context, folderID, name string) (VM, error) {
	if !providerid.ValidPart(name) {
		return VM{}, &Error{Cause: fmt.Sprintf("%.80q cannot be a VM's name", name), Fix: "Check the Node's providerID."}
	}
	vms, err := c.list(ctx, folderID, `name="`+name+`"`)
	if err != nil {
		return VM{}, err
	}
	if i := slices.IndexFunc(vms, func(vm VM) bool { return vm.Name == name }); i >= 0 {
		return vms[i], nil
	}
	return VM{}, ErrNotFound
}

// Get finds a VM by its ID, in whichever folder it is.
func (c *Client) Get(ctx context.Context, id string) (VM, error) {
	var instance *computepb.Instance
	code, err := c.call(ctx, "Get", func(ctx context.Context, compute computepb.InstanceServiceClient) (err error) {
		instance, err = compute.Get(ctx, &computepb.GetInstanceRequest{InstanceId: id})
		return err
	})
	if code == codes.NotFound {
		return VM{}, ErrNotFound
	}
	return vmOf(instance), err
}

func (c *Client) list(ctx context.Context, folderID, filter string) ([]VM, error) {
	ctx, cancel := context.WithTimeout(ctx, listingTimeout)
	defer cancel()
	var vms []VM
	request := &computepb.ListInstancesRequest{FolderId: folderID, PageSize: pageSize, Filter: filter}
	for asked := map[string]bool{}; !asked[request.GetPageToken()] && len(asked) < maxPages; {
		asked[request.GetPageToken()] = true
		var page *computepb.ListInstancesResponse
		if _, err := c.call(ctx, "List", func(ctx context.Context, compute computepb.InstanceServiceClient) (err error) {
			page, err = compute.List(ctx, request)
			return err
		}); err != nil {
			return vms, err
		}
		vms = slices.Grow(vms, len(page.GetInstances()))
		for _, instance := range page.GetInstances() {
			vms = append(vms, vmOf(instance))
		}
		if request.PageToken = page.GetNextPageToken(); request.GetPageToken() == "" {
			return vms, nil
		}
	}
	return vms, &Error{Cause: "the listing's page tokens loop or never end", Fix: "This is a fault of the cloud's API; report it if it lasts."}
}

// call makes one Compute call, and once more with a new token if its token is
// rejected. The code is Compute's own, and Unknown if Compute was not reached.
func (c *Client) call(ctx context.Context, method string, invoke func(context.Context, computepb.InstanceServiceClient) error) (codes.Code, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	compute, iam, err := c.connect(ctx)
	if err != nil {
		return codes.Unknown, err
	}
	for retried := false; ; retried = true {
		token, from, err := c.token(ctx, iam)
		if err != nil {
			return codes.Unknown, err
		}
		err = invoke(grpcmetadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+token), compute)
		code := status.Code(err)
		c.options.OnCall(method, code.String())
		if err == nil {
			return code, nil
		}
		if code != codes.Unauthenticated || retried || from.Kind == IAMToken {
			return code, explain(err, from, token)
		}
		c.tokens.drop(token)
	}
}
