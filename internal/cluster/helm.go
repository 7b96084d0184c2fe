package cluster

import (
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/lockstep-secrets/lockstep/internal/intent"
	"github.com/lockstep-secrets/lockstep/internal/object"
	"github.com/lockstep-secrets/lockstep/internal/workload"
)

// Releases is what Helm is doing to a namespace.
type Releases struct {
	Deploys []*intent.Deploy
	Bad     []BadRecord
}

// Releases reads the deploys that may concern a workload: those in flight, and those that failed less than recent ago.
//
// It reads records by name wherever it can. A list costs the API server every Secret of the namespace, or else a wait for its own cache.
func (l *Look) Releases(ctx context.Context, w *workload.Workload, recent time.Duration) (all Releases, _ error) {
	releases := append(l.ownReleases(w), l.busyReleases(recent)...)
	if unnamed(w) {
		for _, namespace := range l.recordHomes() {
			records, err := once(l, "records/"+namespace, func() ([]*intent.Record, error) {
				return l.Records(ctx, namespace, "status in (pending-install,pending-upgrade,pending-rollback,failed)")
			})
			if err != nil {
				return all, err
			}
			for _, r := range records {
				if inFlight(r, recent) {
					releases = append(releases, releaseOf(r))
				}
			}
		}
	}
	found, err := each(distinct(releases), func(release types.NamespacedName) (Releases, error) {
		return once(l, "release/"+release.String(), func() (Releases, error) { return l.deploy(ctx, release, recent) })
	})
	for _, one := range found {
		all.Deploys, all.Bad = append(all.Deploys, one.Deploys...), append(all.Bad, one.Bad...)
	}
	return all, err
}

func distinct[T comparable](items []T) (unique []T) {
	for _, item := range items {
		if !slices.Contains(unique, item) {
			unique = append(unique, item)
		}
	}
	return unique
}

// unnamed reports whether a release may be behind a workload that does not show its name: one that an operator owns, or that could not be read.
func unnamed(w *workload.Workload) bool { return w.OwnerReferences != nil || w.Written.IsZero() }

func (l *Look) recordHomes() []string {
	return distinct(append([]string{l.namespace}, l.RecordNamespaces...))
}

// ownReleases lists where the release that a workload names may be stored.
func (l *Look) ownReleases(w *workload.Workload) (releases []types.NamespacedName) {
	if name := w.Annotations[object.HelmRelease]; intent.IsRelease(name) {
		for _, namespace := range l.recordHomes() {
			releases = append(releases, types.NamespacedName{Namespace: namespace, Name: name})
		}
	}
	return releases
}

// busyReleases lists the releases that the cache shows in flight.
func (l *Look) busyReleases(recent time.Duration) (releases []types.NamespacedName) {
	for _, namespace := range l.recordHomes() {
		for _, r := range l.Cache.records(namespace) {
			if inFlight(r, recent) && l.Cache.newest(releaseOf(r)).Revision == r.Revision {
				releases = append(releases, releaseOf(r))
			}
		}
	}
	return releases
}

func inFlight(r *intent.Record, recent time.Duration) bool {
	return r.Pending() || r.Failed() && time.Since(r.Modified) <= recent+time.Second
}

// deploy reads a release back to its deployed revision, if a newer one is in flight.
func (l *Look) deploy(ctx context.Context, release types.NamespacedName, recent time.Duration) (found Releases, _ error) {
	newest, err := l.newest(ctx, release)
	if err != nil || newest == nil || !inFlight(newest, recent) {
		return found, err
	}
	var revisions []intent.Revision
	for _, n := range l.Cache.revisionsFrom(release, newest.Revision) {
		r := newest
		if n != newest.Revision {
			if r, err = l.record(ctx, release, n); err != nil {
				return found, err
			}
		}
		if r == nil || r.Status == "superseded" {
			continue
		}
		read, err := l.Manifest(ctx, r)
		if apierrors.IsNotFound(err) {
			continue // Helm has just trimmed its history
		} else if err != nil {
			return found, err
		}
		if read.Bad != nil {
			found.Bad = []BadRecord{*read.Bad}
			break
		}
		if revisions = append(revisions, intent.Revision{Record: r, Manifest: read.Manifest}); r.Status == "deployed" {
			break
		}
	}
	if len(revisions) > 0 {
		found.Deploys = []*intent.Deploy{{Revision: revisions[0], Earlier: revisions[1:]}}
	}
	return found, nil
}

// newest finds a release's latest record, going up from the one that the cache has. It is nil if there is none.
func (l *Look) newest(ctx context.Context, release types.NamespacedName) (*intent.Record, error) {
	cached := l.Cache.newest(release).Revision
	var newest *intent.Record
	for n := cached + 1; ; n++ {
		next, err := l.record(ctx, release, n)
		if err != nil || next == nil && (newest != nil || cached == 0) {
			return newest, err
		} else if next == nil {
			break
		}
		newest = next
	}
	if r, err := l.record(ctx, release, cached); r != nil || err != nil {
		return r, err
	}
	// The release has been uninstalled since, and perhaps installed again.
	history, err := l.Records(ctx, release.Namespace, "name="+release.Name)
	if len(history) == 0 {
		return nil, err
	}
	return history[0], nil
}

// record reads the metadata of one revision. It is nil if there is none, or if the Secret of that name is something else.
func (l *Look) record(ctx context.Context, release types.NamespacedName, revision int) (*intent.Record, error) {
	o, err := l.Metadata.Resource(secrets).Namespace(release.Namespace).Get(ctx, intent.RecordName(release.Name, revision), metav1.GetOptions{})
	if err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	if r := intent.RecordOf(o); o.Labels["owner"] == "helm" && r.Revision == revision {
		return r, nil
	}
	return nil, nil
}
