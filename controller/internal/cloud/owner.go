package cloud

import (
	"cmp"
	"slices"
)

const (
	// LabelCluster marks what a cluster owns in the cloud. Its value is LabelValue of --cluster-name.
	LabelCluster = "yc-node-cluster"
	// LabelClusterUID has the UID of the cluster's namespace kube-system, which tells two clusters of one name apart.
	LabelClusterUID = "yc-node-cluster-uid"
	// UnknownUID stands for the UID of a cluster that has written only its name.
	UnknownUID = "unknown"
)

// Owner is this cluster, as labels name it.
type Owner struct {
	// Name is the value of LabelCluster.
	Name, UID string
	// TakesOver has the UIDs of the clusters whose resources the operator has given to this one.
	TakesOver []string
}

// Marking is what a resource's labels say of whose it is.
type Marking int

// The markings.
const (
	Unmarked Marking = iota
	Ours
	TakenOver
	// NameOnly has our name and no UID, so only what it serves can tell whose it is.
	NameOnly
	// SameName and OtherName are another cluster's.
	SameName
	OtherName
)

// Read returns the Marking of a resource's labels.
func (o Owner) Read(labels map[string]string) Marking {
	name, uid := labels[LabelCluster], labels[LabelClusterUID]
	switch {
	case name == "":
		return Unmarked
	case name == o.Name && uid == o.UID:
		return Ours
	case slices.Contains(o.TakesOver, UIDOf(labels)) && (uid != "" || name == o.Name):
		return TakenOver
	case name != o.Name:
		return OtherName
	case uid == "":
		return NameOnly
	}
	return SameName
}

// Mark returns a copy of a resource's labels that says it is ours.
func (o Owner) Mark(labels map[string]string) map[string]string {
	return WithLabels(labels, map[string]string{LabelCluster: o.Name, LabelClusterUID: o.UID})
}

// UIDOf returns the UID of the cluster that a resource is labeled for, or UnknownUID.
func UIDOf(labels map[string]string) string { return cmp.Or(labels[LabelClusterUID], UnknownUID) }
