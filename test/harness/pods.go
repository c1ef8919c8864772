package harness

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

func podCapacity() corev1.ResourceList {
	return corev1.ResourceList{
		corev1.ResourceCPU: resource.MustParse("4"), corev1.ResourceMemory: resource.MustParse("8Gi"), corev1.ResourcePods: resource.MustParse("110"),
	}
}

// PodIsReady reports whether a pod is Ready and not being deleted.
func PodIsReady(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// HoldPods keeps the pods that are not Ready from becoming so, until ReleasePods: new ones, and all after a boot.
func (k *Kubelet) HoldPods() { k.holdsPods.Store(true) }

// ReleasePods lets the pods start.
func (k *Kubelet) ReleasePods() { k.holdsPods.Store(false) }

// StopPods reports the Node's pods as not Ready. A running kubelet starts them again, unless they are held.
func (k *Kubelet) StopPods(ctx context.Context) error {
	bound, err := k.boundPods(ctx)
	failures := []error{err}
	for _, pod := range bound {
		if PodIsReady(&pod) {
			failures = append(failures, k.reportPod(ctx, &pod, corev1.ConditionFalse))
		}
	}
	return errors.Join(failures...)
}

func (k *Kubelet) boundPods(ctx context.Context) ([]corev1.Pod, error) {
	bound, err := k.cluster.Client.CoreV1().Pods("").List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + k.Name()})
	if err != nil {
		return nil, fmt.Errorf("listing the pods of %s: %w", k.Name(), err)
	}
	return bound.Items, nil
}

func (k *Kubelet) reportPod(ctx context.Context, pod *corev1.Pod, ready corev1.ConditionStatus) error {
	patch := fmt.Appendf(nil, `{"metadata":{"uid":%q},"status":{"phase":"Running","conditions":[{"type":"Ready","status":%q,"lastTransitionTime":%q}]}}`,
		pod.UID, ready, time.Now().UTC().Format(time.RFC3339))
	_, err := k.cluster.Client.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
	return err
}

// syncPods runs no container. It only reports the Node's pods as a kubelet would.
func (k *Kubelet) syncPods(ctx context.Context) error {
	bound, err := k.boundPods(ctx)
	if err != nil {
		return err
	}
	var failures []error
	for _, pod := range bound {
		finished := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
		switch {
		case pod.DeletionTimestamp != nil:
			failures = append(failures, k.cluster.Client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, *metav1.NewDeleteOptions(0)))
		case !finished && !PodIsReady(&pod) && !k.holdsPods.Load():
			failures = append(failures, k.reportPod(ctx, &pod, corev1.ConditionTrue))
		}
	}
	for _, name := range k.options.StaticPods {
		if !slices.ContainsFunc(bound, func(pod corev1.Pod) bool { return pod.Name == name+"-"+k.Name() }) {
			failures = append(failures, k.mirror(ctx, name))
		}
	}
	return errors.Join(failures...)
}

// mirror creates the object that stands for a static pod.
func (k *Kubelet) mirror(ctx context.Context, name string) error {
	node, err := k.cluster.Node(ctx, k.Name())
	if err != nil {
		return err
	}
	_, err = k.cluster.Client.CoreV1().Pods(metav1.NamespaceSystem).Create(ctx, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name:            name + "-" + node.Name,
			Labels:          map[string]string{"component": name},
			Annotations:     map[string]string{corev1.MirrorPodAnnotationKey: name, "kubernetes.io/config.source": "file"},
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID, Controller: new(true)}},
		},
		Spec: corev1.PodSpec{NodeName: node.Name, Containers: []corev1.Container{{Name: name, Image: name}}},
	}, metav1.CreateOptions{})
	return err
}
