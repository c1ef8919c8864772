// Package cloudapi is an authenticated connection to any service of Yandex Cloud's
// gRPC API. Pass a Conn to a client of github.com/yandex-cloud/go-genproto.
package cloudapi

import (
	"context"
	"path"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	grpcmetadata "google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/yc-node/yc-node/pkg/metadata"
)

const callTimeout = 10 * time.Second

// Options configure a Conn.
type Options struct {
	// Endpoint is where services are discovered; empty for the SDK's default.
	// With Plaintext, every service is there, without TLS.
	Endpoint  string
	Plaintext bool

	Credentials Credentials
	// Metadata gives the VM's token, where Credentials has no other.
	Metadata *metadata.Client
	// OnCall, if set, is told each call's method and gRPC code. A method of any
	// service but Compute's InstanceService is named as Service.Method.
	OnCall func(method, code string)
}

// Conn is a grpc.ClientConnInterface, and is safe for concurrent use. Every call
// has a deadline of 10 s, and fails with an *Error.
type Conn struct {
	options  Options
	services services
	tokens   tokens
}

// New returns a Conn. It makes no request.
func New(options Options) *Conn {
	if options.OnCall == nil {
		options.OnCall = func(string, string) {}
	}
	return &Conn{options: options}
}

// SignIn finds the cloud's services and gets a token, as any call would.
func (c *Conn) SignIn(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	iam, err := c.iam(ctx)
	if err != nil {
		return err
	}
	_, _, err = c.token(ctx, iam)
	return err
}

// Invoke makes one call, and once more with a new token if its token is rejected.
func (c *Conn) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	iam, err := c.iam(ctx)
	if err != nil {
		return err
	}
	service, err := c.connect(ctx, fullName(method))
	if err != nil {
		return err
	}
	for retried := false; ; retried = true {
		token, from, err := c.token(ctx, iam)
		if err != nil {
			return err
		}
		err = service.Invoke(grpcmetadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+token), method, request, reply, options...)
		code := status.Code(err)
		c.options.OnCall(shortName(method), code.String())
		if err == nil {
			return nil
		}
		if code != codes.Unauthenticated || retried || from.Kind == IAMToken {
			failure := explain(err, from, token)
			failure.code = code
			return failure
		}
		c.tokens.drop(token)
	}
}

// NewStream always fails: only unary calls are supported.
func (*Conn) NewStream(context.Context, *grpc.StreamDesc, string, ...grpc.CallOption) (grpc.ClientStream, error) {
	return nil, status.Error(codes.Unimplemented, "cloudapi makes only unary calls")
}

// fullName turns /package.Service/Method into package.Service.Method.
func fullName(method string) string {
	return strings.ReplaceAll(strings.TrimPrefix(method, "/"), "/", ".")
}

func shortName(method string) string {
	service, name := path.Split(method)
	if service == "/yandex.cloud.compute.v1.InstanceService/" {
		return name
	}
	return fullName(method[strings.LastIndex(service, ".")+1:])
}
