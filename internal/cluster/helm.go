package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/lockstep-secrets/lockstep/internal/intent"
)

// BadRecord is a Helm record that cannot be read, and so is ignored.
type BadRecord struct {
	Record corev1.ObjectReference
	Cause  error
}

func (b BadRecord) String() string {
	return fmt.Sprintf("The Helm record %s is ignored: %v", b.Record.Name, b.Cause)
}

// Releases is what Helm is doing to a namespace.
type Releases struct {
	Deploys []*intent.Deploy
	Bad     []BadRecord
}

// Releases reads the deploys in flight, and those that failed less than recent ago.
func (l *Look) Releases(ctx context.Context, recent time.Duration) (Releases, error) {
	return once(l, "releases", func() (all Releases, _ error) {
		namespaces := append([]string{l.namespace}, l.RecordNamespaces...)
		slices.Sort(namespaces)
		lists, err := each(slices.Compact(namespaces), func(namespace string) ([]*intent.Record, error) {
			return l.Records(ctx, namespace, "status in (pending-install,pending-upgrade,pending-rollback,failed)")
		})
		if err != nil {
			return all, err
		}
		seen := map[client.ObjectKey]bool{}
		for _, record := range slices.Concat(lists...) {
			release := client.ObjectKey{Namespace: record.Namespace, Name: record.Release}
			if seen[release] || record.Failed() && time.Since(record.Modified) > recent+time.Second {
				continue
			}
			seen[release] = true
			if err := l.addDeploy(ctx, &all, release); err != nil {
				return all, err
			}
		}
		return all, nil
	})
}

// addDeploy goes by the newest record of its own list: a retry may have begun since the release was found.
func (l *Look) addDeploy(ctx context.Context, all *Releases, release client.ObjectKey) error {
	history, err := l.Records(ctx, release.Namespace, "status!=superseded,name="+release.Name)
	if err != nil || len(history) == 0 || !history[0].Pending() && !history[0].Failed() {
		return err
	}
	var revisions []intent.Revision
	for _, r := range history[:min(len(history), 10)] {
		read, err := l.Manifest(ctx, r)
		if apierrors.IsNotFound(err) {
			continue // Helm has trimmed its history
		} else if err != nil {
			return err
		}
		if read.Bad != nil {
			all.Bad = append(all.Bad, *read.Bad)
			break
		}
		if revisions = append(revisions, intent.Revision{Record: r, Manifest: read.Manifest}); r.Status == "deployed" {
			break
		}
	}
	if len(revisions) > 0 {
		all.Deploys = append(all.Deploys, &intent.Deploy{Revision: revisions[0], Earlier: revisions[1:]})
	}
	return nil
}

// Records lists the Helm records that match a label selector, newest first.
func (r *Reader) Records(ctx context.Context, namespace, selector string) ([]*intent.Record, error) {
	list, err := r.Metadata.Resource(corev1.SchemeGroupVersion.WithResource("secrets")).Namespace(namespace).
		List(ctx, metav1.ListOptions{LabelSelector: "owner=helm," + selector})
	if err != nil {
		return nil, err
	}
	records := make([]*intent.Record, len(list.Items))
	for i := range list.Items {
		records[i] = intent.RecordOf(&list.Items[i])
	}
	slices.SortFunc(records, func(a, b *intent.Record) int { return cmp.Compare(b.Revision, a.Revision) })
	return records, nil
}

// Decoded is a record's manifest, or the reason why it has none.
type Decoded struct {
	Manifest *intent.Manifest
	Bad      *BadRecord
}

// decoding lets one record be unpacked at a time: that bounds memory, and the pods of a rollout all ask for the same one.
var decoding sync.Mutex

// Manifest reads a record's manifest, or remembers it.
func (r *Reader) Manifest(ctx context.Context, record *intent.Record) (Decoded, error) {
	key := string(record.UID) + "/" + record.ResourceVersion
	if known, ok := r.manifests.Get(key); ok {
		return known.(Decoded), nil
	}
	secret, err := r.Typed.CoreV1().Secrets(record.Namespace).Get(ctx, record.Name, metav1.GetOptions{})
	if err != nil {
		return Decoded{}, err
	}
	decoding.Lock()
	defer decoding.Unlock()
	if known, ok := r.manifests.Get(key); ok {
		return known.(Decoded), nil
	}
	var read Decoded
	if read.Manifest, err = intent.Decode(secret.Data["release"]); err != nil {
		read.Bad = &BadRecord{corev1.ObjectReference{APIVersion: "v1", Kind: "Secret", Namespace: record.Namespace, Name: record.Name, UID: record.UID}, err}
	}
	r.manifests.Add(key, read)
	return read, nil
}

// Decode unpacks a record that is not stored yet.
func (r *Reader) Decode(record *corev1.Secret) (*intent.Manifest, error) {
	decoding.Lock()
	defer decoding.Unlock()
	return intent.Decode(record.Data["release"])
}
