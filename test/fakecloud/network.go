package fakecloud

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	lbpb "github.com/yandex-cloud/go-genproto/yandex/cloud/loadbalancer/v1"
	operationpb "github.com/yandex-cloud/go-genproto/yandex/cloud/operation"
	vpcpb "github.com/yandex-cloud/go-genproto/yandex/cloud/vpc/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/fieldmaskpb"
)

// network is the VPC and Load Balancer services' model. Its messages are replaced whole, so a reader may keep one.
type network struct {
	mu     sync.Mutex
	serial int
	limits Limits

	networks  map[string]*vpcpb.Network
	subnets   map[string]*vpcpb.Subnet
	tables    map[string]*vpcpb.RouteTable
	groups    map[string]*lbpb.TargetGroup
	balancers map[string]*lbpb.NetworkLoadBalancer
	// creating has the IDs of the resources whose creates have not ended.
	creating map[string]bool
	reserved map[string]bool
	writes   []string

	traffic *traffic
}

// Limits are what Yandex's support can change.
type Limits struct {
	Routes, Balancers int
	UDP               bool
}

func newNetwork() *network {
	n := &network{
		limits:   Limits{Routes: 256, Balancers: 2},
		networks: map[string]*vpcpb.Network{DefaultNetwork: {Id: DefaultNetwork, FolderId: DefaultFolder}},
		subnets:  map[string]*vpcpb.Subnet{DefaultSubnet: {Id: DefaultSubnet, FolderId: DefaultFolder, NetworkId: DefaultNetwork, ZoneId: DefaultZone}},
		tables:   map[string]*vpcpb.RouteTable{}, groups: map[string]*lbpb.TargetGroup{}, balancers: map[string]*lbpb.NetworkLoadBalancer{},
		creating: map[string]bool{}, reserved: map[string]bool{},
	}
	n.traffic = newTraffic(n)
	return n
}

// locked reads or changes the model.
func locked[T any](c *Cloud, do func(*network) T) T {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	return do(c.network)
}

func (c *Cloud) edit(do func(*network)) {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	do(c.network)
}

func (c *Cloud) newID(prefix string) string {
	return locked(c, func(n *network) string {
		n.serial++
		return fmt.Sprintf("%s%017d", prefix, n.serial)
	})
}

// SetLimits replaces the defaults, which are 256 routes, 2 balancers and no UDP.
func (c *Cloud) SetLimits(limits Limits) { c.edit(func(n *network) { n.limits = limits }) }

// GrantNetworkRoles lets DefaultAccount write routes and balancers in DefaultFolder.
func (c *Cloud) GrantNetworkRoles() {
	c.GrantRoles(DefaultAccount, DefaultFolder, NetworkAdmin, GatewayUser, BalancerAdmin, PublicAdmin)
}

// NetworkWrites lists the writes that were accepted, as "Update balancer NAME: labels".
func (c *Cloud) NetworkWrites() []string {
	return locked(c, func(n *network) []string { return slices.Clone(n.writes) })
}

// networkWrite is a write to the model. apply checks it, and also makes it if commit is true.
type networkWrite struct {
	folder, id, description string
	metadata                proto.Message
	apply                   func(n *network, commit bool) error
	// accepted, if not nil, runs in the call, and ended as the operation ends, well or not.
	accepted, ended func(n *network)
}

// write checks a change in the call, and again as it takes effect at its operation's end.
func (c *Cloud) write(ctx context.Context, w networkWrite) (*operationpb.Operation, error) {
	return c.startOperation(ctx, change{
		folder: w.folder, resource: w.id, description: w.description, metadata: w.metadata, queues: c.currentFaults().QueueWrites,
		begin: func() error {
			return locked(c, func(n *network) error {
				if err := w.apply(n, false); err != nil {
					return err
				}
				n.writes = append(n.writes, w.description)
				if w.accepted != nil {
					w.accepted(n)
				}
				return nil
			})
		},
		finish: func() error {
			fails := c.currentFaults().on(w.id).FailOperations
			return locked(c, func(n *network) error {
				if w.ended != nil {
					w.ended(n)
				}
				if fails {
					return errInternal
				}
				defer n.traffic.forgetDetached()
				return w.apply(n, true)
			})
		},
	})
}

// answer runs a call of the network's services between the hooks.
func answer[Reply any](ctx context.Context, c *Cloud, do func() (*Reply, error)) (*Reply, error) {
	method, _ := grpc.Method(ctx)
	return withHooks(ctx, c, Call{Method: Method(method)}, do)
}

// IsWrite reports whether a method changes the network.
func (m Method) IsWrite() bool {
	return m != CreateToken && slices.Contains([]string{"Create", "Update", "Delete"}, path.Base(string(m)))
}

type resource interface {
	GetId() string
	GetName() string
	GetFolderId() string
}

var errNotFound = status.Error(codes.NotFound, "Resource not found")

