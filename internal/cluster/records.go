package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/lockstep-secrets/lockstep/internal/intent"
	"github.com/lockstep-secrets/lockstep/internal/stamp"
	"github.com/lockstep-secrets/lockstep/internal/use"
)

// MaxRevisions is how far back a release's history is read.
const MaxRevisions = 10

var secrets = corev1.SchemeGroupVersion.WithResource("secrets")

// BadRecord is a Helm record that cannot be read, and so is ignored.
type BadRecord struct {
	Record corev1.ObjectReference
	Cause  error
}

func (b BadRecord) String() string {
	return fmt.Sprintf("The Helm record %s is ignored: %v", b.Record.Name, b.Cause)
}

// secretData keeps the labels of a Helm record, so that the one watch of Secrets shows a deploy before what it writes.
func secretData(s *corev1.Secret) *stamp.Data {
	d := stamp.OfSecret(s)
	if s.Labels["owner"] == "helm" {
		d.Labels = s.Labels
	}
	return d
}

// recordKeys files a record under its release, and also under its namespace if it is pending or failed.
func recordKeys(d *stamp.Data) []string {
	if d.Labels == nil {
		return nil
	}
	r := intent.RecordOf(d)
	keys := []string{releaseOf(r).String()}
	if r.Unfinished() {
		keys = append(keys, r.Namespace)
	}
	return keys
}

func releaseOf(r *intent.Record) types.NamespacedName {
	return types.NamespacedName{Namespace: r.Namespace, Name: r.Release}
}

func (c *Cache) records(key string) (records []*intent.Record) {
	for _, d := range c.Data[use.Secret].Find(byRecord, key) {
		r := intent.RecordOf(d)
		r.Modified = d.Changed
		records = append(records, r)
	}
	return records
}

// newest is the latest record of a release. It has revision 0 if there is none.
func (c *Cache) newest(release types.NamespacedName) *intent.Record {
	return slices.MaxFunc(append(c.records(release.String()), &intent.Record{}), func(a, b *intent.Record) int { return cmp.Compare(a.Revision, b.Revision) })
}

// revisionsFrom lists the revisions worth reading, newest first: the last few, and then the deployed one, which Helm spares when it trims those after it.
func (c *Cache) revisionsFrom(release types.NamespacedName, newest int) []int {
	revisions := []int{newest}
	for n := newest - 1; n > max(newest-MaxRevisions, 0); n-- {
		revisions = append(revisions, n)
	}
	for _, r := range c.records(release.String()) {
		if r.Status == "deployed" && r.Revision <= newest-MaxRevisions {
			return append(revisions, r.Revision)
		}
	}
	return revisions
}

// Records lists the Helm records that match a label selector, newest first.
func (r *Reader) Records(ctx context.Context, namespace, selector string) ([]*intent.Record, error) {
	list, err := r.Metadata.Resource(secrets).Namespace(namespace).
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
