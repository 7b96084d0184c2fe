package cluster

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/lockstep-secrets/lockstep/internal/policy"
	"github.com/lockstep-secrets/lockstep/internal/source"
	"github.com/lockstep-secrets/lockstep/internal/stamp"
	"github.com/lockstep-secrets/lockstep/internal/use"
	"github.com/lockstep-secrets/lockstep/internal/workload"
)

// Facts is all that is known about one pod and what it uses.
type Facts struct {
	Pod    *workload.Pod
	Chain  workload.Chain
	Policy policy.Policy
	Uses   []use.Use
	Releases
	Used
	// OlderServes is whether an older ReplicaSet of the pod's Deployment has ready pods.
	OlderServes bool
	// ByHelm is whether the workload was last written by a Helm operation, which may have finished by now.
	ByHelm bool
}

// Facts reads the facts of a pod. recent is how long a failed Helm revision counts.
//
// The order is that of cause and effect: Helm's records, then a source, then its Secret. Read any other
// way, a deploy could move past each object just after it was read, and all would seem current.
func (l *Look) Facts(ctx context.Context, pod *workload.Pod, recent time.Duration) (*Facts, error) {
	chain, err := l.Chain(ctx, pod)
	if err != nil {
		return nil, err
	}
	f := l.factsOf(pod, chain)
	if f.Releases, err = l.Releases(ctx, chain.Top(pod), recent); err != nil {
		return nil, err
	}
	f.Used, err = l.Used(ctx, use.Refs(f.Uses))
	f.ByHelm = l.writtenByHelm(chain.Top(pod))
	return f, err
}

// factsOf has what follows from a pod's owners.
func (l *Look) factsOf(pod *workload.Pod, chain workload.Chain) *Facts {
	f := &Facts{Pod: pod, Chain: chain, Policy: policy.Of(pod, chain, l.Cache.Namespace(l.namespace).Annotations)}
	f.Uses = f.Policy.Uses(pod)
	if top := chain.Top(pod); top.Kind == workload.Deployment {
		f.OlderServes = slices.ContainsFunc(l.Cache.SetsOf(l.namespace, top.UID), func(set *workload.Workload) bool {
			return set.UID != chain[0].UID && set.Ready > 0
		})
	}
	return f
}

// writtenByHelm may go by the cache: if that lags, the pod only waits out the settle time.
func (l *Look) writtenByHelm(w *workload.Workload) bool {
	return slices.ContainsFunc(l.ownReleases(w), func(release types.NamespacedName) bool {
		return !l.Cache.newest(release).Modified.Before(w.Written.Truncate(time.Second))
	})
}

// Used is some Secrets and ConfigMaps, and where the Secrets come from.
type Used struct {
	Sources map[string][]*source.Source // by Secret
	Data    map[use.Ref]*stamp.Data     // nil for an object that does not exist
}

// Used reads objects live, each after its sources.
func (l *Look) Used(ctx context.Context, refs []use.Ref) (Used, error) {
	type state struct {
		sources []*source.Source
		data    *stamp.Data
	}
	states, err := each(refs, func(ref use.Ref) (s state, err error) {
		if ref.Kind == use.Secret {
			if s.sources, err = l.Sources(ctx, ref.Name); err != nil {
				return s, err
			}
		}
		s.data, err = l.Data(ctx, ref)
		return s, err
	})
	u := Used{map[string][]*source.Source{}, map[use.Ref]*stamp.Data{}}
	for i, ref := range refs {
		if u.Data[ref] = states[i].data; ref.Kind == use.Secret {
			u.Sources[ref.Name] = states[i].sources
		}
	}
	return u, err
}

// Used is Look.Used as the cache has it.
func (c *Cache) Used(namespace string, refs []use.Ref) Used {
	u := Used{map[string][]*source.Source{}, map[use.Ref]*stamp.Data{}}
	for _, ref := range refs {
		if ref.Kind == use.Secret {
			secret := types.NamespacedName{Namespace: namespace, Name: ref.Name}
			u.Sources[ref.Name] = sourcesOf(secret, c.Sources.Of(secret))
		}
		u.Data[ref] = c.Data[ref.Kind].Get(namespace, ref.Name)
	}
	return u
}
