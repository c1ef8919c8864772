// Package inventory lists and looks up VMs through the Compute API.
package inventory

import (
	"context"
	"errors"
	"fmt"
	"slices"

	computepb "github.com/yandex-cloud/go-genproto/yandex/cloud/compute/v1"
	"google.golang.org/grpc/codes"

	"github.com/yc-node/yc-node/pkg/cloudapi"
	"github.com/yc-node/yc-node/pkg/providerid"
)

// ErrNotFound is the Compute API's own word that a VM does not exist. No other
// failure, whatever its code, is reported as this.
var ErrNotFound = errors.New("the VM does not exist")

// Client is safe for concurrent use. Every call has a deadline, and fails with an
// *Error or ErrNotFound.
type Client struct {
	conn    *cloudapi.Conn
	compute computepb.InstanceServiceClient
}

// New returns a Client. It makes no request.
func New(options Options) *Client {
	conn := cloudapi.New(options)
	return &Client{conn, computepb.NewInstanceServiceClient(conn)}
}

// SignIn finds the cloud's services and gets a token, as any call would.
func (c *Client) SignIn(ctx context.Context) error { return c.conn.SignIn(ctx) }

// Close ends the client's connection.
func (c *Client) Close() { c.conn.Close() }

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
	instance, err := c.compute.Get(ctx, &computepb.GetInstanceRequest{InstanceId: id})
	if cloudapi.Code(err) == codes.NotFound {
		return VM{}, ErrNotFound
	}
	return FromInstance(instance), err
}

func (c *Client) list(ctx context.Context, folderID, filter string) ([]VM, error) {
	return cloudapi.ListAll(ctx, func(ctx context.Context, token string) ([]VM, string, error) {
		page, err := c.compute.List(ctx, &computepb.ListInstancesRequest{FolderId: folderID, PageSize: cloudapi.PageSize, Filter: filter, PageToken: token})
		vms := make([]VM, len(page.GetInstances()))
		for i, instance := range page.GetInstances() {
			vms[i] = FromInstance(instance)
		}
		return vms, page.GetNextPageToken(), err
	})
}
