package verdict

import "time"

// Renewal is a Lease's renewTime. The zero value stands for no Lease.
type Renewal struct {
	Exists bool
	At     time.Time
}

// Heartbeat is a kubelet's last signs of life. Heartbeats are only ever compared
// with each other, since the kubelet's clock may be wrong.
type Heartbeat struct {
	lease          Renewal
	statusPostedAt int64
}

// HeartbeatOf pairs a Node's status with a reading of its Lease.
func HeartbeatOf(node *Node, lease Renewal) Heartbeat { return Heartbeat{lease, node.StatusPostedAt} }

// ShowsLifeSince reports whether the kubelet has done anything since an earlier Heartbeat.
func (h Heartbeat) ShowsLifeSince(earlier Heartbeat) bool {
	renewed := h.lease.Exists && !h.lease.At.Equal(earlier.lease.At)
	// A Node that turns Unknown loses its time, which is no sign of life.
	posted := h.statusPostedAt != 0 && h.statusPostedAt != earlier.statusPostedAt
	return renewed || posted
}

// kubeletEvidence is what the readings of one kubelet's Lease have shown.
type kubeletEvidence struct {
	// readAt is the time of the last reading, and err its failure.
	readAt time.Time
	err    error
	last   Heartbeat
	// silentSince is zero while the kubelet is not known to be silent.
	silentSince time.Time
	heardAt     time.Time
}

// after takes in a reading. Any change, or a failed read, restarts the silence.
func (k kubeletEvidence) after(node *Node, lease Renewal, err error, now time.Time) kubeletEvidence {
	k.readAt = now
	k.err = err
	if err != nil {
		k.silentSince = time.Time{}
		return k
	}
	heartbeat := HeartbeatOf(node, lease)
	switch {
	case !lease.Exists && node.Ready:
		k.silentSince = time.Time{}
	case k.silentSince.IsZero():
		k.silentSince = now
	case heartbeat.ShowsLifeSince(k.last), lease.Exists != k.last.lease.Exists:
		k.silentSince = now
		k.heardAt = now
	}
	k.last = heartbeat
	return k
}

// postedSinceReading notices a kubelet that has posted a status after the last reading.
func (k kubeletEvidence) postedSinceReading(node *Node) bool {
	return HeartbeatOf(node, k.last.lease).ShowsLifeSince(k.last)
}
