package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/yc-node/yc-node/test/fakecloud"
)

const (
	nodePort            = 30080
	kubeProxyHealthPort = 10256
)

// answerOn stands in for kube-proxy and a pod: the VM answers with its name, until ctx ends.
func (s *stage) answerOn(ctx context.Context, vm *fakecloud.VM) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	server := &http.Server{ReadHeaderTimeout: time.Second, Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, vm.Name()) })}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	go server.Serve(listener) //nolint:errcheck // It returns when it is closed.
	s.cloud.Serve(vm, nodePort, listener)
	s.cloud.Serve(vm, kubeProxyHealthPort, listener)
	return nil
}

func (s *stage) expose(ctx context.Context) error {
	start := time.Now()
	services := s.cluster.Client.CoreV1().Services(metav1.NamespaceDefault)
	_, err := services.Create(ctx, &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: "web"},
		Spec:       corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer, Ports: []corev1.ServicePort{{Port: 80, NodePort: nodePort}}},
	}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	var address string
	answered := map[string]bool{}
	err = wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, sceneLimit, true, func(ctx context.Context) (bool, error) {
		service, err := services.Get(ctx, "web", metav1.GetOptions{})
		if err != nil || len(service.Status.LoadBalancer.Ingress) == 0 {
			return false, err
		}
		address = service.Status.LoadBalancer.Ingress[0].IP
		if name, err := s.cloud.Fetch(ctx, address+":80"); err == nil && !answered[name] {
			answered[name] = true
			fmt.Printf("  GET http://%s/ is answered by %s\n", address, name)
		}
		return len(answered) == 2, nil
	})
	if err != nil {
		return fmt.Errorf("expected two Nodes to answer through the Service's balancer: %w", err)
	}
	fmt.Printf("After %s: the Service has the address %s, and its balancer sends to the Nodes that pass their checks.\n", time.Since(start).Round(100*time.Millisecond), address)
	return nil
}
