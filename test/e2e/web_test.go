//go:build e2e

package e2e_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/test/guest"
	. "github.com/yc-node/yc-node/test/suite/support"
)

const (
	requestEvery   = 250 * time.Millisecond
	requestTimeout = time.Minute
)

// webPods serve on for a while after they are told to stop, as the manual advises for a Local Service.
const webPods = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      topologySpreadConstraints:
        - {topologyKey: kubernetes.io/hostname, maxSkew: 1, whenUnsatisfiable: DoNotSchedule, nodeTaintsPolicy: Honor, labelSelector: {matchLabels: {app: web}}}
      terminationGracePeriodSeconds: 60
      containers:
        - name: web
          image: ` + guest.HelperImage + `
          args: [web]
          env: [{name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}]
          readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 5, timeoutSeconds: 5, failureThreshold: 12}
          lifecycle: {preStop: {sleep: {seconds: 20}}}
`

// webService has a longer check than the default, since an emulated kube-proxy can take a second to answer.
const webService = `
apiVersion: v1
kind: Service
metadata:
  name: %s
  annotations: {yandex.cloud/load-balancer-healthcheck-interval: 4s, yandex.cloud/load-balancer-healthcheck-timeout: 3s}
spec: {type: LoadBalancer, externalTrafficPolicy: %s, selector: {app: web}, ports: [{port: 80, targetPort: 8080}]}
`

// deployWeb returns the pod on each worker.
func (w *world) deployWeb() map[string]corev1.Pod {
	GinkgoHelper()
	w.Apply(webPods)
	Eventually(w.ReadyPods("app=web")).Should(ConsistOf("worker-1", "worker-2"))
	pods := map[string]corev1.Pod{}
	for _, pod := range Must(w.Pods("app=web")()) {
		pods[pod.Spec.NodeName] = pod
	}
	return pods
}

// expose returns the address of a new Service, once its balancer sends to every worker.
func (w *world) expose(policy corev1.ServiceExternalTrafficPolicy) (address string) {
	GinkgoHelper()
	w.Apply(fmt.Sprintf(webService, serviceName(policy), policy))
	Eventually(w.addressOf).WithArguments(policy).ShouldNot(BeEmpty())
	address = w.addressOf(policy)
	Eventually(w.Cloud.HealthyTargets).WithArguments(address).Should(HaveLen(len(w.workers)))
	// kube-proxy's port passes the check before kube-proxy has heard of the Service.
	Eventually(func() error { _, err := w.fetch(address); return err }).MustPassRepeatedly(2 * len(w.workers)).Should(Succeed())
	return address
}

func serviceName(policy corev1.ServiceExternalTrafficPolicy) string {
	return strings.ToLower(string(policy))
}

func (w *world) addressOf(policy corev1.ServiceExternalTrafficPolicy) string {
	GinkgoHelper()
	return w.Kubectl("get", "service", serviceName(policy), "--output=jsonpath={.status.loadBalancer.ingress[*].ip}")
}

func (w *world) fetch(address string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), requestTimeout)
	defer cancel()
	return w.Cloud.Fetch(ctx, address+":80")
}

// keepRequesting asks a balancer at a steady rate, with no retry. The function that it returns
// expects that none failed, and that every worker answered.
func (w *world) keepRequesting(address string) (expectNoFailure func()) {
	ctx, cancel := context.WithCancel(context.Background())
	DeferCleanup(cancel)
	var mu sync.Mutex
	var failures []string
	answers := map[string]int{}
	request := func() {
		began := time.Now()
		body, err := w.fetch(address)
		mu.Lock()
		defer mu.Unlock()
		if err != nil {
			failures = append(failures, fmt.Sprintf("%s: %v", began.Format(time.TimeOnly), err))
			return
		}
		node, _, _ := strings.Cut(body, " answers ")
		answers[node]++
	}
	var requests sync.WaitGroup
	requests.Go(func() {
		for ticks := time.Tick(requestEvery); ctx.Err() == nil; <-ticks {
			requests.Go(request)
		}
	})
	return func() {
		GinkgoHelper()
		cancel()
		requests.Wait()
		AddReportEntry("Answers through "+address, answers)
		Expect(failures).To(BeEmpty())
		Expect(answers).To(And(HaveLen(2), HaveKey("worker-1"), HaveKey("worker-2")))
	}
}
