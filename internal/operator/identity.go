package operator

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/lockstep-secrets/lockstep/api"
	"github.com/lockstep-secrets/lockstep/internal/cluster"
	"github.com/lockstep-secrets/lockstep/internal/control"
	"github.com/lockstep-secrets/lockstep/internal/stamp"
	"github.com/lockstep-secrets/lockstep/internal/use"
)

const identityName = "lockstep-key"

// ensureIdentity loads the digest key. If its Secret is gone it puts back the one in memory, or else makes a new one.
func ensureIdentity(ctx context.Context, env *control.Env) error {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: env.Namespace, Name: identityName}}
	err := env.Get(ctx, client.ObjectKeyFromObject(secret), secret)
	if apierrors.IsNotFound(err) {
		var key stamp.Key
		_, _ = rand.Read(key[:]) // it never fails
		if known := env.Identity.Load(); known != nil {
			key = known.Key
		}
		secret.Annotations, secret.Data, secret.Immutable = map[string]string{api.Format: "1"}, map[string][]byte{"key": key[:]}, new(true)
		if err = env.Create(ctx, secret); apierrors.IsAlreadyExists(err) {
			return ensureIdentity(ctx, env)
		}
	}
	if err != nil {
		return err
	}
	if len(secret.Data["key"]) != len(stamp.Key{}) || secret.Annotations[api.Format] != "1" {
		return fmt.Errorf("the Secret %s/%s is not a key of format 1: restore it from a backup, or delete it to get a new one", secret.Namespace, secret.Name)
	}
	identity := &control.Identity{Key: stamp.Key(secret.Data["key"]), Installed: secret.CreationTimestamp.Time}
	if last := env.Identity.Swap(identity); last != nil && last.Key != identity.Key {
		env.Reset()
	}
	return nil
}

// keepIdentity keeps every replica on the same key.
func keepIdentity(m manager.Manager, env *control.Env) error {
	return control.Loop[string]{
		Name: "key", Everywhere: true,
		Reconcile: func(ctx context.Context, _ string) (time.Duration, error) { return 0, ensureIdentity(ctx, env) },
		Watch: func(queue control.Queue[string]) {
			env.Cache.Data[use.Secret].OnChange(func(c cluster.Change[*stamp.Data]) {
				if c.Object.Namespace == env.Namespace && c.Object.Name == identityName {
					queue.Add(identityName, false)
				}
			})
		},
	}.AddTo(m)
}
