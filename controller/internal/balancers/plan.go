package balancers

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/controller/internal/cloud"
	"github.com/yc-node/yc-node/controller/internal/cluster"
	"github.com/yc-node/yc-node/controller/internal/control"
)

// After implements control.Foreseer.
func (w *world) After(writes []control.Write) control.Facts {
	next := *w
	for _, write := range writes {
		if request, isService := write.Cluster.(cluster.PatchService); isService {
			next.services = replaced(next.services, &request.Service, func(s *corev1.Service) bool { return s.UID == request.Service.UID })
		}
		name := write.On().Name
		switch request := write.Cloud.(type) {
		case cloud.WriteTargetGroup:
			if request.After != nil {
				request.After.ID = cmp.Or(request.After.ID, name)
			}
			next.groups = replaced(next.groups, request.After, func(group cloud.TargetGroup) bool { return group.Name == name })
		case cloud.WriteBalancer:
			if request.After != nil && write.Verb != adopt {
				request.After.Address = cmp.Or(request.After.Address, "the new one")
			}
			next.balancers = replaced(next.balancers, request.After, func(b cloud.Balancer) bool { return b.Name == name })
		}
	}
	next.ourGroups = next.findOurGroups()
	next.derive()
	return &next
}

// replaced returns a copy of a list in which one item is added or changed, or removed where after is nil.
func replaced[T any](list []T, after *T, isIt func(T) bool) []T {
	list = slices.Clone(list)
	i := slices.IndexFunc(list, isIt)
	switch {
	case after == nil:
		return slices.DeleteFunc(list, isIt)
	case i < 0:
		return append(list, *after)
	}
	list[i] = *after
	return list
}
