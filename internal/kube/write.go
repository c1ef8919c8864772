package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/client-go/rest"
)

const (
	resultOK       = "ok"
	resultConflict = "conflict"
	resultError    = "error"
)

// Version is the state of a Node that a write was decided on. The API server
// refuses the write, with a conflict, if the Node has changed since.
type Version struct {
	Name            string
	UID             types.UID
	ResourceVersion string
}

// VersionOf returns a Node's Version.
func VersionOf(node *corev1.Node) Version {
	return Version{Name: node.Name, UID: node.UID, ResourceVersion: node.ResourceVersion}
}

// NodePatch is a change to a Node outside its status.
type NodePatch struct {
	// A nil value removes its key.
	Labels, Annotations map[string]*string
	ProviderID          string
	Unschedulable       *bool
	// Taints, where not nil, replaces the whole list.
	Taints *[]corev1.Taint
}

// StatusPatch is a change to a Node's status.
type StatusPatch struct {
	// Addresses, where not empty, replaces the whole list.
	Addresses []corev1.NodeAddress
	// Conditions are merged by type.
	Conditions []corev1.NodeCondition
}

type patchBody struct {
	Metadata struct {
		ResourceVersion string             `json:"resourceVersion,omitempty"`
		UID             types.UID          `json:"uid,omitempty"`
		Labels          map[string]*string `json:"labels,omitempty"`
		Annotations     map[string]*string `json:"annotations,omitempty"`
	} `json:"metadata"`
	Spec struct {
		ProviderID    string          `json:"providerID,omitempty"`
		Unschedulable *bool           `json:"unschedulable,omitempty"`
		Taints        *[]corev1.Taint `json:"taints,omitempty"`
	} `json:"spec,omitzero"`
	Status struct {
		Addresses  []addressEntry         `json:"addresses,omitempty"`
		Conditions []corev1.NodeCondition `json:"conditions,omitempty"`
	} `json:"status,omitzero"`
}

// addressEntry is an address, or the directive that replaces the list: its
// merge key is not unique, so a merge would mangle it.
type addressEntry struct {
	Type      corev1.NodeAddressType `json:"type,omitempty"`
	Address   string                 `json:"address,omitempty"`
	Directive string                 `json:"$patch,omitempty"`
}

// PatchNode changes a Node, and returns it as it then is.
func (c *Client) PatchNode(ctx context.Context, on Version, patch NodePatch) (*corev1.Node, error) {
	node, err := sendPatch(ctx, c.core.Patch(types.MergePatchType), on, patch.body())
	return node, c.count(err)
}

// TryPatchNode asks whether the API server would take a patch. It changes nothing.
func (c *Client) TryPatchNode(ctx context.Context, on Version, patch NodePatch) error {
	_, err := sendPatch(ctx, c.core.Patch(types.MergePatchType).Param("dryRun", metav1.DryRunAll), on, patch.body())
	return err
}

// PatchNodeStatus changes a Node's status, and returns the Node as it then is.
func (c *Client) PatchNodeStatus(ctx context.Context, on Version, patch StatusPatch) (*corev1.Node, error) {
	var body patchBody
	body.Status.Conditions = patch.Conditions
	for _, address := range patch.Addresses {
		body.Status.Addresses = append(body.Status.Addresses, addressEntry{Type: address.Type, Address: address.Address})
	}
	if len(patch.Addresses) > 0 {
		body.Status.Addresses = append(body.Status.Addresses, addressEntry{Directive: "replace"})
	}
	node, err := sendPatch(ctx, c.core.Patch(types.StrategicMergePatchType).SubResource("status"), on, body)
	return node, c.count(err)
}

// DeleteNode deletes a Node. It asks once: after a wait, the evidence is stale.
func (c *Client) DeleteNode(ctx context.Context, on Version) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	options := &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &on.UID, ResourceVersion: &on.ResourceVersion}}
	return c.count(c.core.Delete().Resource("nodes").Name(on.Name).Body(options).MaxRetries(0).Do(ctx).Error())
}

func (p NodePatch) body() patchBody {
	var body patchBody
	body.Metadata.Labels, body.Metadata.Annotations = p.Labels, p.Annotations
	body.Spec.ProviderID, body.Spec.Taints = p.ProviderID, p.Taints
	body.Spec.Unschedulable = p.Unschedulable
	return body
}

func sendPatch(ctx context.Context, request *rest.Request, on Version, body patchBody) (*corev1.Node, error) {
	// No two Nodes share a resourceVersion, and a wrong one is a plain conflict,
	// where a wrong UID is reported as an invalid patch.
	body.Metadata.ResourceVersion = on.ResourceVersion
	if on.ResourceVersion == "" {
		body.Metadata.UID = on.UID
	}
	data, err := json.Marshal(body)
	if err != nil {
		return nil, fmt.Errorf("encoding a patch: %w", err)
	}
	// Callers retry by deciding again, not by sending an old decision later.
	return send[corev1.Node](ctx, request.Resource("nodes").Name(on.Name).Body(data).MaxRetries(0))
}

func (c *Client) count(err error) error {
	result := resultError
	if err == nil {
		result = resultOK
	} else if IsStale(err) {
		result = resultConflict
	}
	c.writes.WithLabelValues(result).Inc()
	return err
}

// IsStale reports whether a write failed because its Node has changed or gone.
func IsStale(err error) bool { return apierrors.IsConflict(err) || IsGone(err) }

// IsGone reports whether the API server itself said that an object does not
// exist. Its answer names the object. A proxy's 404 does not, and proves nothing.
func IsGone(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || !apierrors.IsNotFound(err) || apierrors.IsUnexpectedServerError(err) {
		return false
	}
	details := status.Status().Details
	return details != nil && details.Kind != "" && details.Name != ""
}

// WasTurnedDown reports whether a write is known not to have been made.
func WasTurnedDown(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && status.Status().Code/100 == 4
}

// IsRefusal reports whether the API server turned a write down for what it says
// or who sent it, so that sending it again would not help.
func IsRefusal(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) ||
		apierrors.IsRequestEntityTooLargeError(err)
}

// Older reports whether one Node's resourceVersion is known to precede another.
// A watch can deliver a state after a write's reply has shown a later one.
func Older(version, than string) bool {
	order, err := resourceversion.CompareResourceVersion(version, than)
	return err == nil && order < 0
}
