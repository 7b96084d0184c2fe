package restart

import (
	"context"
	"encoding/json"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/lockstep-secrets/lockstep/api"
	"github.com/lockstep-secrets/lockstep/internal/object"
)

// ledger keeps each workload's latest restart in a ConfigMap, so that a new leader has the same brakes on.
// Only the leader writes it, and so answers from memory.
type ledger struct {
	client    client.Client
	namespace string

	mu      sync.Mutex
	entries map[Target]Entry // nil until loaded
}

// load reads the ledger once, and returns its workloads that time.
func (l *ledger) load(ctx context.Context) (targets []Target, _ error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.entries != nil {
		return nil, nil
	}
	var list corev1.ConfigMapList
	if err := l.client.List(ctx, &list, client.InNamespace(l.namespace), client.MatchingLabels{api.Record: "restart"}); err != nil {
		return nil, err
	}
	l.entries = map[Target]Entry{}
	for _, item := range list.Items {
		if e, ok := parseEntry(item.Data["entry"]); ok {
			l.entries[e.Target], targets = e, append(targets, e.Target)
		}
	}
	return targets, nil
}

func parseEntry(text string) (e Entry, ok bool) {
	err := json.Unmarshal([]byte(text), &e)
	return e, err == nil && e.Version == entryVersion
}

func (l *ledger) get(t Target) Entry {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.entries[t]
}

// others sums up every restart but one workload's. Only those of its namespace can share a value with it.
func (l *ledger) others(t Target, timeout time.Duration, now time.Time) Tally {
	l.mu.Lock()
	defer l.mu.Unlock()
	tally := Tally{Balance: map[string]int{}}
	for _, e := range l.entries {
		if e.Target != t && (e.Outcome == Running || e.Target.Namespace == t.Namespace) {
			tally.add(e, timeout, now)
		}
	}
	return tally
}

// put stores an entry, or removes it if it is empty.
func (l *ledger) put(ctx context.Context, t Target, e Entry) error {
	encoded, err := json.Marshal(e)
	if err != nil {
		return err
	}
	stored := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: l.namespace, Name: "lockstep-restart-" + object.Digest(t), Labels: map[string]string{api.Record: "restart"}},
		Data:       map[string]string{"entry": string(encoded)},
	}
	if e.Version == 0 {
		err = client.IgnoreNotFound(l.client.Delete(ctx, stored))
	} else if err = l.client.Update(ctx, stored); apierrors.IsNotFound(err) {
		err = l.client.Create(ctx, stored)
	}
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.entries[t] = e; e.Version == 0 {
		delete(l.entries, t)
	}
	return nil
}
