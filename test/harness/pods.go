package harness

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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

// syncPods runs no container. It only reports the Node's pods as a kubelet would.
func (k *Kubelet) syncPods(ctx context.Context) error {
	pods := k.cluster.Client.CoreV1().Pods
	bound, err := pods("").List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + k.Name()})
	if err != nil {
		return err
	}
	var failures []error
	for _, pod := range bound.Items {
		finished := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
		switch {
		case pod.DeletionTimestamp != nil:
			err = pods(pod.Namespace).Delete(ctx, pod.Name, *metav1.NewDeleteOptions(0))
		case !finished && !PodIsReady(&pod):
			pod.Status.Phase = corev1.PodRunning
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()}}
			_, err = pods(pod.Namespace).UpdateStatus(ctx, &pod, metav1.UpdateOptions{})
		}
		failures = append(failures, err)
	}
	return errors.Join(failures...)
}
