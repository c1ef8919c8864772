package balancers

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/yc-node/yc-node/controller/internal/cloud"
	"github.com/yc-node/yc-node/controller/internal/control"
	"github.com/yc-node/yc-node/controller/internal/fleet"
)

// mostRounds is more than the longest chain of writes, from a finalizer to a deleted group.
const mostRounds = 12

// Plan implements control.Controller. One write leads to the next, so it plays them out on a copy.
func (c *Controller) Plan(ctx context.Context, view *fleet.View) ([]control.Row, error) {
	c.read(ctx)
	w, err := c.world(ctx, view)
	if err = cmp.Or(err, c.readErr); err != nil {
		return nil, err
	}
	w.paused, err = c.cluster.Paused(ctx)
	if err != nil {
		return nil, err
	}
	// Neither wait changes what is written in the end.
	w.isSurelyGone = func(types.UID) bool { return true }
	w.isProven = func(cloud.Target) bool { return true }

	var rows []control.Row
	var d decision
	for range mostRounds {
		d = c.rules.decide(w)
		if len(d.serviceChanges)+len(d.groupChanges)+len(d.balancerChanges) == 0 {
			break
		}
		rows = slices.Concat(rows, rowsOf(d.serviceChanges), rowsOf(d.groupChanges), rowsOf(d.balancerChanges))
		w.assume(d)
	}
	for _, service := range d.lackingTargets {
		rows = append(rows, control.WarningRow(noTargets(service, nil)))
	}
	for _, notice := range d.warnings {
		rows = append(rows, control.WarningRow(notice))
	}
	return rows, nil
}

func rowsOf[T any](changes []change[T]) []control.Row {
	var rows []control.Row
	for _, ch := range changes {
		rows = append(rows, control.Row{About: ch.notice.About, Action: ch.action, Change: ch.notice.Reason, Message: ch.notice.Message})
	}
	return rows
}

// assume makes the world what it would be after a decision's writes.
func (w *world) assume(d decision) {
	for _, ch := range d.serviceChanges {
		w.services[slices.Index(w.services, ch.before)] = ch.after
	}
	for _, ch := range d.groupChanges {
		if ch.before == nil {
			ch.after.ID = ch.after.Name
		}
	}
	for _, ch := range d.balancerChanges {
		if ch.after != nil && ch.action != "adopt" {
			ch.after.Address = cmp.Or(ch.after.Address, "the new one")
		}
	}
	w.groups = applied(w.groups, d.groupChanges)
	w.balancers = applied(w.balancers, d.balancerChanges)
}

// applied returns a list after some changes, each of which points into it.
func applied[T any](list []T, changes []change[T]) []T {
	var result []T
	for i := range list {
		item := &list[i]
		if j := slices.IndexFunc(changes, func(ch change[T]) bool { return ch.before == item }); j >= 0 {
			item = changes[j].after
		}
		if item != nil {
			result = append(result, *item)
		}
	}
	for _, ch := range changes {
		if ch.before == nil {
			result = append(result, *ch.after)
		}
	}
	return result
}
