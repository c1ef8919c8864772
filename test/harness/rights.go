package harness

import (
	"context"
	"fmt"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// These groups are the harness's own, so that they hide no gap in the chart's RBAC.
const (
	agentGroup  = "harness:agents"
	prunerGroup = "harness:pruners"
)

// AgentUser is the user's name in a node's AgentIdentity.
func AgentUser(node string) string { return AgentName + ":" + node }

// AgentIdentity is a node's certificate identity, with just the rights that the agent needs.
func (c *Cluster) AgentIdentity(node string) (Identity, error) {
	return c.User(AgentUser(node), "yc-node-agents", agentGroup)
}

// PrunerIdentity has just the rights that the pruner needs.
func (c *Cluster) PrunerIdentity() (Identity, error) { return c.User(PrunerName, prunerGroup) }

// right is a rule for a group, in one namespace or in all.
type right struct {
	group, namespace         string
	apiGroup, resource, name string
	verbs                    []string
}

func programRights() []right {
	const coordination = "coordination.k8s.io"
	return []right{
		{group: agentGroup, resource: "nodes", verbs: []string{"get", "list", "watch", "patch"}},
		{group: agentGroup, resource: "nodes/status", verbs: []string{"patch"}},
		{group: agentGroup, namespace: metav1.NamespaceDefault, resource: "events", verbs: []string{"create"}},

		{group: prunerGroup, resource: "nodes", verbs: []string{"get", "list", "watch", "patch", "delete"}},
		{group: prunerGroup, namespace: metav1.NamespaceDefault, resource: "events", verbs: []string{"create"}},
		{group: prunerGroup, resource: "namespaces", name: metav1.NamespaceSystem, verbs: []string{"get"}},
		{group: prunerGroup, namespace: corev1.NamespaceNodeLease, apiGroup: coordination, resource: "leases", verbs: []string{"get"}},
		// In every namespace, so that a spec can choose where the pruner's Lease is.
		{group: prunerGroup, apiGroup: coordination, resource: "leases", name: PrunerName, verbs: []string{"get", "update"}},
		{group: prunerGroup, apiGroup: coordination, resource: "leases", verbs: []string{"create"}},
	}
}

func (c *Cluster) grantProgramRights(ctx context.Context) error {
	for i, r := range programRights() {
		if err := c.grant(ctx, fmt.Sprintf("%s:%d", r.group, i), r); err != nil {
			return fmt.Errorf("letting %s %v %s: %w", r.group, r.verbs, r.resource, err)
		}
	}
	// The authorizer learns of a binding a moment after it is stored.
	for _, r := range programRights() {
		if err := c.apiServer.await(ctx, func(ctx context.Context) error { return c.check(ctx, r) }); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cluster) grant(ctx context.Context, name string, r right) error {
	rule := rbacv1.PolicyRule{APIGroups: []string{r.apiGroup}, Resources: []string{r.resource}, Verbs: r.verbs}
	if r.name != "" {
		rule.ResourceNames = []string{r.name}
	}
	rbac, meta, create := c.Client.RbacV1(), metav1.ObjectMeta{Name: name}, metav1.CreateOptions{}
	if _, err := rbac.ClusterRoles().Create(ctx, &rbacv1.ClusterRole{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{rule}}, create); err != nil {
		return err
	}
	role := rbacv1.RoleRef{Kind: "ClusterRole", Name: name}
	subjects := []rbacv1.Subject{{Kind: rbacv1.GroupKind, Name: r.group}}
	if r.namespace == "" {
		_, err := rbac.ClusterRoleBindings().Create(ctx, &rbacv1.ClusterRoleBinding{ObjectMeta: meta, RoleRef: role, Subjects: subjects}, create)
		return err
	}
	_, err := rbac.RoleBindings(r.namespace).Create(ctx, &rbacv1.RoleBinding{ObjectMeta: meta, RoleRef: role, Subjects: subjects}, create)
	return err
}

func (c *Cluster) check(ctx context.Context, r right) error {
	review, err := c.Client.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{
		Spec: authorizationv1.SubjectAccessReviewSpec{
			Groups: []string{r.group},
			ResourceAttributes: &authorizationv1.ResourceAttributes{
				Namespace: r.namespace, Group: r.apiGroup, Resource: r.resource, Name: r.name, Verb: r.verbs[0],
			},
		},
	}, metav1.CreateOptions{})
	if err == nil && !review.Status.Allowed {
		return fmt.Errorf("%s may not %s %s", r.group, r.verbs[0], r.resource)
	}
	return err
}
