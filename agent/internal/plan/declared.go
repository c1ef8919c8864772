package plan

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/yc-node/yc-node/agent/internal/declare"
	"github.com/yc-node/yc-node/internal/reason"
)

var keyLike = regexp.MustCompile(`[\w./-]+`)

// wanted is what the sources declare for one field.
type wanted struct {
	entries map[string]declare.Entry
	// unsure holds keys whose declaration is faulty, and unknown is set where a
	// fault hides which keys are declared. A typo must not remove anything.
	unsure  map[string]bool
	unknown bool
}

func (w wanted) declares(key string) bool {
	_, ok := w.entries[key]
	return ok
}

type declarations struct{ labels, annotations, taints wanted }

// declared merges the sources, later ones winning.
func (d *draft) declared() declarations {
	vm, config, settings := d.in.VM, d.in.Config, d.in.Settings
	vmLabels := declare.VMLabels(vm, settings.VMLabels, settings.VMLabelPrefix)
	return declarations{
		labels:      d.merge(Label, settings.AllowedKeys, vmLabels, config.Labels, declare.LabelList(vm.NodeLabels)),
		annotations: d.merge(Annotation, settings.AllowedKeys, config.Annotations),
		taints:      d.merge(Taint, settings.AllowedKeys, config.Taints, declare.TaintList(vm.NodeTaints)),
	}
}

func (d *draft) merge(field Field, allowed declare.AllowedKeys, sources ...[]declare.Entry) wanted {
	w := wanted{entries: map[string]declare.Entry{}, unsure: map[string]bool{}}
	for _, entry := range slices.Concat(sources...) {
		key := entry.Key
		if field == Taint {
			key = taintID(entry.Key, entry.Effect)
		}
		if entry.Fault != "" {
			// A mistyped taint could have been any of those that we hold.
			w.unknown = w.unknown || entry.Key == "" || field == Taint
		} else if entry.Fault = allowed.Forbids(entry.Key); entry.Fault == "" {
			w.entries[key] = entry
			continue
		}
		// A wrong separator runs entries together, so any word in it may be a key.
		w.unsure[key] = true
		for _, word := range keyLike.FindAllString(entry.Key+" "+entry.Value, -1) {
			w.unsure[word] = true
		}
		d.skip(field, entry)
	}
	return w
}

// skip reports an entry that cannot be applied. Going on without a taint would
// let the wrong pods in; going on without a label harms nobody.
func (d *draft) skip(field Field, entry declare.Entry) {
	switch {
	case field == Taint && entry.Key == "":
		d.incomplete = true
		d.warn(reason.TaintNotApplied, "The taints from %s cannot be applied: %s.%s", entry.Source, entry.Fault, d.holdNote())
	case field == Taint:
		d.incomplete = true
		d.warn(reason.TaintNotApplied, "The taint %.120q from %s cannot be applied: %s.%s", entry.Key, entry.Source, entry.Fault, d.holdNote())
	case entry.Key == "":
		d.warn(reason.DeclarationSkipped, "Skipped %s: %s.", entry.Source, entry.Fault)
	default:
		d.warn(reason.DeclarationSkipped, "Skipped the %s %.120q from %s: %s.", field, entry.Key, entry.Source, entry.Fault)
	}
}

// converge sets what is wanted, and removes what we put there and is no longer
// wanted. It returns the keys that are then ours.
func (d *draft) converge(field Field, want wanted, ours []string) []string {
	var owned []string
	for _, key := range slices.Sorted(maps.Keys(want.entries)) {
		entry, before := want.entries[key], len(d.Changes)
		if value, has := d.get(field, key); has && value != entry.Value && slices.Contains(ours, key) && d.hidden(field, key) {
			continue
		}
		if !d.edit(optional(set(field, key, entry.Value, entry.Source))) && field == Taint {
			d.incomplete = true
		}
		// A key that already had its value is not ours: we did not put it there.
		if len(d.Changes) > before {
			owned = append(owned, key)
		}
	}
	for _, key := range ours {
		name, _, _ := strings.Cut(key, ":")
		if declare.Builtin(name) || !d.has(field, key) {
			continue
		}
		if want.declares(key) || want.unknown || want.unsure[key] || d.hidden(field, key) ||
			!d.edit(optional(remove(field, key, "no longer being declared"))) {
			owned = append(owned, key)
		}
	}
	return owned
}

// hidden reports, with a Warning, that a partial reply hides the last word on a key of ours.
func (d *draft) hidden(field Field, key string) bool {
	if !d.in.VM.NoAttributes || field == Annotation {
		return false
	}
	d.warn(reason.DeclarationSkipped, "The %s %s stays as it is: the metadata reply lacks the VM's own keys, which may declare it. "+
		"If the VM has no such keys at all, give it one.", field, key)
	return true
}
