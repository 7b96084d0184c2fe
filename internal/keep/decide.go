// Package keep stops a Helm upgrade, a migration or a slip of the hand from taking away a Secret in use.
package keep

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/lockstep-secrets/lockstep/api"
	"github.com/lockstep-secrets/lockstep/internal/intent"
	"github.com/lockstep-secrets/lockstep/internal/object"
	"github.com/lockstep-secrets/lockstep/internal/source"
	"github.com/lockstep-secrets/lockstep/internal/use"
	"github.com/lockstep-secrets/lockstep/internal/words"
	"github.com/lockstep-secrets/lockstep/internal/workload"
)

// transition is a release on its way to a new revision.
type transition struct {
	record *intent.Record
	next   *intent.Manifest
	// earlier are the revisions whose objects may be live, newest first.
	earlier []*intent.Manifest
}

// provision is how a manifest brings a Secret about.
type provision struct {
	plain  bool
	source *source.Source
}

func provisionIn(secret types.NamespacedName, manifests ...*intent.Manifest) (p provision) {
	for _, m := range manifests {
		p.plain = p.plain || m.Objects[intent.SecretKey(secret.Namespace, secret.Name)] != nil
		if sources := m.Sources(secret); p.source == nil && len(sources) > 0 {
			p.source = sources[0]
		}
	}
	return p
}

// secrets lists those that the transition brings about in another way than before, or not at all.
func (t *transition) secrets() []types.NamespacedName {
	all := map[types.NamespacedName]bool{}
	manifests := append([]*intent.Manifest{t.next}, t.earlier...)
	for _, m := range manifests {
		for key, o := range m.Objects {
			if key.Kind == "Secret" {
				all[types.NamespacedName{Namespace: key.Namespace, Name: key.Name}] = true
			} else if o.Source != nil {
				for _, target := range o.Source.Targets {
					all[target] = true
				}
			}
		}
	}
	maps.DeleteFunc(all, func(secret types.NamespacedName, _ bool) bool {
		now := provisionIn(secret, t.next)
		return !slices.ContainsFunc(t.earlier, func(m *intent.Manifest) bool {
			then := provisionIn(secret, m)
			return then.plain != now.plain || (then.source == nil) != (now.source == nil)
		})
	})
	return slices.SortedFunc(maps.Keys(all), func(a, b types.NamespacedName) int { return strings.Compare(a.String(), b.String()) })
}

// stillUsed names what will use a Secret after the transition: the new manifest's objects, and the workloads outside the release.
func (t *transition) stillUsed(secret types.NamespacedName, live []*workload.Workload) (users []string) {
	for _, objects := range []map[intent.Key]*intent.Object{t.next.Objects, t.next.Hooks} {
		for key, o := range objects {
			if key.Namespace == secret.Namespace && slices.Contains(use.Secrets(o.Uses), secret.Name) {
				users = append(users, schema.ParseGroupKind(key.Kind).Kind+"/"+key.Name)
			}
		}
	}
	for _, w := range live {
		if !t.next.Has(w) && !slices.ContainsFunc(t.earlier, func(m *intent.Manifest) bool { return m.Has(w) }) {
			users = append(users, w.String())
		}
	}
	slices.Sort(users)
	return slices.Compact(users)
}

// plan is what to do to one Secret before Helm applies anything.
type plan struct {
	// spare makes Helm leave the Secret when it finds it dropped.
	spare bool
	// successor is the source that may take it over.
	successor *source.Source
	// dropped is the source that it must outlive.
	dropped *source.Source
	// restore gives it back to Helm as a plain Secret.
	restore bool
	// remove deletes it, for Helm to make again: Helm 3 fails a rollback that finds it there.
	remove bool
	// notice is for Helm's output.
	notice string
}

func (t *transition) decide(live *corev1.Secret, workloads []*workload.Workload) (p plan) {
	secret := types.NamespacedName{Namespace: live.Namespace, Name: live.Name}
	before, after := provisionIn(secret, t.earlier...), provisionIn(secret, t.next)
	kept := live.Annotations[api.Kept] == t.record.Release
	switch users := words.Few(t.stillUsed(secret, workloads)); {
	case after.plain:
		if after.source == nil {
			p.dropped = before.source
		}
		p.restore = kept || p.dropped != nil
		if p.restore && t.record.Status == "pending-rollback" && !t.next.Helm4 && !provisionIn(secret, t.earlier[0]).plain {
			p.remove = true
			p.notice = fmt.Sprintf("Secret %s is deleted for this rollback to make it again, because Helm 3 cannot roll back over it", live.Name)
		}
	case after.source != nil:
		if before.plain || kept {
			p.spare, p.successor = before.plain, after.source
		}
	case users == "":
	case before.source != nil && (owned(live, before.source) || !before.plain):
		p.spare, p.dropped = before.plain, before.source
		p.notice = fmt.Sprintf("this revision drops %s, but its Secret %s is kept, because it is still used by %s", before.source, live.Name, users)
	case before.plain && (kept || live.Annotations[object.HelmPolicy] != "keep"):
		p.spare = true
		p.notice = fmt.Sprintf("this revision drops Secret %s, but it is kept, because it is still used by %s", live.Name, users)
	}
	return p
}

func owns(s *source.Source) func(metav1.OwnerReference) bool {
	return func(ref metav1.OwnerReference) bool {
		return ref.Name == s.Name && schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind() == s.Kind.GroupKind
	}
}

func owned(secret *corev1.Secret, s *source.Source) bool {
	return slices.ContainsFunc(secret.OwnerReferences, owns(s))
}
