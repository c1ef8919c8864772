package simulation

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
)

// The resources that are stored. Pods and what describes them are rendered when asked for.
const (
	nodes       = "nodes"
	services    = "services"
	requests    = "certificatesigningrequests"
	attachments = "volumeattachments"
	configMaps  = "configmaps"
	namespaces  = "namespaces"
)

type object interface {
	runtime.Object
	metav1.Object
}

// store is etcd. A stored object is never changed, only replaced.
type store struct {
	revision int
	objects  map[string]map[string]object
	// history lets a watch resume.
	history []change
	watches []*stream
}

type change struct {
	revision int
	resource string
	kind     watch.EventType
	object   object
}

func newStore() store {
	s := store{revision: 1000, objects: map[string]map[string]object{}}
	for _, resource := range []string{nodes, services, requests, attachments, configMaps, namespaces} {
		s.objects[resource] = map[string]object{}
	}
	return s
}

func keyOf(o object) string { return path.Join(o.GetNamespace(), o.GetName()) }

func (w *world) newUID() types.UID {
	w.serial++
	return types.UID(fmt.Sprintf("%08x-0000-4000-8000-000000000000", w.serial))
}

func (w *world) addNamespaces() {
	for _, name := range []string{"kube-system", "production", "test"} {
		w.put(namespaces, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelMetadataName: name}}})
	}
}

// put stores an object, or ends its deletion if no finalizer holds it.
func (w *world) put(resource string, o object) {
	kind := watch.Modified
	if o.GetUID() == "" {
		o.SetUID(w.newUID())
		o.SetCreationTimestamp(metav1.Now().Rfc3339Copy())
	}
	if w.objects[resource][keyOf(o)] == nil {
		kind = watch.Added
	}
	w.objects[resource][keyOf(o)] = o
	if o.GetDeletionTimestamp() != nil && len(o.GetFinalizers()) == 0 {
		kind = watch.Deleted
		delete(w.objects[resource], keyOf(o))
	}
	w.revision++
	o.SetResourceVersion(strconv.Itoa(w.revision))
	c := change{w.revision, resource, kind, o}
	w.history = append(w.history, c)
	for _, s := range w.watches {
		s.offer(c, w.watchLag())
	}
	w.changed = true
}

// edit changes an object, if it exists.
func edit[T object](w *world, resource, key string, change func(T)) {
	if stored := w.objects[resource][key]; stored != nil {
		edited := stored.DeepCopyObject().(T)
		change(edited)
		w.put(resource, edited)
	}
}

func (w *world) remove(resource, key string) {
	edit(w, resource, key, func(o object) { o.SetDeletionTimestamp(new(metav1.Now().Rfc3339Copy())) })
}

func all[T object](w *world, resource string) []T {
	var list []T
	for _, key := range slices.Sorted(maps.Keys(w.objects[resource])) {
		list = append(list, w.objects[resource][key].(T))
	}
	return list
}

func (w *world) breakWatches() {
	for _, s := range w.watches {
		s.end()
	}
	w.watches = nil
}

// backUp takes a snapshot of etcd, and returns what restores it. With restartsAPI the
// watches break. Otherwise they stay open, and miss every revision that they think they have had.
func (w *world) backUp() (restore func(restartsAPI bool)) {
	revision, history := w.revision, slices.Clip(w.history)
	saved := map[string]map[string]object{}
	for resource, objects := range w.objects {
		saved[resource] = maps.Clone(objects)
	}
	// A real cluster is busy, so after a restore it takes hours to reach the lost revisions.
	w.revision += 1_000_000

	return func(restartsAPI bool) {
		w.logf("etcd is restored (the API servers restart: %t)", restartsAPI)
		w.totals["restores"]++
		for _, s := range w.watches {
			s.after = max(s.after, w.revision)
		}
		if restartsAPI {
			w.breakWatches()
		}
		lost := w.objects
		w.revision, w.history, w.objects = revision, history, saved
		// Pods are not rolled back, so neither is which Nodes and attachments there are.
		for _, resource := range []string{nodes, attachments} {
			maps.DeleteFunc(saved[resource], func(key string, _ object) bool { return lost[resource][key] == nil })
			for _, key := range slices.Sorted(maps.Keys(lost[resource])) {
				if saved[resource][key] == nil {
					w.put(resource, lost[resource][key].DeepCopyObject().(object))
				}
			}
		}
		for _, m := range w.machines {
			w.after(w.dice.seconds(1, 10), func() { w.reportAgain(m) })
		}
		w.noteRestore(lost[services])
	}
}

// watchLag is how long a change takes to reach a watch.
func (w *world) watchLag() time.Duration {
	if w.has(slowWatches) {
		return 8 * time.Second
	}
	return 0
}
