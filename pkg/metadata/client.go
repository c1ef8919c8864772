// Package metadata reads a Yandex Cloud VM's metadata service.
package metadata

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

const (
	// MaxReply is the size in bytes above which a reply is refused.
	MaxReply = 4 << 20

	// replyTimeout is how long a reply that is due may take.
	replyTimeout = 5 * time.Second
	longPoll     = 60 * time.Second
)

var (
	// ErrNoServiceAccount means that the VM has no service account.
	ErrNoServiceAccount = errors.New("the VM has no service account")

	errNotFound = errors.New("the service answered HTTP 404; check that --metadata-url names a Yandex Cloud VM's metadata service")
	errOff      = errors.New("the service is turned off (HTTP 400); enable the VM's metadata option gce_http_endpoint")
	errSlow     = errors.New("the service timed out: its reply was over " + replyTimeout.String() + " late")
)

// Client reads one metadata service, always directly: it uses no proxy and
// follows no redirect.
type Client struct {
	base      string
	transport *http.Transport
}

// NewClient returns a client for the service at a scheme, host and port.
func NewClient(baseURL string) (*Client, error) {
	u, err := url.Parse(baseURL)
	if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Hostname() == "" ||
		u.User != nil || strings.Trim(u.Path, "/") != "" || u.RawQuery != "" {
		return nil, errors.New("want only a scheme, host and port, as in http://host:80")
	}
	return &Client{
		base: u.Scheme + "://" + u.Host + "/computeMetadata/v1/instance/",
		transport: &http.Transport{
			DialContext:            (&net.Dialer{Timeout: replyTimeout}).DialContext,
			MaxResponseHeaderBytes: 64 << 10,
			IdleConnTimeout:        longPoll,
		},
	}, nil
}

// Instance reads the VM's metadata as it is now.
func (c *Client) Instance(ctx context.Context) (Instance, error) {
	instance, _, err := c.instanceAfter(ctx, "")
	return instance, err
}

// instanceAfter waits until the metadata differs from etag, or the long poll's
// time is up. With no etag it does not wait.
func (c *Client) instanceAfter(ctx context.Context, etag string) (Instance, string, error) {
	query, wait := url.Values{"recursive": {"true"}, "alt": {"json"}}, time.Duration(0)
	if etag != "" {
		wait = longPoll
		query.Set("wait_for_change", "true")
		query.Set("last_etag", etag)
		query.Set("timeout_sec", strconv.Itoa(int(wait.Seconds())))
	}
	body, etag, err := c.get(ctx, "?"+query.Encode(), wait)
	if err != nil {
		return Instance{}, "", err
	}
	instance, err := ParseInstance(body)
	if err != nil {
		return Instance{}, "", err
	}
	return instance, etag, nil
}

// Token returns an IAM token of the VM's service account, and its lifetime.
func (c *Client) Token(ctx context.Context) (string, time.Duration, error) {
	body, _, err := c.get(ctx, "service-accounts/default/token", 0)
	switch {
	case errors.Is(err, errNotFound):
		return "", 0, ErrNoServiceAccount
	case errors.Is(err, errOff):
		return "", 0, fmt.Errorf("%w, and gce_http_token too", err)
	case err != nil:
		return "", 0, err
	}
	var reply struct {
		AccessToken string `json:"access_token"`
		ExpiresIn   int32  `json:"expires_in"`
	}
	if json.Unmarshal(body, &reply) != nil || reply.AccessToken == "" {
		return "", 0, errors.New("the reply holds no token")
	}
	return reply.AccessToken, time.Duration(reply.ExpiresIn) * time.Second, nil
}

func (c *Client) get(ctx context.Context, path string, wait time.Duration) (body []byte, etag string, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	deadline := time.AfterFunc(wait+replyTimeout, func() { cancel(errSlow) })
	defer deadline.Stop()

	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.base+path, nil)
	if err != nil {
		return nil, "", err
	}
	request.Header.Set("Metadata-Flavor", "Google")
	reply, err := c.transport.RoundTrip(request)
	if err != nil {
		return nil, "", transportError(ctx, "the service cannot be reached", err)
	}
	defer func() { _ = reply.Body.Close() }()
	// Once a reply has begun, a long poll has no reason to be slow.
	deadline.Reset(replyTimeout)

	switch reply.StatusCode {
	case http.StatusOK:
	case http.StatusBadRequest:
		return nil, "", errOff
	case http.StatusNotFound:
		return nil, "", errNotFound
	default:
		return nil, "", fmt.Errorf("the service answered HTTP %d", reply.StatusCode)
	}
	body, err = io.ReadAll(io.LimitReader(reply.Body, MaxReply+1))
	if err != nil {
		return nil, "", transportError(ctx, "the reply was cut short", err)
	}
	if len(body) > MaxReply {
		return nil, "", fmt.Errorf("the reply is over the limit of %d MiB", MaxReply>>20)
	}
	return body, reply.Header.Get("ETag"), nil
}

// transportError words a failure the same way each time that it happens, with no
// port numbers, and without net/http's quotes from a malformed reply.
func transportError(ctx context.Context, what string, err error) error {
	if cause := context.Cause(ctx); cause != nil {
		return cause
	}
	if network, ok := errors.AsType[*net.OpError](err); ok {
		return fmt.Errorf("%s: %w", what, network.Err)
	}
	return fmt.Errorf("%s: the connection ended without a whole HTTP reply", what)
}
