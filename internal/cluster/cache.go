package cluster

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/lockstep-secrets/lockstep/internal/object"
	"github.com/lockstep-secrets/lockstep/internal/stamp"
	"github.com/lockstep-secrets/lockstep/internal/use"
	"github.com/lockstep-secrets/lockstep/internal/workload"
)

const (
	byOwner     = "owner"
	byNamespace = "namespace"
	byHeld      = "held"
	byUse       = "use"
	byRecord    = "record"
)

// Cache is the operator's picture of the cluster. It may lag.
type Cache struct {
	Data       map[use.Kind]*Store[*stamp.Data]
	Pods       *Store[*workload.Pod]
	Workloads  map[string]*Store[*workload.Workload]
	Namespaces *Store[*Meta]
	Sources    *Sources
}

// Meta is an object of which only the metadata matters.
type Meta struct{ metav1.ObjectMeta }

// MetaOf reduces an object to its metadata, labels included.
func MetaOf[O client.Object](o O) *Meta {
	m := &Meta{object.Meta(o)}
	m.Labels = o.GetLabels()
	return m
}

// NewCache prepares the watches.
func NewCache(c *Clients) *Cache {
	core, apps := c.Typed.CoreV1().RESTClient(), c.Typed.AppsV1().RESTClient()
	data := map[string]Index[*stamp.Data]{byNamespace: namespaceKey[*stamp.Data], byRecord: recordKeys}
	return &Cache{
		Data: map[use.Kind]*Store[*stamp.Data]{
			use.Secret:    NewStore(everywhere(core, "secrets"), &corev1.Secret{}, secretData, data),
			use.ConfigMap: NewStore(everywhere(core, "configmaps"), &corev1.ConfigMap{}, stamp.OfConfigMap, data),
		},
		Pods: NewStore(everywhere(core, "pods"), &corev1.Pod{}, workload.OfPod, map[string]Index[*workload.Pod]{
			byOwner: ownerKey[*workload.Pod], byNamespace: namespaceKey[*workload.Pod],
			byHeld: func(p *workload.Pod) []string {
				if p.Held {
					return []string{p.Namespace, metav1.NamespaceAll}
				}
				return nil
			},
			byUse: func(p *workload.Pod) []string { return useKeys(p.Namespace, p.Uses) },
		}),
		Workloads: map[string]*Store[*workload.Workload]{
			workload.Deployment:            workloads(apps, "deployments", &appsv1.Deployment{}),
			workload.StatefulSet:           workloads(apps, "statefulsets", &appsv1.StatefulSet{}),
			workload.DaemonSet:             workloads(apps, "daemonsets", &appsv1.DaemonSet{}),
			workload.ReplicaSet:            workloads(apps, "replicasets", &appsv1.ReplicaSet{}),
			workload.ReplicationController: workloads(core, "replicationcontrollers", &corev1.ReplicationController{}),
		},
		Namespaces: NewStore(everywhere(core, "namespaces"), &corev1.Namespace{}, MetaOf, nil),
		Sources:    newSources(c),
	}
}

func everywhere(api cache.Getter, resource string) cache.ListerWatcher {
	return cache.NewListWatchFromClient(api, resource, metav1.NamespaceAll, fields.Everything())
}

func workloads(api cache.Getter, resource string, example client.Object) *Store[*workload.Workload] {
	type indexes = map[string]Index[*workload.Workload]
	return NewStore(everywhere(api, resource), example, func(o client.Object) *workload.Workload { return workload.Of(o) }, indexes{
		byOwner: ownerKey[*workload.Workload],
		byUse:   func(w *workload.Workload) []string { return useKeys(w.Namespace, w.Uses) },
	})
}

func ownerKey[T metav1.Object](o T) []string {
	if owner := metav1.GetControllerOfNoCopy(o); owner != nil {
		return []string{o.GetNamespace() + "/" + string(owner.UID)}
	}
	return nil
}

func namespaceKey[T metav1.Object](o T) []string { return []string{o.GetNamespace()} }

func useKeys(namespace string, uses []use.Use) (keys []string) {
	for _, ref := range use.Refs(uses) {
		keys = append(keys, namespace+"/"+ref.String())
	}
	return keys
}

type watcher interface {
	Run(context.Context)
	Synced() bool
}

func (c *Cache) watchers() []watcher {
	all := []watcher{c.Pods, c.Namespaces, c.Sources}
	for _, s := range c.Data {
		all = append(all, s)
	}
	for _, s := range c.Workloads {
		all = append(all, s)
	}
	return all
}

// Run starts the watches, which last as long as the context.
func (c *Cache) Run(ctx context.Context) {
	for _, w := range c.watchers() {
		go w.Run(ctx)
	}
}

// Synced reports whether every first list is in.
func (c *Cache) Synced() bool {
	return !slices.ContainsFunc(c.watchers(), func(w watcher) bool { return !w.Synced() })
}

// Held lists the held pods of a namespace, or of all.
func (c *Cache) Held(namespace string) []*workload.Pod { return c.Pods.Find(byHeld, namespace) }

// PodsIn lists the pods of a namespace.
func (c *Cache) PodsIn(namespace string) []*workload.Pod { return c.Pods.Find(byNamespace, namespace) }

// DataIn lists the Secrets or the ConfigMaps of a namespace.
func (c *Cache) DataIn(namespace string, kind use.Kind) []*stamp.Data {
	return c.Data[kind].Find(byNamespace, namespace)
}

// PodsUsing lists the pods whose spec names an object.
func (c *Cache) PodsUsing(namespace string, ref use.Ref) []*workload.Pod {
	return c.Pods.Find(byUse, namespace+"/"+ref.String())
}

// PodsOf lists the pods of an owner, and of its ReplicaSets and ReplicationControllers.
func (c *Cache) PodsOf(namespace string, owner types.UID) []*workload.Pod {
	pods := c.Pods.Find(byOwner, namespace+"/"+string(owner))
	for _, set := range c.SetsOf(namespace, owner) {
		pods = append(pods, c.Pods.Find(byOwner, namespace+"/"+string(set.UID))...)
	}
	return pods
}

// SetsOf lists the ReplicaSets and ReplicationControllers of an owner.
func (c *Cache) SetsOf(namespace string, owner types.UID) []*workload.Workload {
	key := namespace + "/" + string(owner)
	return append(c.Workloads[workload.ReplicaSet].Find(byOwner, key), c.Workloads[workload.ReplicationController].Find(byOwner, key)...)
}

// Chain finds a pod's owners. One of a kind that is not watched is known by its reference alone.
func (c *Cache) Chain(pod *workload.Pod) workload.Chain {
	chain, _ := workload.Climb(pod, func(ref *metav1.OwnerReference) (*workload.Workload, error) { // never fails
		if store := c.Workloads[workload.KindOf(ref.APIVersion, ref.Kind)]; store != nil {
			return store.Get(pod.Namespace, ref.Name), nil
		}
		return nil, nil
	})
	return chain
}

// Namespace returns a namespace's metadata, which is empty if it is not known yet.
func (c *Cache) Namespace(name string) *Meta {
	if namespace := c.Namespaces.Get("", name); namespace != nil {
		return namespace
	}
	return &Meta{}
}
