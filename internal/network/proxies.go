package network

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"

	"golang.org/x/net/proxy"

	"hutch/internal/gen/nodev1"
)

func parseProxyURL(text string) (*url.URL, error) {
	if text == "" {
		return nil, nil
	}
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" {
		// The text is not quoted because it may hold a password.
		return nil, errors.New("the egress proxy must be a URL like http://user:password@host:port")
	}
	u.Host = net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme]))
	return u, nil
}

// dialOperatorProxy is not guarded: the operator chose the address.
func (e *exit) dialOperatorProxy(ctx context.Context) (net.Conn, error) {
	dialer := &net.Dialer{Timeout: dialTimeout, Resolver: e.resolver.lookup}
	if e.proxy.Scheme == "https" {
		return (&tls.Dialer{NetDialer: dialer, Config: &tls.Config{RootCAs: e.roots()}}).DialContext(ctx, "tcp", e.proxy.Host)
	}
	return dialer.DialContext(ctx, "tcp", e.proxy.Host)
}

func (e *exit) dialThroughProxy(ctx context.Context, t target) (net.Conn, error) {
	conn, err := e.dialOperatorProxy(ctx)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	err = requestTunnel(conn, t.String(), e.proxy.User)
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

func requestTunnel(conn net.Conn, address string, user *url.Userinfo) error {
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: address}, Host: address, Header: http.Header{}}
	if user != nil {
		password, _ := user.Password()
		request.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
	if err := request.Write(conn); err != nil {
		return err
	}
	response, err := http.ReadResponse(bufio.NewReader(io.LimitReader(byteByByte{conn}, maxHead)), request)
	if err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("it answered %s", response.Status)
	}
	return nil
}

// byteByByte keeps a buffered reader from taking what a server says first.
type byteByByte struct{ io.Reader }

func (r byteByByte) Read(p []byte) (int, error) { return r.Reader.Read(p[:min(len(p), 1)]) }

func (e *exit) dialSocks(ctx context.Context, socks *nodev1.SocksProxy, t target) (net.Conn, error) {
	conn, err := e.dialAddress(ctx, socks.GetAddress())
	if err != nil {
		return nil, err
	}
	if settings := socks.GetTls(); settings != nil {
		host, _, _ := net.SplitHostPort(socks.GetAddress())
		config := &tls.Config{ServerName: cmp.Or(settings.GetServerName(), host), RootCAs: e.roots()}
		if certificates := settings.GetCertificates(); certificates != "" {
			config.RootCAs = x509.NewCertPool()
			config.RootCAs.AppendCertsFromPEM([]byte(certificates))
		}
		conn = tls.Client(conn, config)
	}
	var auth *proxy.Auth
	if socks.GetUsername() != "" {
		auth = &proxy.Auth{User: socks.GetUsername(), Password: socks.GetPassword()}
	}
	dialer, err := proxy.SOCKS5("tcp", socks.GetAddress(), auth, dialled{conn})
	if err == nil {
		// What this returns wraps conn, and could neither half-close nor splice.
		_, err = dialer.(proxy.ContextDialer).DialContext(ctx, "tcp", t.String())
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

// dialled is a dialer whose connection is open already.
type dialled struct{ conn net.Conn }

func (d dialled) Dial(string, string) (net.Conn, error) { return d.conn, nil }
