package leader

import (
	"context"
	"encoding/json"
	"errors"
	"sync"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/utils/ptr"

	"github.com/yc-node/yc-node/pkg/keys"
)

// handoverAnnotation, on the Lease, holds what a leader leaves to the next.
const handoverAnnotation = keys.Prefix + "journal"

// leaseLock is a resourcelock.Interface that also keeps a leader's text on the
// Lease. With client-go's own lock, each such write would make its next renewal conflict.
type leaseLock struct {
	client         coordinationclient.LeaseInterface
	name, identity string
	// status returns what each write publishes.
	status func() Status

	// mu is held across each request, so that every write is made on the latest version.
	mu   sync.Mutex
	last *coordinationv1.Lease

	textMu sync.Mutex
	// text is what was on the Lease when we took it, and then what the leader has set.
	text string
}

func (l *leaseLock) Identity() string   { return l.identity }
func (l *leaseLock) Describe() string   { return l.name }
func (l *leaseLock) RecordEvent(string) {}

func (l *leaseLock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	lease, err := l.client.Get(ctx, l.name, metav1.GetOptions{})
	if err != nil {
		return nil, nil, err
	}
	l.last = lease
	record := resourcelock.LeaseSpecToLeaderElectionRecord(&lease.Spec)
	if record.HolderIdentity != l.identity {
		l.setText(lease.Annotations[handoverAnnotation])
	}
	raw, err := json.Marshal(record)
	return record, raw, err
}

func (l *leaseLock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: l.name}, Spec: resourcelock.LeaderElectionRecordToLeaseSpec(&record)}
	l.publishStatus(lease)
	created, err := l.client.Create(ctx, lease, metav1.CreateOptions{})
	if err == nil {
		l.last = created
	}
	return err
}

func (l *leaseLock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.last == nil {
		return errors.New("the Lease has not been read")
	}
	return l.write(ctx, resourcelock.LeaderElectionRecordToLeaseSpec(&record))
}

// writeText writes the text now, if the Lease was ours when last seen. If it has
// changed since, the write conflicts.
func (l *leaseLock) writeText(ctx context.Context) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.last == nil || resourcelock.LeaseSpecToLeaderElectionRecord(&l.last.Spec).HolderIdentity != l.identity {
		return ErrNotLeading
	}
	return l.write(ctx, l.last.Spec)
}

func (l *leaseLock) write(ctx context.Context, spec coordinationv1.LeaseSpec) error {
	lease := l.last.DeepCopy()
	lease.Spec = spec
	if text := l.getText(); text != "" {
		metav1.SetMetaDataAnnotation(&lease.ObjectMeta, handoverAnnotation, text)
	}
	l.publishStatus(lease)
	updated, err := l.client.Update(ctx, lease, metav1.UpdateOptions{})
	if err == nil {
		l.last = updated
	}
	return err
}

// publishStatus takes the Status off a Lease that is being released.
func (l *leaseLock) publishStatus(lease *coordinationv1.Lease) {
	delete(lease.Annotations, statusAnnotation)
	if ptr.Deref(lease.Spec.HolderIdentity, "") != l.identity {
		return
	}
	if text := l.status().text(l.identity); text != "" {
		metav1.SetMetaDataAnnotation(&lease.ObjectMeta, statusAnnotation, text)
	}
}

func (l *leaseLock) getText() string {
	l.textMu.Lock()
	defer l.textMu.Unlock()
	return l.text
}

func (l *leaseLock) setText(text string) {
	l.textMu.Lock()
	defer l.textMu.Unlock()
	l.text = text
}

// Inherited returns the text that the last leader left. Call it before any Save.
func (t *Term) Inherited() string { return t.lease.getText() }

// Save stores a text for the next leader.
func (t *Term) Save(ctx context.Context, text string) error {
	t.SaveLater(text)
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return t.Fence(ctx, t.lease.writeText)
}

// SaveLater has the next renewal, or the release of the Lease, store a text.
func (t *Term) SaveLater(text string) {
	// Once the term is over, the text may be a later leader's, which must stay.
	if t.IsLeading() {
		t.lease.setText(text)
	}
}
