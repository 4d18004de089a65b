package cluster

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"time"

	"connectrpc.com/connect"

	"hutch/internal/gen/nodev1"
)

const connectPatience = 5 * time.Second

// calls gives up a connection within 10 s of a partition.
var calls = &http.HTTP2Config{SendPingTimeout: 2 * time.Second, PingTimeout: 8 * time.Second, MaxConcurrentStreams: 4096}

// keepAlive ends a byte stream whose peer has been gone for 90 s.
var keepAlive = net.KeepAliveConfig{Enable: true, Idle: 30 * time.Second, Interval: 10 * time.Second, Count: 6}

// Client is the way to one node. It connects when it is first used.
type Client struct {
	nodev1.NodeServiceClient
	volumes nodev1.VolumeServiceClient
	images  nodev1.ImageServiceClient

	address   string
	transport *http.Transport
	streams   tls.Dialer
}

// NewClient reaches only the node with that id, whoever has the address by now.
func NewClient(self *Identity, id, address string) *Client {
	c := &Client{address: address, transport: newTransport(self.clientTLS(id + nodeSuffix))}
	c.streams = tls.Dialer{NetDialer: &net.Dialer{Timeout: connectPatience, KeepAliveConfig: keepAlive}, Config: self.clientTLS(id + nodeSuffix)}
	client, base := &http.Client{Transport: c.transport}, "https://"+address
	c.NodeServiceClient = nodev1.NewNodeServiceClient(client, base, clientOptions)
	c.volumes = nodev1.NewVolumeServiceClient(client, base, clientOptions)
	c.images = nodev1.NewImageServiceClient(client, base, clientOptions)
	return c
}

func newTransport(config *tls.Config) *http.Transport {
	transport := &http.Transport{
		DialContext: (&net.Dialer{Timeout: connectPatience}).DialContext, TLSClientConfig: config, TLSHandshakeTimeout: connectPatience,
		HTTP2: calls, Protocols: new(http.Protocols), DisableCompression: true, IdleConnTimeout: time.Minute,
	}
	transport.Protocols.SetHTTP2(true)
	return transport
}

var clientOptions = connect.WithClientOptions(connect.WithAcceptCompression("gzip", nil, nil), connect.WithInterceptors(connect.UnaryInterceptorFunc(blameLink)))

// blameLink makes unavailable of whatever the peer did not say itself, since callers
// act on the other codes.
func blameLink(next connect.UnaryFunc) connect.UnaryFunc {
	return func(ctx context.Context, request connect.AnyRequest) (connect.AnyResponse, error) {
		response, err := next(ctx, request)
		if err != nil && !connect.IsWireError(err) && ctx.Err() == nil {
			return nil, unavailable(err)
		}
		return response, err
	}
}

func unavailable(err error) error {
	if coded, ok := errors.AsType[*connect.Error](err); ok {
		err = coded.Unwrap()
	}
	// Not wrapped: a node that refuses connections is no guest's port that does.
	return connect.NewError(connect.CodeUnavailable, errors.New(err.Error()))
}

// Volumes gives the node's side of spec/volume.proto.
func (c *Client) Volumes() nodev1.VolumeServiceClient { return c.volumes }

// Images gives the node's side of spec/image.proto.
func (c *Client) Images() nodev1.ImageServiceClient { return c.images }

// Close drops the connections that no call is using.
func (c *Client) Close() error {
	c.transport.CloseIdleConnections()
	return nil
}
