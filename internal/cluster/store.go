// Package cluster reads the cluster into the reduced types that decisions take: from watches that keep
// no values, and live from the API server where a cache must not be trusted.
package cluster

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metainternalversion "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/cache"
)

// Store watches one resource and keeps a reduced form T of each object.
type Store[T metav1.Object] struct {
	informer cache.SharedIndexInformer
}

// Change is one event of a watch. Old or New is nil for an object that came or went.
type Change[T metav1.Object] struct {
	Old, New T
	// Object is New, or else Old.
	Object T
	// Backlog marks an object that was there before the watch began.
	Backlog bool
}

// Index gives the keys under which an object can be found.
type Index[T metav1.Object] func(T) []string

type follower[T any] interface{ Follow(last T, now time.Time) }

// NewStore prepares a watch. Nothing but what reduce returns is ever stored.
func NewStore[O runtime.Object, T metav1.Object](watch cache.ListerWatcher, example O, reduce func(O) T, indexes map[string]Index[T]) *Store[T] {
	indexers := cache.Indexers{}
	for name, index := range indexes {
		indexers[name] = func(obj any) ([]string, error) { return index(obj.(T)), nil }
	}
	s := &Store[T]{cache.NewSharedIndexInformer(paged(watch, reduce), example, 0, indexers)}
	_ = s.informer.SetTransform(func(obj any) (any, error) { // it fails only once the informer runs
		switch obj := obj.(type) {
		case listed: // first, because it is also an O where that is an interface
			return s.Follow(obj.Object.(T)), nil
		case O:
			return s.Follow(reduce(obj)), nil
		}
		return obj, nil
	})
	return s
}

// listed lets a reduced object travel in a list.
type listed struct{ metav1.Object }

func (listed) GetObjectKind() schema.ObjectKind { return schema.EmptyObjectKind }
func (l listed) DeepCopyObject() runtime.Object { return l }

// paged reduces a list one page at a time. Where the API server cannot stream it, the whole of it, with
// every value, would otherwise be in memory at once.
func paged[O runtime.Object, T metav1.Object](watch cache.ListerWatcher, reduce func(O) T) cache.ListerWatcher {
	inner := cache.ToListerWatcherWithContext(watch)
	return &cache.ListWatch{WatchFuncWithContext: inner.WatchWithContext, ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
		all := &metainternalversion.List{}
		for options := (metav1.ListOptions{Limit: 250}); ; {
			page, err := inner.ListWithContext(ctx, options)
			if err != nil {
				return nil, err
			}
			list := page.(metav1.ListInterface)
			all.ResourceVersion, options.Continue = list.GetResourceVersion(), list.GetContinue()
			if err := meta.EachListItem(page, func(item runtime.Object) error {
				all.Items = append(all.Items, listed{reduce(item.(O))})
				return nil
			}); err != nil || options.Continue == "" {
				return all, err
			}
		}
	}}
}

// Follow lets a newly read object learn from the stored one when it last changed.
func (s *Store[T]) Follow(fresh T) T {
	if f, ok := any(fresh).(follower[T]); ok {
		f.Follow(s.Get(fresh.GetNamespace(), fresh.GetName()), time.Now())
	}
	return fresh
}

// Run watches until the context ends.
func (s *Store[T]) Run(ctx context.Context) { s.informer.RunWithContext(ctx) }

// Synced reports whether the first list is in.
func (s *Store[T]) Synced() bool { return s.informer.HasSynced() }

// Get returns an object, or nil.
func (s *Store[T]) Get(namespace, name string) T {
	obj, _, _ := s.informer.GetStore().GetByKey(cache.NewObjectName(namespace, name).String())
	found, _ := obj.(T)
	return found
}

// List returns every object.
func (s *Store[T]) List() []T { return typed[T](s.informer.GetStore().List()) }

// Find returns the objects under one key of an index.
func (s *Store[T]) Find(index, key string) []T {
	found, err := s.informer.GetIndexer().ByIndex(index, key)
	if err != nil {
		panic(err) // there is no such index
	}
	return typed[T](found)
}

// OnChange calls handle for each object that is there now, and then for each change.
func (s *Store[T]) OnChange(handle func(Change[T])) {
	_, _ = s.informer.AddEventHandler(cache.ResourceEventHandlerDetailedFuncs{ // it fails only once the informer has stopped
		AddFunc:    func(obj any, backlog bool) { handle(Change[T]{New: obj.(T), Object: obj.(T), Backlog: backlog}) },
		UpdateFunc: func(old, obj any) { handle(Change[T]{Old: old.(T), New: obj.(T), Object: obj.(T)}) },
		DeleteFunc: func(obj any) {
			if missed, ok := obj.(cache.DeletedFinalStateUnknown); ok {
				obj = missed.Obj
			}
			if old, ok := obj.(T); ok {
				handle(Change[T]{Old: old, Object: old})
			}
		},
	})
}

func typed[T any](objects []any) []T {
	all := make([]T, len(objects))
	for i, obj := range objects {
		all[i] = obj.(T)
	}
	return all
}
