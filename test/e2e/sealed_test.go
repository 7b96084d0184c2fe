//go:build e2e

package e2e

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	sealedapi "github.com/lockstep-secrets/lockstep/api/sealed/v1alpha1"
)

func plain(name string, values text) string {
	return "apiVersion: v1\nkind: Secret\nmetadata: {name: " + name + "}\nstringData: " + asJSON(values) + "\n"
}

func TestKubesealScopes(t *testing.T) {
	s := shared(t)
	other := newSpace(t)
	for _, c := range []struct {
		scope            string
		renamed, carried corev1.ConditionStatus
	}{{"strict", "False", "False"}, {"namespace-wide", "True", "False"}, {"cluster-wide", "True", "True"}} {
		out := s.pipe(plain(c.scope, text{"V": c.scope}), "kubeseal", "--scope", c.scope)
		s.apply(out)
		s.awaitSynced(c.scope, corev1.ConditionTrue)
		s.awaitSecret(c.scope, text{"V": c.scope})
		s.awaitEvent("Unsealed", c.scope)

		o := parseSealed(s, out)
		o.Name = c.scope + "-renamed"
		s.apply(asJSON(o))
		s.awaitSynced(o.Name, c.renamed)
		o.Name, o.Namespace = c.scope, other.ns
		other.apply(asJSON(o))
		other.awaitSynced(o.Name, c.carried)
	}
}

func parseSealed(s *space, manifest string) *sealedapi.SealedSecret {
	s.Helper()
	var o sealedapi.SealedSecret
	s.ok(yaml.Unmarshal([]byte(manifest), &o))
	return &o
}
