package sandbox

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"

	"k8s.io/client-go/rest"
)

var errNeedsSimulated = errors.New("this needs the simulated node")

// RestartAPIServer kills the API server, and waits until a new one is ready.
func (c *Cluster) RestartAPIServer(ctx context.Context) error {
	if c.RealNode() {
		return errNeedsSimulated
	}
	old := c.daemons["kube-apiserver"]
	if err := old.Process.Kill(); err != nil {
		return err
	}
	if err := c.await(ctx, "kube-apiserver", func(context.Context) error {
		port, err := net.Listen("tcp", strings.TrimPrefix(c.Config.Host, "https://"))
		if err != nil {
			return err
		}
		return port.Close()
	}); err != nil {
		return err
	}
	if err := c.daemon(ctx, "kube-apiserver", old.Args[1:]...); err != nil {
		return err
	}
	return c.await(ctx, "kube-apiserver", func(ctx context.Context) error {
		return c.Client.Discovery().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error()
	})
}

// StopControllers ends the controller manager.
func (c *Cluster) StopControllers() error {
	if c.RealNode() {
		return errNeedsSimulated
	}
	return c.daemons["kube-controller-manager"].Process.Kill()
}

// Intercept puts a handler between the API server and the processes that the simulated node starts from now on.
func (c *Cluster) Intercept(wrap func(api http.Handler) http.Handler) error {
	if c.RealNode() {
		return errNeedsSimulated
	}
	pair, err1 := tls.LoadX509KeyPair(c.path("tls.crt"), c.path("tls.key"))
	target, err2 := url.Parse(c.Config.Host)
	transport, err3 := rest.TransportFor(rest.AnonymousClientConfig(c.Config))
	listener, err4 := c.host.listen("tcp", "127.0.0.1:0")
	if err := errors.Join(err1, err2, err3, err4); err != nil {
		return err
	}
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport, proxy.FlushInterval, proxy.ErrorLog = transport, -1, log.New(io.Discard, "", 0)
	c.podServer = "https://" + listener.Addr().String()
	go serve(tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{pair}, NextProtos: []string{"h2", "http/1.1"}}), wrap(proxy))
	return nil
}

// Route lets the API server reach a loopback address of the caller's, on the simulated node.
func (c *Cluster) Route(address string) {
	if n, ok := c.node.(*simulatedNode); ok {
		n.routes.Store(address, address)
	}
}
