package fakecloud

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"time"

	endpointpb "github.com/yandex-cloud/go-genproto/yandex/cloud/endpoint"
	"google.golang.org/grpc/credentials"
)

// discoveryService sends the SDK back to this server for every service.
type discoveryService struct {
	endpointpb.UnimplementedApiEndpointServiceServer
	address string
}

func (s discoveryService) List(context.Context, *endpointpb.ListApiEndpointsRequest) (*endpointpb.ListApiEndpointsResponse, error) {
	return &endpointpb.ListApiEndpointsResponse{Endpoints: []*endpointpb.ApiEndpoint{
		{Id: "compute", Address: s.address},
		{Id: "iam", Address: s.address},
		{Id: "operation", Address: s.address},
		{Id: "resource-manager", Address: s.address},
		{Id: "kms", Address: s.address},
		{Id: "vpc", Address: s.address},
		{Id: "load-balancer", Address: s.address},
	}}, nil
}

// selfSignedCredentials are for discovery, which the SDK does over TLS only.
func selfSignedCredentials() (_ credentials.TransportCredentials, certificatePEM []byte, _ error) {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	template := &x509.Certificate{
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore:   time.Now().Add(-time.Hour),
		NotAfter:    time.Now().AddDate(1, 0, 0),
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		return nil, nil, err
	}
	served := &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private}
	return credentials.NewServerTLSFromCert(served), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), nil
}
