package cluster

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/lockstep-secrets/lockstep/internal/source"
)

const (
	byTarget = "target"
	// syncPatience is how long one unreadable kind may keep the operator from being ready.
	syncPatience = 30 * time.Second
)

// Sources watches each kind of source for as long as its CRD is installed.
type Sources struct {
	clients *Clients
	crds    *Store[*Meta]
	// Trusted lists the namespaces whose sources count in other namespaces too.
	Trusted []string

	mu       sync.RWMutex
	since    time.Time // when the watches for the first list of CRDs had begun
	watches  map[*source.Kind]*sourceWatch
	handlers []func(Change[*source.Source])
}

type sourceWatch struct {
	*Store[*source.Source]
	resource schema.GroupVersionResource
	stop     context.CancelFunc
}

func newSources(c *Clients) *Sources {
	crds := c.Metadata.Resource(apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions"))
	return &Sources{clients: c, watches: map[*source.Kind]*sourceWatch{}, crds: NewStore(&cache.ListWatch{
		ListWithContextFunc:  func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) { return crds.List(ctx, o) },
		WatchFuncWithContext: crds.Watch,
	}, &metav1.PartialObjectMetadata{}, MetaOf, nil)}
}

// Run follows the CRDs until the context ends.
func (s *Sources) Run(ctx context.Context) {
	changed := make(chan struct{}, 1)
	s.crds.OnChange(func(Change[*Meta]) {
		select {
		case changed <- struct{}{}:
		default:
		}
	})
	go s.crds.Run(ctx)
	seen := map[*source.Kind]string{}
	for cache.WaitForCacheSync(ctx.Done(), s.crds.Synced) {
		var retry <-chan time.Time
		for _, kind := range source.Kinds {
			version := ""
			if crd := s.crds.Get("", kind.Resource+"."+kind.Group); crd != nil {
				version = crd.ResourceVersion
			}
			if version == seen[kind] {
				continue
			}
			if err := s.adjust(ctx, kind); err != nil {
				log.FromContext(ctx).Error(err, "cannot read a CRD", "kind", kind.Kind)
				retry = time.After(time.Second)
				continue
			}
			seen[kind] = version
		}
		s.mu.Lock()
		if s.since.IsZero() {
			s.since = time.Now()
		}
		s.mu.Unlock()
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-retry:
		}
	}
}

// adjust starts, moves or stops the watch of one kind.
func (s *Sources) adjust(ctx context.Context, kind *source.Kind) error {
	var crd apiextensionsv1.CustomResourceDefinition
	if err := s.clients.Get(ctx, client.ObjectKey{Name: kind.Resource + "." + kind.Group}, &crd); client.IgnoreNotFound(err) != nil {
		return err
	}
	resource := schema.GroupVersionResource{Group: kind.Group, Version: servedVersion(&crd), Resource: kind.Resource}
	s.mu.Lock()
	defer s.mu.Unlock()
	if w := s.watches[kind]; w != nil {
		if w.resource == resource {
			return nil
		}
		w.stop()
		delete(s.watches, kind)
	}
	if resource.Version == "" {
		return nil
	}
	objects := s.clients.Dynamic.Resource(resource)
	store := NewStore(&cache.ListWatch{
		ListWithContextFunc:  func(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) { return objects.List(ctx, o) },
		WatchFuncWithContext: objects.Watch,
	}, &unstructured.Unstructured{}, func(u *unstructured.Unstructured) *source.Source {
		read := s.read(kind, u)
		read.Inputs = nil
		return read
	}, map[string]Index[*source.Source]{byTarget: func(s *source.Source) (keys []string) {
		for _, target := range s.Targets {
			keys = append(keys, target.String())
		}
		return keys
	}})
	for _, handle := range s.handlers {
		store.OnChange(handle)
	}
	ctx, stop := context.WithCancel(ctx)
	s.watches[kind] = &sourceWatch{store, resource, stop}
	go store.Run(ctx)
	return nil
}

// read drops the targets that a tenant has no say over. Otherwise a source could hold the pods of any namespace.
func (s *Sources) read(kind *source.Kind, u *unstructured.Unstructured) *source.Source {
	read := kind.Read(u)
	if !slices.Contains(s.Trusted, read.Namespace) {
		read.Targets = slices.DeleteFunc(read.Targets, func(target types.NamespacedName) bool { return target.Namespace != read.Namespace })
	}
	return read
}

// servedVersion prefers the stored version, which needs no conversion webhook. It is empty until the CRD is established.
func servedVersion(crd *apiextensionsv1.CustomResourceDefinition) (version string) {
	if !slices.ContainsFunc(crd.Status.Conditions, func(c apiextensionsv1.CustomResourceDefinitionCondition) bool {
		return c.Type == apiextensionsv1.Established && c.Status == apiextensionsv1.ConditionTrue
	}) {
		return ""
	}
	for _, v := range crd.Spec.Versions {
		if v.Served && (v.Storage || version == "") {
			version = v.Name
		}
	}
	return version
}

// Synced reports whether the first list of each installed kind is in.
func (s *Sources) Synced() bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, w := range s.watches {
		if !w.Synced() && time.Since(s.since) < syncPatience {
			return false
		}
	}
	return !s.since.IsZero()
}

// OnChange is Store.OnChange for every kind, now and later.
func (s *Sources) OnChange(handle func(Change[*source.Source])) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.handlers = append(s.handlers, handle)
	for _, w := range s.watches {
		w.OnChange(handle)
	}
}

func (s *Sources) installed() map[*source.Kind]*sourceWatch {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return maps.Clone(s.watches)
}

// Of lists the sources of a Secret.
func (s *Sources) Of(secret types.NamespacedName) (all []*source.Source) {
	for _, w := range s.installed() {
		all = append(all, w.Find(byTarget, secret.String())...)
	}
	return all
}

// List lists the sources of one kind.
func (s *Sources) List(kind *source.Kind) []*source.Source {
	if w := s.installed()[kind]; w != nil {
		return w.List()
	}
	return nil
}
