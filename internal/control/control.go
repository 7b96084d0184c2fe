// Package control has what the operator's controllers and webhooks share: settings, clients and queues.
package control

import (
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/lockstep-secrets/lockstep/api"
	"github.com/lockstep-secrets/lockstep/internal/cluster"
	"github.com/lockstep-secrets/lockstep/internal/event"
	"github.com/lockstep-secrets/lockstep/internal/stamp"
	"github.com/lockstep-secrets/lockstep/internal/use"
)

// Timing is how long Lockstep waits.
type Timing struct {
	HoldTimeout time.Duration
	Settle      time.Duration
}

// Env is the running operator.
type Env struct {
	*cluster.Reader
	Timing
	Events *event.Recorder

	Namespace string // the operator's own, where tenants cannot write
	Selector  labels.Selector
	Audit     bool

	Identity atomic.Pointer[Identity]

	mu     sync.Mutex
	resets []func()
}

// OnReset registers what to do when a change makes every earlier decision doubtful.
func (e *Env) OnReset(handle func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.resets = append(e.resets, handle)
}

// Reset announces such a change.
func (e *Env) Reset() {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, handle := range e.resets {
		handle()
	}
}

// Identity is what makes this installation itself.
type Identity struct {
	Key       stamp.Key
	Installed time.Time
}

// Key is the key of all stored digests.
func (e *Env) Key() *stamp.Key { return &e.Identity.Load().Key }

// Enforcing reports whether Lockstep acts, as opposed to only reporting.
func (e *Env) Enforcing() bool { return !e.Audit && !e.Paused() }

// Paused reports whether someone has run `lockstep pause`.
func (e *Env) Paused() bool {
	return e.Cache.Data[use.ConfigMap].Get(e.Namespace, api.PauseSwitch) != nil
}

// Selected reports whether Lockstep works in a namespace.
func (e *Env) Selected(namespace string) bool {
	return e.Selector.Matches(labels.Set(e.Cache.Namespace(namespace).Labels))
}

// System reports whether a namespace is one in which no pod is ever held.
func (e *Env) System(namespace string) bool {
	return namespace == metav1.NamespaceSystem || namespace == e.Namespace
}