// find returns a resource to an account that has one of the roles on its folder.
func find[T resource](ctx context.Context, c *Cloud, among map[string]T, id string, roles ...string) (T, error) {
	c.network.mu.Lock()
	found, exists := among[id]
	c.network.mu.Unlock()
	if !exists {
		return found, errNotFound
	}
	return found, c.iam.authorize(ctx, found.GetFolderId(), roles...)
}

// inFolder returns a folder's resources in order of ID, as a listing with this filter would.
func inFolder[T resource](c *Cloud, among map[string]T, folder, filter string) []T {
	hidesCreating := c.currentFaults().HideCreating
	return locked(c, func(n *network) []T {
		var found []T
		for _, id := range slices.Sorted(maps.Keys(among)) {
			isHidden := hidesCreating && n.creating[id]
			matches := filter == "" || filter == fmt.Sprintf("name=%q", among[id].GetName())
			if among[id].GetFolderId() == folder && matches && !isHidden {
				found = append(found, among[id])
			}
		}
		return found
	})
}

var (
	namePattern       = regexp.MustCompile(`^[a-z][-a-z0-9]{1,61}[a-z0-9]$`)
	labelKeyPattern   = regexp.MustCompile(`^[a-z][-_0-9a-z]{0,62}$`)
	labelValuePattern = regexp.MustCompile(`^[-_0-9a-z]{0,63}$`)
)

func invalid(format string, args ...any) error {
	return status.Errorf(codes.InvalidArgument, format, args...)
}

func checkLabels(all map[string]string, keyPattern *regexp.Regexp) error {
	for key, value := range all {
		if len(all) > 64 || !keyPattern.MatchString(key) || !labelValuePattern.MatchString(value) {
			return invalid("Validation error: labels: %q=%q", key, value)
		}
	}
	return nil
}

func checkName[T resource](candidate T, among map[string]T) error {
	if !namePattern.MatchString(candidate.GetName()) {
		return invalid("Validation error: name: %q", candidate.GetName())
	}
	for id, other := range among {
		if id != candidate.GetId() && other.GetName() == candidate.GetName() && other.GetFolderId() == candidate.GetFolderId() {
			return status.Errorf(codes.AlreadyExists, "A resource with name %s already exists", candidate.GetName())
		}
	}
	return nil
}

// applyMask runs the setter of each field of a mask. No mask means every field, also those that were left out.
func applyMask(mask *fieldmaskpb.FieldMask, setters map[string]func()) error {
	paths := mask.GetPaths()
	if len(paths) == 0 {
		paths = slices.Collect(maps.Keys(setters))
	}
	for _, field := range paths {
		if setters[field] == nil {
			return invalid("Unknown field %q in update_mask", field)
		}
		setters[field]()
	}
	return nil
}

func describeUpdate(kind, name string, mask *fieldmaskpb.FieldMask) string {
	return fmt.Sprintf("Update %s %s: %s", kind, name, strings.Join(mask.GetPaths(), ","))
}

// create adds a resource that is listed at once, as placeholder, and is whole when its operation ends.
func create[T resource](ctx context.Context, c *Cloud, kind string, among map[string]T, placeholder T, metadata proto.Message, build func(*network) (T, error)) (*operationpb.Operation, error) {
	id := placeholder.GetId()
	return c.write(ctx, networkWrite{
		folder: placeholder.GetFolderId(), id: id, description: "Create " + kind + " " + placeholder.GetName(), metadata: metadata,
		apply: func(n *network, commit bool) error {
			built, err := build(n)
			if err = cmp.Or(checkName(placeholder, among), err); err == nil && commit {
				among[id] = built
			}
			return err
		},
		accepted: func(n *network) {
			among[id] = placeholder
			n.creating[id] = true
		},
		ended: func(n *network) {
			delete(among, id)
			delete(n.creating, id)
		},
	})
}

// update replaces a resource by a changed copy.
func update[T interface {
	resource
	proto.Message
}](ctx context.Context, c *Cloud, description string, among map[string]T, found T, edit func(*network, T) error,
) (*operationpb.Operation, error) {
	return c.write(ctx, networkWrite{
		folder: found.GetFolderId(), id: found.GetId(), description: description, metadata: &emptypb.Empty{},
		apply: func(n *network, commit bool) error {
			current, exists := among[found.GetId()]
			if !exists {
				return errNotFound
			}
			changed := proto.CloneOf(current)
			err := edit(n, changed)
			if err == nil && commit {
				among[found.GetId()] = changed
			}
			return err
		},
	})
}

// remove deletes a resource, unless refusal says why not.
func remove[T resource](ctx context.Context, c *Cloud, kind string, among map[string]T, found T, refusal func(*network) string) (*operationpb.Operation, error) {
	return c.write(ctx, networkWrite{
		folder: found.GetFolderId(), id: found.GetId(), description: "Delete " + kind + " " + found.GetName(), metadata: &emptypb.Empty{},
		apply: func(n *network, commit bool) error {
			if _, exists := among[found.GetId()]; !exists {
				return errNotFound
			}
			if why := refusal(n); why != "" {
				return status.Error(codes.FailedPrecondition, why)
			}
			if commit {
				delete(among, found.GetId())
			}
			return nil
		},
	})
}
