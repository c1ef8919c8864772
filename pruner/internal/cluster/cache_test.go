package cluster

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

func TestTheCacheNeverGoesBackInTime(t *testing.T) {
	c := New(nil).cache
	node := func(name string, uid types.UID, version string) *corev1.Node {
		return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, UID: uid, ResourceVersion: version}}
	}
	expect := func(after, want string) {
		t.Helper()
		var got []string
		for _, n := range c.all() {
			got = append(got, n.Name+n.ResourceVersion)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("after %s: %v, want %s", after, got, want)
		}
	}
	c.Replace(nil)
	c.Replace([]entry{c.Trim(node("c", "c", "1")), c.Trim(node("a", "a", "2"))})
	c.Put(c.Trim(node("b", "b", "3")))
	expect("a list and a new Node", "a2 b3 c1")
	c.update(node("a", "a", "10"))
	c.Put(c.Trim(node("a", "a", "9")))
	expect("a write's reply, and then an older event", "a10 b3 c1")
	c.Remove(c.Trim(node("b", "b", "12")))
	c.update(node("b", "b", "11"))
	expect("a deletion, and then an older reply", "a10 c1")
	c.update(node("c", "new", "14"))
	c.Remove(c.Trim(node("c", "c", "13")))
	expect("the deletion of an earlier Node of that name", "a10 c14")
}
