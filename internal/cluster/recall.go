package cluster

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/lockstep-secrets/lockstep/internal/intent"
	"github.com/lockstep-secrets/lockstep/internal/object"
	"github.com/lockstep-secrets/lockstep/internal/source"
	"github.com/lockstep-secrets/lockstep/internal/use"
	"github.com/lockstep-secrets/lockstep/internal/workload"
)

// Recall is Facts in one round of requests, where nothing is going on.
//
// It takes the facts from the cache, and asks the API server about all of them at once. An object that still has its cached
// version also had it when the round began. So if all do, the facts were true at one instant, and the order of reads does not matter.
func (l *Look) Recall(ctx context.Context, pod *workload.Pod, recent time.Duration) (*Facts, error) {
	f := l.factsOf(pod, l.Cache.Chain(pod))
	top := f.Chain.Top(pod)
	// Beliefs about records come first, or one could rest on a revision that has come since the check for busy releases.
	beliefs := l.workloadBeliefs(top)
	if top.Written.IsZero() || unnamed(top) && time.Since(top.Written) < recent || len(l.busyReleases(recent)) > 0 {
		return l.Facts(ctx, pod, recent)
	}
	f.Used, f.ByHelm = l.Cache.Used(l.namespace, use.Refs(f.Uses)), l.writtenByHelm(top)
	for _, sources := range f.Sources {
		if slices.ContainsFunc(sources, (*source.Source).Owes) {
			return l.Facts(ctx, pod, recent)
		}
	}
	if _, err := each(append(beliefs, l.dataBeliefs(f.Used)...), func(b belief) (struct{}, error) { return struct{}{}, l.confirm(ctx, b) }); err != nil {
		return l.Facts(ctx, pod, recent)
	}
	return f, nil
}

// belief is what the cache says about one object.
type belief struct {
	resource        schema.GroupVersionResource
	namespace, name string
	// holds is given empty metadata for an object that does not exist.
	holds func(live *metav1.ObjectMeta) bool
}

func at(version string) func(*metav1.ObjectMeta) bool {
	return func(live *metav1.ObjectMeta) bool { return live.ResourceVersion == version }
}

var absent = at("")

func (l *Look) confirm(ctx context.Context, b belief) error {
	live, err := l.Metadata.Resource(b.resource).Namespace(b.namespace).Get(ctx, b.name, metav1.GetOptions{})
	if err != nil {
		live, err = &metav1.PartialObjectMetadata{}, client.IgnoreNotFound(err)
	}
	if err == nil && !b.holds(&live.ObjectMeta) {
		return errors.New("the cache lags")
	}
	return err
}

// workloadBeliefs are that a workload is as it was, but for its status, and that its release has no further revision.
func (l *Look) workloadBeliefs(w *workload.Workload) (beliefs []belief) {
	if w.Kind != workload.BarePod {
		resource := schema.FromAPIVersionAndKind(w.APIVersion, w.Kind).GroupVersion().WithResource(strings.ToLower(w.Kind) + "s")
		beliefs = append(beliefs, belief{resource, w.Namespace, w.Name, func(live *metav1.ObjectMeta) bool {
			return live.UID == w.UID && live.Generation == w.Generation && maps.Equal(object.Annotations(live.Annotations), w.Annotations)
		}})
	}
	for _, release := range l.ownReleases(w) {
		beliefs = append(beliefs, belief{secrets, release.Namespace, intent.RecordName(release.Name, l.Cache.newest(release).Revision+1), absent})
	}
	return beliefs
}

func (l *Look) dataBeliefs(u Used) (beliefs []belief) {
	watches := l.Cache.Sources.installed()
	for ref, d := range u.Data {
		b := belief{secrets.GroupVersion().WithResource(string(ref.Kind) + "s"), l.namespace, ref.Name, absent}
		if d != nil {
			b.holds = at(d.ResourceVersion)
		}
		beliefs = append(beliefs, b)
	}
	for secret, sources := range u.Sources {
		for kind, w := range watches {
			known := false
			for _, s := range sources {
				if s.Kind == kind {
					beliefs, known = append(beliefs, belief{w.resource, s.Namespace, s.Name, at(s.ResourceVersion)}), true
				}
			}
			// A new source cannot take a Secret from a live one. Only a SealedSecret can share it.
			if !known && kind.SameName() && (len(sources) == 0 || kind == source.Sealed) {
				beliefs = append(beliefs, belief{w.resource, l.namespace, secret, absent})
			}
		}
	}
	return beliefs
}
