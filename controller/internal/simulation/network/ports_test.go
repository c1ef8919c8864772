package network

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/yc-node/yc-node/controller/internal/cloud"
)

func (w *world) fails(fault bool) error {
	if fault || w.dead {
		return errDown
	}
	return nil
}

func (w *world) write(fault bool, do func() error) error {
	if err := w.fails(fault); err != nil {
		return err
	}
	w.writes++
	w.writesToFault--
	err := do()
	if w.writesToFault == 0 {
		w.dead = w.faultIsDeath
		return errDown
	}
	return err
}

// start is a write to the cloud. isCurrent is the reading that the real client makes just before it.
func (w *world) start(resource string, isCurrent bool, check func(), apply func() error) (started cloud.Operation, _ error) {
	if err := w.fails(w.cloudFails); err != nil {
		return started, err
	}
	if !isCurrent || slices.ContainsFunc(w.operations, func(o *operation) bool { return !o.Done && o.resource == resource }) {
		return started, cloud.ErrInUse
	}
	err := w.write(false, func() error {
		check()
		started.ID = w.next("operation")
		w.operations = append(w.operations, &operation{started, resource, w.now.Add(time.Duration(1+w.Below(3)*7) * time.Second), apply})
		return nil
	})
	return started, err
}

func (w *world) Operation(_ context.Context, id, _ string) (cloud.Operation, error) {
	return w.operations[slices.IndexFunc(w.operations, func(o *operation) bool { return o.ID == id })].Operation, w.fails(w.cloudFails)
}

func (w *world) NetworkOf(context.Context, string) (string, error) {
	return "net", w.fails(w.cloudFails)
}

func (w *world) RouteTable(context.Context, string) (cloud.RouteTable, error) {
	return cloud.RouteTable{ID: "table", NetworkID: "net", Routes: slices.Clone(w.routes)}, w.fails(w.cloudFails)
}

func (w *world) SetRoutes(_ context.Context, table cloud.RouteTable, wanted []cloud.Route, _ string) (cloud.Operation, error) {
	return w.start("table", slices.EqualFunc(table.Routes, w.routes, cloud.Route.Equal), func() { w.checkRoutes(wanted) }, func() error {
		if len(wanted) > w.routeQuota {
			return &cloud.RefusalError{Code: codes.ResourceExhausted, Message: "Quota limit"}
		}
		w.routes = wanted
		return nil
	})
}

func (w *world) Balancers(context.Context, string) ([]cloud.Balancer, error) {
	return slices.Clone(w.balancers), w.fails(w.cloudFails)
}

func (w *world) TargetGroups(context.Context, string) ([]cloud.TargetGroup, error) {
	return slices.Clone(w.groups), w.fails(w.cloudFails)
}

func (w *world) group(nameOrID string) *cloud.TargetGroup {
	for i, group := range w.groups {
		if group.Name == nameOrID || group.ID == nameOrID {
			return &w.groups[i]
		}
	}
	return nil
}

func (w *world) balancer(name string) *cloud.Balancer {
	for i, b := range w.balancers {
		if b.Name == name {
			return &w.balancers[i]
		}
	}
	return nil
}

var errRefused = &cloud.RefusalError{Code: codes.FailedPrecondition, Message: "refused"}

func (w *world) WriteTargetGroup(_ context.Context, _ string, before, after *cloud.TargetGroup, _ string) (cloud.Operation, error) {
	name := cmp.Or(before, after).Name
	return w.start(name, reflect.DeepEqual(before, w.group(name)), func() { w.checkGroup(before, after) }, func() error {
		others := slices.DeleteFunc(slices.Clone(w.groups), func(g cloud.TargetGroup) bool { return g.Name == name })
		if after == nil {
			for _, b := range w.balancers {
				if slices.ContainsFunc(b.Groups, func(a cloud.Attachment) bool { return a.GroupID == before.ID }) {
					return errRefused
				}
			}
			w.groups = others
			return nil
		}
		for _, other := range others {
			if slices.ContainsFunc(after.Targets, func(t cloud.Target) bool { return slices.Contains(other.Targets, t) }) {
				return errRefused
			}
		}
		made := *after
		made.ID = cmp.Or(made.ID, w.next("group"))
		w.groups = slices.Concat(others, []cloud.TargetGroup{made})
		return nil
	})
}

func (w *world) WriteBalancer(_ context.Context, _ string, before, after *cloud.Balancer, _ string) (cloud.Operation, error) {
	name := cmp.Or(before, after).Name
	return w.start(name, reflect.DeepEqual(before, w.balancer(name)), func() { w.checkBalancer(before, after) }, func() error {
		current := w.balancer(name)
		others := slices.DeleteFunc(slices.Clone(w.balancers), func(b cloud.Balancer) bool { return b.Name == name })
		switch {
		case before != nil && current == nil, after == nil && current.Protected:
			return errRefused
		case after == nil:
			w.balancers = others
			return nil
		case before == nil && after.Address != "":
			return &cloud.RefusalError{Code: codes.NotFound, Message: "Address not found"}
		case slices.ContainsFunc(after.Groups, func(a cloud.Attachment) bool { return w.group(a.GroupID) == nil }):
			return errRefused
		}
		made := *after
		made.ID, made.Address = cmp.Or(made.ID, w.next("balancer")), cmp.Or(made.Address, w.next("address"))
		made.Protected = current != nil && current.Protected
		w.balancers = slices.Concat(others, []cloud.Balancer{made})
		return nil
	})
}

func (w *world) Paused(context.Context) (bool, error) { return w.paused, w.fails(w.apiFails) }

func (w *world) Services(context.Context) ([]*corev1.Service, error) {
	return slices.Clone(w.services), w.fails(w.apiFails)
}

func (w *world) All(context.Context) ([]*corev1.Service, error) {
	if w.cached != nil {
		return slices.Clone(w.cached), nil
	}
	return slices.Clone(w.services), nil
}

// editService also ends a deletion that no finalizer holds.
func (w *world) editService(i int, change func(*corev1.Service)) {
	service := w.services[i].DeepCopy()
	change(service)
	service.ResourceVersion = w.next("")
	w.services = slices.Clone(w.services)
	w.services[i] = service
	if service.DeletionTimestamp != nil && len(service.Finalizers) == 0 {
		w.services = slices.Delete(w.services, i, i+1)
	}
}

func (w *world) PatchService(_ context.Context, patched *corev1.Service) error {
	return w.write(w.apiFails, func() error {
		i := slices.IndexFunc(w.services, func(s *corev1.Service) bool { return s.ResourceVersion == patched.ResourceVersion })
		if i < 0 {
			return apierrors.NewConflict(corev1.Resource("services"), patched.Name, errDown)
		}
		w.checkService(w.services[i], patched)
		w.editService(i, func(s *corev1.Service) { s.Finalizers, s.Status = patched.Finalizers, patched.Status })
		return nil
	})
}

func (w *world) SetCondition(_ context.Context, node *corev1.Node, condition corev1.NodeCondition) error {
	return w.write(w.apiFails, func() error {
		m := w.machines[slices.IndexFunc(w.machines, func(m *machine) bool { return m.node.Name == node.Name })]
		m.node = m.node.DeepCopy()
		m.node.Status.Conditions = []corev1.NodeCondition{condition}
		return nil
	})
}
