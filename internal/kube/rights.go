package kube

import (
	"context"
	"encoding/json"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime"
)

// Right is something that a credential may be allowed to do.
type Right struct {
	Verb        string `json:"verb"`
	Group       string `json:"group"`
	Resource    string `json:"resource"`
	Subresource string `json:"subresource"`
	Namespace   string `json:"namespace"`
	Name        string `json:"name"`
}

// accessReview is a SelfSubjectAccessReview. The generated types would stay in
// every agent's memory, for the sake of doctor alone.
type accessReview struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Spec       struct {
		Right Right `json:"resourceAttributes"`
	} `json:"spec"`
	Status struct {
		Allowed bool `json:"allowed"`
	} `json:"status"`
}

// Allowed asks whether our credential has a right.
func (c *Client) Allowed(ctx context.Context, right Right) (bool, error) {
	review := accessReview{APIVersion: "authorization.k8s.io/v1", Kind: "SelfSubjectAccessReview"}
	review.Spec.Right = right
	question, err := json.Marshal(review)
	if err != nil {
		return false, fmt.Errorf("encoding an access review: %w", err)
	}
	answer, err := c.core.Post().AbsPath("/apis", review.APIVersion, "selfsubjectaccessreviews").Timeout(requestTimeout).
		SetHeader("Content-Type", runtime.ContentTypeJSON).SetHeader("Accept", runtime.ContentTypeJSON).Body(question).DoRaw(ctx)
	if err == nil {
		err = json.Unmarshal(answer, &review)
	}
	return review.Status.Allowed, err
}
