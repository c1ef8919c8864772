package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/yc-node/yc-node/internal/kube"
)

// Pods lists the pods that are bound to a Node.
func (c *Cluster) Pods(ctx context.Context, node string) ([]corev1.Pod, error) {
	pods, err := c.api.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("spec.nodeName", node).String()})
	if err != nil {
		return nil, fmt.Errorf("listing the Node's pods: %w", err)
	}
	return pods.Items, nil
}

// TryEviction asks whether a pod may be evicted. It changes nothing.
func (c *Cluster) TryEviction(ctx context.Context, pod *corev1.Pod) error {
	return c.evict(ctx, pod, []string{metav1.DryRunAll})
}

// Evict evicts a pod, within its disruption budget.
func (c *Cluster) Evict(ctx context.Context, pod *corev1.Pod) error {
	return c.fence(ctx, func(ctx context.Context) error { return c.evict(ctx, pod, nil) })
}

func (c *Cluster) evict(ctx context.Context, pod *corev1.Pod, dryRun []string) error {
	eviction := &policyv1.Eviction{
		ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		DeleteOptions: &metav1.DeleteOptions{DryRun: dryRun, Preconditions: metav1.NewUIDPreconditions(string(pod.UID))},
	}
	// A refusal carries Retry-After, on which the generated client would sleep.
	request := c.api.PolicyV1().RESTClient().Post().AbsPath("/api/v1").Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction")
	if len(dryRun) > 0 {
		request.Param("dryRun", metav1.DryRunAll)
	}
	return unlessPodIsGone(request.Body(eviction).MaxRetries(0).Do(ctx).Error())
}

// DeletePod deletes a pod, whatever its disruption budget says.
func (c *Cluster) DeletePod(ctx context.Context, pod *corev1.Pod) error {
	return c.fence(ctx, func(ctx context.Context) error {
		options := metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(pod.UID))}
		return unlessPodIsGone(c.api.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, options))
	})
}

func unlessPodIsGone(err error) error {
	if kube.IsGone(err) {
		return nil
	}
	return err
}

// NamespaceLabels reads a namespace's labels.
func (c *Cluster) NamespaceLabels(ctx context.Context, name string) (map[string]string, error) {
	namespace, err := c.client.Namespace(ctx, name)
	if err != nil {
		return nil, fmt.Errorf("reading the namespace %s: %w", name, err)
	}
	return namespace.Labels, nil
}

const csiVolumePrefix = "kubernetes.io/csi/"

// VolumesToDetach returns the CSI volumes that are attached to a Node, less those of the pods that stay there.
func (c *Cluster) VolumesToDetach(ctx context.Context, node *corev1.Node, staying []*corev1.Pod) ([]string, error) {
	var attached []string
	for _, volume := range node.Status.VolumesAttached {
		if name, isCSI := strings.CutPrefix(string(volume.Name), csiVolumePrefix); isCSI {
			attached = append(attached, name)
		}
	}
	for _, pod := range staying {
		for _, claim := range claimsOf(pod) {
			if len(attached) == 0 {
				return nil, nil
			}
			inUse, err := c.csiVolume(ctx, pod.Namespace, claim)
			if err != nil && !kube.IsGone(err) {
				return nil, fmt.Errorf("finding the volume of the claim %s/%s: %w", pod.Namespace, claim, err)
			}
			attached = slices.DeleteFunc(attached, func(name string) bool { return name == inUse })
		}
	}
	return attached, nil
}

func claimsOf(pod *corev1.Pod) []string {
	var claims []string
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim != nil {
			claims = append(claims, volume.PersistentVolumeClaim.ClaimName)
		} else if volume.Ephemeral != nil {
			claims = append(claims, pod.Name+"-"+volume.Name)
		}
	}
	return claims
}

// csiVolume spells a claim's volume as a Node's status does, or returns "".
func (c *Cluster) csiVolume(ctx context.Context, namespace, claimName string) (string, error) {
	claim, err := c.api.CoreV1().PersistentVolumeClaims(namespace).Get(ctx, claimName, metav1.GetOptions{})
	if err != nil || claim.Spec.VolumeName == "" {
		return "", err
	}
	volume, err := c.api.CoreV1().PersistentVolumes().Get(ctx, claim.Spec.VolumeName, metav1.GetOptions{})
	if err != nil || volume.Spec.CSI == nil {
		return "", err
	}
	return volume.Spec.CSI.Driver + "^" + volume.Spec.CSI.VolumeHandle, nil
}
