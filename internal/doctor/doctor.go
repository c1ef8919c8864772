// Package doctor holds what the doctor commands share: a list of checks,
// each failure with its fix.
package doctor

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/yc-node/yc-node/internal/cli"
	"github.com/yc-node/yc-node/internal/kube"
	"github.com/yc-node/yc-node/internal/reason"
	"github.com/yc-node/yc-node/pkg/keys"
)

// Result is how a check went.
type Result string

// The results. Only a failure changes the exit status.
const (
	OK      Result = "ok"
	Warning Result = "warning"
	Failed  Result = "failed"
	Skipped Result = "skipped"
	// Unchecked is for what doctor may not read, or cannot tell from what it read.
	Unchecked Result = "unchecked"
)

// Check is one finding.
type Check struct {
	Name   string `json:"name"`
	Result Result `json:"result"`
	Detail string `json:"detail"`
	Fix    string `json:"fix,omitempty"`
}

// Report is a doctor's findings, in order.
type Report struct {
	Checks []Check `json:"checks"`
}

// Pass adds a check that passed.
func (r *Report) Pass(name, detail string) { r.Checks = append(r.Checks, Check{name, OK, detail, ""}) }

// Warn adds a finding that may need a look.
func (r *Report) Warn(name, detail, fix string) {
	r.Checks = append(r.Checks, Check{name, Warning, detail, fix})
}

// Fail adds a check that failed.
func (r *Report) Fail(name, detail, fix string) {
	r.Checks = append(r.Checks, Check{name, Failed, detail, fix})
}

// LeaveUnchecked adds a check that could not be made. fix says what would let it be.
func (r *Report) LeaveUnchecked(name, detail, fix string) {
	r.Checks = append(r.Checks, Check{name, Unchecked, detail, fix})
}

// Reported adds a Warning that a running program has.
func (r *Report) Reported(name string, why reason.Reason, detail, fix string) {
	if why.IsExpected() {
		r.Warn(name, detail, fix)
	} else {
		r.Fail(name, detail, fix)
	}
}

// Has reports whether a check of this name has been made.
func (r *Report) Has(name string) bool {
	return slices.ContainsFunc(r.Checks, func(c Check) bool { return c.Name == name })
}

// Skip adds checks that an earlier failure prevents.
func (r *Report) Skip(needs string, names ...string) {
	for _, name := range names {
		r.Checks = append(r.Checks, Check{name, Skipped, "needs " + needs, ""})
	}
}

// Text implements cli.Explanation.
func (r *Report) Text(page *cli.Page) {
	for _, check := range r.Checks {
		page.Row(strings.ToUpper(string(check.Result)), check.Name, check.Detail)
		if check.Fix != "" {
			page.Row("", "", "Fix: "+check.Fix)
		}
	}
}

// Status implements cli.Explanation.
func (r *Report) Status() error {
	if slices.ContainsFunc(r.Checks, func(c Check) bool { return c.Result == Failed }) {
		return cli.ErrTrouble
	}
	return nil
}

// Rights returns a right for each verb on one resource.
func Rights(on kube.Right, verbs ...string) []kube.Right {
	rights := make([]kube.Right, len(verbs))
	for i, verb := range verbs {
		rights[i] = on
		rights[i].Verb = verb
	}
	return rights
}

// Cluster checks that the API server answers and grants the rights. It returns
// a client, or nil if the server cannot be used.
func (r *Report) Cluster(ctx context.Context, target kube.Target, rights []kube.Right) *kube.Client {
	unusable := func(err error, fix string) *kube.Client {
		r.Fail("api-server", err.Error(), fix)
		r.Skip("the API server", "rights")
		return nil
	}
	client, err := kube.Connect(target, nil)
	if err != nil {
		return unusable(err, "Pass a valid kubeconfig with --kubeconfig.")
	}
	r.certificate(client)
	var lacking []string
	for _, right := range rights {
		allowed, err := client.Allowed(ctx, right)
		switch {
		case apierrors.IsUnauthorized(err):
			return unusable(fmt.Errorf("%s does not accept the credential", client.Server()), "Renew the token or certificate in the kubeconfig.")
		case errors.As(err, new(*tls.CertificateVerificationError)):
			return unusable(err, "Check the kubeconfig's certificate-authority, and that the server's certificate has the name or address that you reach it by.")
		case err != nil:
			return unusable(err, "Check the address, and that this machine can reach it. Before kube-proxy runs, the Service IP does not work: pass --api-server.")
		case !allowed:
			lacking = append(lacking, describe(right))
		}
	}
	r.Pass("api-server", client.Server()+" accepts the credential")
	if len(lacking) > 0 {
		r.Fail("rights", "may not: "+strings.Join(lacking, ", "), "Install the chart's RBAC, and use an identity that it binds.")
	} else {
		r.Pass("rights", fmt.Sprintf("has all %d that it needs", len(rights)))
	}
	return client
}

// Pause checks the operator's pause switch. stops names what it stops.
func (r *Report) Pause(ctx context.Context, client *kube.Client, stops string) {
	paused, err := client.Paused(ctx)
	switch {
	case err != nil:
		r.Fail("pause", err.Error(), "Grant the right to get the namespace kube-system. Until then, "+stops+" count as paused.")
	case paused:
		r.Warn("pause", stops+" are paused", "kubectl annotate namespace kube-system "+keys.AnnotationPause+"-")
	default:
		r.Pass("pause", "not paused")
	}
}

// certificate adds a check only where the credential is a client certificate.
func (r *Report) certificate(client *kube.Client) {
	expiry, ok := client.CertificateExpiry()
	if !ok {
		return
	}
	detail := "the client certificate is valid until " + expiry.UTC().Format(time.RFC3339)
	switch warning := client.CertificateWarning(); {
	case time.Now().After(expiry):
		r.Fail("certificate", "the client certificate has expired", warning)
	case warning != "":
		r.Warn("certificate", detail, warning)
	default:
		r.Pass("certificate", detail)
	}
}

func describe(right kube.Right) string {
	text := right.Verb + " " + path.Join(right.Resource, right.Subresource)
	if right.Namespace != "" {
		text += " in " + right.Namespace
	}
	return text
}
