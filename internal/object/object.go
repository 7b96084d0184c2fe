// Package object reduces an object's metadata to what Lockstep decides on.
package object

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lockstep-secrets/lockstep/api"
	dopplerapi "github.com/lockstep-secrets/lockstep/api/doppler/v1alpha1"
)

// Annotations that Helm reads or writes.
const (
	HelmRelease   = "meta.helm.sh/release-name"
	HelmNamespace = "meta.helm.sh/release-namespace"
	HelmHook      = "helm.sh/hook"
	HelmPolicy    = "helm.sh/resource-policy"
)

// Meta copies an object's identity, its controller, and the annotations that mean something to Lockstep.
// The others stay behind: kubectl keeps a whole Secret in one.
func Meta(o metav1.Object) metav1.ObjectMeta {
	meta := metav1.ObjectMeta{
		Namespace: o.GetNamespace(), Name: o.GetName(), UID: o.GetUID(), ResourceVersion: o.GetResourceVersion(), Generation: o.GetGeneration(),
		CreationTimestamp: o.GetCreationTimestamp(), DeletionTimestamp: o.GetDeletionTimestamp(), Annotations: Annotations(o.GetAnnotations()),
	}
	if owner := metav1.GetControllerOf(o); owner != nil {
		meta.OwnerReferences = []metav1.OwnerReference{*owner}
	}
	return meta
}

// Annotations keeps those that mean something to Lockstep.
func Annotations(all map[string]string) map[string]string {
	var kept map[string]string
	for key, value := range all {
		if strings.HasPrefix(key, api.Prefix) || strings.Contains(key, "reloader.stakater.com/") ||
			key == dopplerapi.Reload || key == HelmRelease || key == HelmHook {
			if kept == nil {
				kept = map[string]string{}
			}
			kept[key] = value
		}
	}
	return kept
}

// Written is the second in which a manager of one of the named fields last wrote the object, or else its creation.
// The API server leaves this time alone when an update only removes fields.
func Written(o metav1.Object, counts func(metav1.ManagedFieldsEntry) bool, fields ...string) time.Time {
	last := o.GetCreationTimestamp().Time
	for _, entry := range o.GetManagedFields() {
		if entry.Time == nil || entry.FieldsV1 == nil || !entry.Time.After(last) || !counts(entry) {
			continue
		}
		owned := entry.FieldsV1.GetRawBytes()
		if slices.ContainsFunc(fields, func(f string) bool { return bytes.Contains(owned, []byte(`"f:`+f+`":`)) }) {
			last = entry.Time.Time
		}
	}
	return last
}

// Anyone counts every write to the object itself, as opposed to its status.
func Anyone(entry metav1.ManagedFieldsEntry) bool { return entry.Subresource == "" }

// Sharpen narrows a whole-second time from the API to the latest instant that it can stand for.
func Sharpen(second, now time.Time) time.Time {
	if end := second.Add(time.Second - time.Nanosecond); end.Before(now) {
		return end
	}
	return now
}

// Noticed dates a change that has just been seen. The API's time counts if it has moved since the last change.
func Noticed(second, last, now time.Time) time.Time {
	if second.After(last) {
		return Sharpen(second, now)
	}
	return now
}

// Latest is the later of two times.
func Latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// Digest is a short unkeyed hash of a value's JSON form. It is never taken of a Secret's data.
func Digest[T any](value T) string {
	encoded, _ := json.Marshal(value) // API types and decoded JSON always encode
	sum := sha256.Sum256(encoded)
	return hex.EncodeToString(sum[:10])
}
