// Package shell runs a script in a guest, as root. It starts no process, so it cannot fall back to the host.
package shell

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
)

const (
	// Port is where a guest serves its shell.
	Port = "2222"
	// ScriptKey is the query parameter with the script. The request's body is its stdin.
	ScriptKey = "script"
	// KernelMark is on a guest's kernel command line. No other machine serves a shell.
	KernelMark = "yc-node.guest=1"
	// HostsVariable gives the stand-ins for ssh and scp the guests, as "name=address name=address".
	HostsVariable = "GUESTS"
)

// Result is a guest's reply.
type Result struct {
	Stdout, Stderr string
	// Failure is empty if the script exited with 0.
	Failure string
}

// Run runs a script of bash, which stops at its first error, and returns its stdout. An error holds its stderr.
func Run(ctx context.Context, address, script string, stdin io.Reader) (string, error) {
	target := url.URL{Scheme: "http", Host: net.JoinHostPort(address, Port), RawQuery: url.Values{ScriptKey: {script}}.Encode()}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, target.String(), stdin)
	if err != nil {
		return "", err
	}
	reply, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return "", fmt.Errorf("reaching the guest at %s: %w", address, err)
	}
	defer reply.Body.Close()
	var result Result
	if err := json.NewDecoder(reply.Body).Decode(&result); err != nil {
		return "", fmt.Errorf("reading the reply of the guest at %s: %w", address, err)
	}
	if result.Failure != "" {
		return result.Stdout, fmt.Errorf("%s: %s\n%s%s", script, result.Failure, result.Stdout, result.Stderr)
	}
	return result.Stdout, nil
}
