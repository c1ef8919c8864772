package reason

import "k8s.io/apimachinery/pkg/types"

// Notice is one thing to tell the operator: what was seen, and what to do.
type Notice struct {
	Reason  Reason `json:"reason"`
	Message string `json:"message"`

	// Node is the Node that it is about. Without a UID there is no Event.
	Node string    `json:"-"`
	UID  types.UID `json:"-"`
	// Subject, where set, identifies a lasting state whose Message varies.
	Subject string `json:"-"`
}
