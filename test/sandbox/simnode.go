package sandbox

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"
)

// simulatedNode stands in for a kubelet. A pod of the shell image runs nothing: its environment is
// resolved when it starts, and becomes its log. A pod of a loaded image runs as a local process.
type simulatedNode struct {
	images sync.Map // image -> binary
	routes sync.Map // pod's IP and port -> loopback address
	logs   sync.Map // namespace/name -> func() []byte
}

func newSimulatedNode() *simulatedNode { return &simulatedNode{} }

const egressConfig = `apiVersion: apiserver.k8s.io/v1beta1
kind: EgressSelectorConfiguration
egressSelections:
- name: cluster
  connection: {proxyProtocol: HTTPConnect, transport: {uds: {udsName: %q}}}
`

// flags sends the API server's calls to webhooks, Services and the node through a proxy of ours, which
// knows where each simulated pod really listens.
func (n *simulatedNode) flags(c *Cluster) (apiServer, controllerManager []string, err error) {
	socket, config := c.path("egress.sock"), c.path("egress.yaml")
	listener, err := c.host.listen("unix", socket)
	if err != nil {
		return nil, nil, err
	}
	go serve(listener, http.HandlerFunc(n.connect))
	return []string{"--egress-selector-config-file", config, "--disable-admission-plugins", "TaintNodesByCondition"},
		[]string{"--controllers", "*,-nodelifecycle"},
		os.WriteFile(config, fmt.Appendf(nil, egressConfig, socket), 0o600)
}

func (n *simulatedNode) connect(w http.ResponseWriter, r *http.Request) {
	address, ok := n.routes.Load(r.RequestURI)
	if !ok {
		http.Error(w, "no such pod", http.StatusBadGateway)
		return
	}
	pod, err := net.Dial("tcp", address.(string))
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	defer pod.Close()
	if caller, _, err := http.NewResponseController(w).Hijack(); err == nil {
		_, _ = io.WriteString(caller, "HTTP/1.1 200 OK\r\n\r\n")
		splice(caller, pod)
	}
}

func (n *simulatedNode) load(_ context.Context, _ *Cluster, image, binary string) error {
	n.images.Store(image, binary)
	return nil
}

func (n *simulatedNode) start(ctx context.Context, c *Cluster) error {
	if err := n.serveLogs(c); err != nil {
		return err
	}
	plenty := resource.MustParse("1T")
	room := corev1.ResourceList{corev1.ResourcePods: resource.MustParse("1M"), corev1.ResourceCPU: plenty, corev1.ResourceMemory: plenty}
	if _, err := c.Client.CoreV1().Nodes().Create(ctx, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: NodeName, Labels: map[string]string{corev1.LabelHostname: NodeName}},
		Status: corev1.NodeStatus{
			Capacity: room, Allocatable: room,
			Conditions:      []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
			Addresses:       []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: apiIP}},
			DaemonEndpoints: corev1.NodeDaemonEndpoints{KubeletEndpoint: corev1.DaemonEndpoint{Port: 10250}},
		},
	}, metav1.CreateOptions{}); err != nil {
		return err
	}

	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	c.host.closers = append(c.host.closers, closeFunc(cancel))
	pods := informers.NewSharedInformerFactoryWithOptions(c.Client, 0, informers.WithTweakListOptions(func(o *metav1.ListOptions) {
		o.FieldSelector = "spec.nodeName=" + NodeName
	})).Core().V1().Pods().Informer()
	// An informer calls one handler at a time, so this state needs no lock.
	running, count := map[string]*simulatedPod{}, 0
	observe := func(obj any) {
		pod := obj.(*corev1.Pod)
		p := running[string(pod.UID)]
		if p == nil {
			count++
			p = newSimulatedPod(ctx, c, n, pod, fmt.Sprintf("10.244.%d.%d", count/250, 1+count%250))
			running[string(pod.UID)] = p
		}
		if pod.DeletionTimestamp != nil {
			p.terminate()
		}
	}
	if _, err := pods.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    observe,
		UpdateFunc: func(_, obj any) { observe(obj) },
		DeleteFunc: func(obj any) {
			if pod, ok := obj.(*corev1.Pod); ok {
				running[string(pod.UID)].kill()
				delete(running, string(pod.UID))
			}
		},
	}); err != nil {
		return err
	}
	go pods.RunWithContext(ctx)
	return nil
}

// serveLogs answers the one call of the kubelet's API that `kubectl logs` needs.
func (n *simulatedNode) serveLogs(c *Cluster) error {
	pair, err := tls.LoadX509KeyPair(c.path("tls.crt"), c.path("tls.key"))
	if err != nil {
		return err
	}
	listener, err := c.host.listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	n.routes.Store(apiIP+":10250", listener.Addr().String())
	mux := http.NewServeMux()
	mux.HandleFunc("/containerLogs/{namespace}/{pod}/{container}", func(w http.ResponseWriter, r *http.Request) {
		read, ok := n.logs.Load(r.PathValue("namespace") + "/" + r.PathValue("pod"))
		if !ok {
			http.Error(w, "the container has not started", http.StatusBadRequest)
			return
		}
		_, _ = w.Write(read.(func() []byte)())
	})
	go serve(tls.NewListener(listener, &tls.Config{Certificates: []tls.Certificate{pair}}), mux)
	return nil
}

func serve(listener net.Listener, handler http.Handler) {
	_ = (&http.Server{Handler: handler, ReadHeaderTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0)}).Serve(listener) // until the listener closes
}

type closeFunc func()

func (f closeFunc) Close() error {
	f()
	return nil
}

// kill has nothing to do: the process of a pod that is gone is killed.
func (n *simulatedNode) kill(context.Context, *Cluster, *corev1.Pod) error { return nil }
