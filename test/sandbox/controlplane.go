package sandbox

import (
	"context"
	"crypto/rand"
	"errors"
	"net"
	"os"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	clientapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
)

// apiIP is the address of the "kubernetes" Service. On a real node the API server listens there, so
// pods reach it with no kube-proxy.
const apiIP = "10.96.0.1"

// innerKubeconfig is the kubeconfig of the cluster's own daemons.
const innerKubeconfig = "kubeconfig.inner"

func (c *Cluster) startControlPlane(ctx context.Context) error {
	if _, err := c.Programs.Path(ctx, "kube-apiserver"); err != nil {
		return err
	}
	c.Programs.say("starting the control plane")
	apiFlags, managerFlags, err := c.node.flags(c)
	if err != nil {
		return err
	}
	etcdPort, err1 := freePort()
	peerPort, err2 := freePort()
	apiPort, err3 := freePort()
	if err := errors.Join(err1, err2, err3); err != nil {
		return err
	}
	bind := "127.0.0.1"
	if c.RealNode() {
		bind, apiPort = "0.0.0.0", "443"
	}
	if err := c.writeCredentials("127.0.0.1:" + apiPort); err != nil {
		return err
	}
	etcd, crt, key, kubeconfig := "http://127.0.0.1:"+etcdPort, c.path("tls.crt"), c.path("tls.key"), c.path(innerKubeconfig)

	if err := c.daemon(ctx, "etcd", "--data-dir", c.path("etcd"), "--listen-client-urls", etcd, "--advertise-client-urls", etcd,
		"--listen-peer-urls", "http://127.0.0.1:"+peerPort, "--logger", "zap", "--log-level", "warn", "--unsafe-no-fsync"); err != nil {
		return err
	}
	if err := c.daemon(ctx, "kube-apiserver", append(apiFlags, "--etcd-servers", etcd, "--bind-address", bind, "--secure-port", apiPort,
		"--advertise-address", apiIP, "--service-cluster-ip-range", "10.96.0.0/16", "--enable-aggregator-routing",
		"--tls-cert-file", crt, "--tls-private-key-file", key, "--token-auth-file", c.path("tokens.csv"),
		"--authorization-mode", "RBAC", "--kubelet-preferred-address-types", "InternalIP",
		"--service-account-issuer", "https://kubernetes.default.svc",
		"--service-account-key-file", key, "--service-account-signing-key-file", key)...); err != nil {
		return err
	}
	if err := c.await(ctx, "kube-apiserver", func(ctx context.Context) error {
		return c.Client.Discovery().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error()
	}); err != nil {
		return err
	}
	common := []string{"--kubeconfig", kubeconfig, "--secure-port", "0", "--leader-elect=false", "--kube-api-qps", "200", "--kube-api-burst", "400"}
	if err := c.daemon(ctx, "kube-scheduler", common...); err != nil {
		return err
	}
	if err := c.daemon(ctx, "kube-controller-manager", append(append(common, managerFlags...), "--root-ca-file", crt,
		"--service-account-private-key-file", key, "--use-service-account-credentials", "--flex-volume-plugin-dir", c.path("flex"))...); err != nil {
		return err
	}
	return c.await(ctx, "kube-controller-manager", func(ctx context.Context) error {
		_, err := c.Client.CoreV1().ServiceAccounts("default").Get(ctx, "default", metav1.GetOptions{})
		return err
	})
}

// daemon starts a pinned program that runs until the cluster stops.
func (c *Cluster) daemon(ctx context.Context, program string, args ...string) error {
	path, err := c.Programs.Path(ctx, program)
	if err != nil {
		return err
	}
	c.daemons[program] = c.host.command(context.WithoutCancel(ctx), path, args...)
	_, err = c.host.daemon(program, c.daemons[program])
	return err
}

func (c *Cluster) writeCredentials(address string) error {
	crt, key, err := cert.GenerateSelfSignedCertKey("localhost", []net.IP{net.ParseIP("127.0.0.1"), net.ParseIP(apiIP)}, nil)
	if err != nil {
		return err
	}
	exposed, err := c.host.expose(address)
	if err != nil {
		return err
	}
	token := rand.Text()
	if err := errors.Join(
		os.WriteFile(c.path("tls.crt"), crt, 0o600),
		os.WriteFile(c.path("tls.key"), key, 0o600),
		os.WriteFile(c.path("tokens.csv"), []byte(token+",admin,admin,system:masters\n"), 0o600),
		writeKubeconfig(c.path(innerKubeconfig), "https://"+address, crt, token),
		writeKubeconfig(c.Kubeconfig, "https://"+exposed, crt, token),
	); err != nil {
		return err
	}
	if c.Config, err = clientcmd.BuildConfigFromFlags("", c.Kubeconfig); err != nil {
		return err
	}
	c.Config.QPS = -1
	c.Client, err = kubernetes.NewForConfig(c.Config)
	return err
}

func writeKubeconfig(path, server string, ca []byte, token string) error {
	return clientcmd.WriteToFile(clientapi.Config{
		Clusters:       map[string]*clientapi.Cluster{"sandbox": {Server: server, CertificateAuthorityData: ca}},
		AuthInfos:      map[string]*clientapi.AuthInfo{"sandbox": {Token: token}},
		Contexts:       map[string]*clientapi.Context{"sandbox": {Cluster: "sandbox", AuthInfo: "sandbox"}},
		CurrentContext: "sandbox",
	}, path)
}
