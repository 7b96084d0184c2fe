package cluster

import (
	"context"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lockstep-secrets/lockstep/internal/intent"
	"github.com/lockstep-secrets/lockstep/internal/object"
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
	Sources map[string][]*source.Source // by Secret
	Data    map[use.Ref]*stamp.Data     // nil for an object that does not exist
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
	f := &Facts{Pod: pod, Sources: map[string][]*source.Source{}, Data: map[use.Ref]*stamp.Data{}}
	var first errgroup.Group
	first.Go(func() (err error) { f.Releases, err = l.Releases(ctx, recent); return err })
	first.Go(func() (err error) { f.Chain, err = l.Chain(ctx, pod); return err })
	if err := first.Wait(); err != nil {
		return nil, err
	}
	f.Policy = policy.Of(pod, f.Chain, l.Cache.Namespace(l.namespace).Annotations)
	f.Uses = f.Policy.Uses(pod)

	type state struct {
		sources []*source.Source
		data    *stamp.Data
	}
	refs := use.Refs(f.Uses)
	states, err := each(refs, func(ref use.Ref) (s state, err error) {
		if ref.Kind == use.Secret {
			if s.sources, err = l.Sources(ctx, ref.Name); err != nil {
				return s, err
			}
		}
		s.data, err = l.Data(ctx, ref)
		return s, err
	})
	for i, ref := range refs {
		if f.Data[ref] = states[i].data; ref.Kind == use.Secret {
			f.Sources[ref.Name] = states[i].sources
		}
	}
	if top := f.Chain.Top(pod); top.Kind == workload.Deployment {
		f.OlderServes = slices.ContainsFunc(l.Cache.SetsOf(l.namespace, top.UID), func(set *workload.Workload) bool {
			return set.UID != f.Chain[0].UID && set.Ready > 0
		})
	}
	if top := f.Chain.Top(pod); time.Since(top.Written) < recent {
		f.ByHelm = l.writtenByHelm(top)
	}
	return f, err
}

// writtenByHelm may go by the cache: if that lags, the pod only waits out the settle time.
func (l *Look) writtenByHelm(w *workload.Workload) bool {
	release := w.Annotations[object.HelmRelease]
	return release != "" && slices.ContainsFunc(append([]string{l.namespace}, l.RecordNamespaces...), func(namespace string) bool {
		return slices.ContainsFunc(l.Cache.DataIn(namespace, use.Secret), func(d *stamp.Data) bool {
			return strings.HasPrefix(d.Name, intent.RecordPrefix+release+".v") && !d.Changed.Before(w.Written.Truncate(time.Second))
		})
	})
}
