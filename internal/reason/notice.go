package reason

import "k8s.io/apimachinery/pkg/types"

// Notice is one thing to tell the operator: what was seen, and what to do.
type Notice struct {
	Reason  Reason `json:"reason"`
	Message string `json:"message"`

	// About is the object that gets the Event. Without a UID there is only a log line.
	About Object `json:"-"`
	// Subject, where set, identifies a lasting state whose Message varies.
	Subject string `json:"-"`
}

// Object names a Kubernetes object.
type Object struct {
	APIVersion, Kind string
	// Namespace is empty for an object of the whole cluster.
	Namespace, Name string
	UID             types.UID
}

// Node names a Node.
func Node(name string, uid types.UID) Object {
	return Object{APIVersion: "v1", Kind: "Node", Name: name, UID: uid}
}
