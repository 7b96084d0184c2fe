package keep

import (
	"bytes"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lockstep-secrets/lockstep/api"
	sealedapi "github.com/lockstep-secrets/lockstep/api/sealed/v1alpha1"
	"github.com/lockstep-secrets/lockstep/internal/object"
	"github.com/lockstep-secrets/lockstep/internal/source"
	"github.com/lockstep-secrets/lockstep/internal/stamp"
)

// edit gives a Secret's metadata as the plan wants it. It never touches the data.
func (p plan) edit(live *corev1.Secret, release string, key *stamp.Key, served []*source.Kind) *corev1.Secret {
	s := live.DeepCopy()
	set := func(name, value string) { metav1.SetMetaDataAnnotation(&s.ObjectMeta, name, value) }
	if p.spare {
		set(object.HelmPolicy, "keep")
		set(api.Kept, release)
	}
	if p.successor != nil {
		delete(s.Annotations, api.Outlives)
		if slices.Contains(served, p.successor.Kind) {
			set(api.Successor, p.successor.Fingerprint(key))
		} else if p.successor.Kind == source.Sealed {
			set(sealedapi.Managed, "true")
		}
	}
	if p.dropped != nil {
		set(api.Kept, release)
		if i := slices.IndexFunc(s.OwnerReferences, owns(p.dropped)); i >= 0 {
			set(api.Outlives, string(s.OwnerReferences[i].UID))
			s.OwnerReferences = slices.Delete(s.OwnerReferences, i, i+1)
		}
	}
	if p.restore {
		for _, name := range []string{object.HelmPolicy, api.Kept, api.Successor, api.Baseline, api.Rotations} {
			delete(s.Annotations, name)
		}
		if p.dropped != nil {
			delete(s.Annotations, sealedapi.Managed)
		}
		// Helm 4 would refuse to change a value that the source's controller has written. An empty entry clears the list.
		s.ManagedFields = slices.DeleteFunc(s.ManagedFields, func(e metav1.ManagedFieldsEntry) bool {
			return e.Operation == metav1.ManagedFieldsOperationUpdate && e.FieldsV1 != nil && bytes.Contains(e.FieldsV1.GetRawBytes(), []byte(`"f:data"`))
		})
		if len(s.ManagedFields) == 0 {
			s.ManagedFields = []metav1.ManagedFieldsEntry{{}}
		}
	}
	return s
}
