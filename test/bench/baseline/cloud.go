package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	computepb "github.com/yandex-cloud/go-genproto/yandex/cloud/compute/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"
)

const (
	scheme      = "yandex://"
	callTimeout = 10 * time.Second
)

// cloud answers each of the controllers' questions with one call, over one connection.
type cloud struct {
	// The two controllers call none of the methods that are not written out below.
	cloudprovider.Interface

	connection    *grpc.ClientConn
	compute       computepb.InstanceServiceClient
	folder, token string
}

func connect(endpoint, folder, token string) (*cloud, error) {
	connection, err := grpc.NewClient(endpoint, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return nil, fmt.Errorf("connecting to %s: %w", endpoint, err)
	}
	connection.Connect()
	return &cloud{connection: connection, compute: computepb.NewInstanceServiceClient(connection), folder: folder, token: token}, nil
}

func (*cloud) ProviderName() string                             { return "yandex" }
func (*cloud) Instances() (cloudprovider.Instances, bool)       { return nil, false }
func (c *cloud) InstancesV2() (cloudprovider.InstancesV2, bool) { return c, true }

func (c *cloud) InstanceExists(ctx context.Context, node *corev1.Node) (bool, error) {
	_, err := c.find(ctx, node)
	if errors.Is(err, cloudprovider.InstanceNotFound) {
		return false, nil
	}
	return err == nil, err
}

func (c *cloud) InstanceShutdown(ctx context.Context, node *corev1.Node) (bool, error) {
	vm, err := c.find(ctx, node)
	return vm.GetStatus() == computepb.Instance_STOPPED, err
}

func (c *cloud) InstanceMetadata(ctx context.Context, node *corev1.Node) (*cloudprovider.InstanceMetadata, error) {
	vm, err := c.find(ctx, node)
	if err != nil {
		return nil, err
	}
	zone := vm.GetZoneId()
	found := &cloudprovider.InstanceMetadata{
		ProviderID:   scheme + vm.GetId(),
		InstanceType: vm.GetPlatformId(),
		Zone:         zone,
		Region:       zone[:strings.LastIndex(zone, "-")],
	}
	for _, nic := range vm.GetNetworkInterfaces() {
		address := nic.GetPrimaryV4Address()
		found.NodeAddresses = append(found.NodeAddresses, corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: address.GetAddress()})
		if public := address.GetOneToOneNat().GetAddress(); public != "" {
			found.NodeAddresses = append(found.NodeAddresses, corev1.NodeAddress{Type: corev1.NodeExternalIP, Address: public})
		}
	}
	return found, nil
}

// find goes by providerID, or by name for a Node that has none yet.
func (c *cloud) find(ctx context.Context, node *corev1.Node) (*computepb.Instance, error) {
	ctx, cancel := context.WithTimeout(metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+c.token), callTimeout)
	defer cancel()
	if id, known := strings.CutPrefix(node.Spec.ProviderID, scheme); known {
		vm, err := c.compute.Get(ctx, &computepb.GetInstanceRequest{InstanceId: id})
		if status.Code(err) == codes.NotFound {
			return nil, cloudprovider.InstanceNotFound
		}
		return vm, err
	}
	page, err := c.compute.List(ctx, &computepb.ListInstancesRequest{FolderId: c.folder, Filter: fmt.Sprintf("name=%q", node.Name)})
	if err != nil {
		return nil, err
	}
	if len(page.GetInstances()) == 0 {
		return nil, cloudprovider.InstanceNotFound
	}
	return page.GetInstances()[0], nil
}
