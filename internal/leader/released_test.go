package leader

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"

	"github.com/yc-node/yc-node/internal/released"
)

// releasedLease takes the annotation's key as a literal, since the key is part of the format.
func releasedLease(holder, key, text string) *coordinationv1.Lease {
	return &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{key: text}},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: &holder},
	}
}

func TestEachReleasesStatusOpensWhole(t *testing.T) {
	want := released.Samples(t, "status.want")
	for release, text := range released.Samples(t, "status.json") {
		firstLine, _, _ := strings.Cut(want[release], "\n")
		status := statusOf(releasedLease(strings.TrimPrefix(firstLine, "holder "), "yc-node/status", text))
		if status == nil {
			t.Errorf("%s: it was not read", release)
		} else if got := spellStatus(*status); got != want[release] {
			t.Errorf("%s: got:\n%s", release, got)
		}
	}
}

// storedLease is a client that can only read one Lease.
type storedLease struct {
	coordinationclient.LeaseInterface
	lease *coordinationv1.Lease
}

func (s storedLease) Get(context.Context, string, metav1.GetOptions) (*coordinationv1.Lease, error) {
	return s.lease, nil
}

func TestTheNextLeaderInheritsEachReleasesJournal(t *testing.T) {
	for release, text := range released.Samples(t, "journal.json") {
		lock := &leaseLock{client: storedLease{lease: releasedLease("them", "yc-node/journal", text)}, identity: "us"}
		if _, _, err := lock.Get(t.Context()); err != nil || lock.getText() != text {
			t.Errorf("%s: got %q, %v", release, lock.getText(), err)
		}
	}
}

func spellStatus(s Status) string {
	lines := []string{"holder " + s.Holder, "folders " + strings.Join(s.Folders, ",")}
	for _, name := range slices.Sorted(maps.Keys(s.Settings)) {
		lines = append(lines, "setting "+name+"="+s.Settings[name])
	}
	for _, warning := range s.Warnings {
		lines = append(lines, fmt.Sprintf("warning %s count=%d since %s", warning.Reason, warning.Count, warning.Since.Format(time.RFC3339)))
		for _, example := range warning.Examples {
			lines = append(lines, fmt.Sprintf("  object=%s message=%s", example.Object, example.Message))
		}
	}
	return strings.Join(append(lines, "details "+string(s.Details)), "\n")
}
