package cluster

import (
	"context"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/lockstep-secrets/lockstep/internal/policy"
	"github.com/lockstep-secrets/lockstep/internal/use"
	"github.com/lockstep-secrets/lockstep/internal/workload"
)

// Users lists the workloads that use a Secret, whether or not they have a pod just now.
func (l *Look) Users(ctx context.Context, secret string) ([]*workload.Workload, error) {
	ref := use.Ref{Kind: use.Secret, Name: secret}
	among := func(uses []use.Use) bool {
		return slices.ContainsFunc(uses, func(u use.Use) bool { return u.Ref == ref })
	}
	var users []*workload.Workload
	for _, store := range l.Cache.Workloads {
		users = append(users, store.Find(byUse, l.namespace+"/"+ref.String())...)
	}
	cronJobs, err := once(l, "cronjobs", func() (list batchv1.CronJobList, _ error) {
		err := l.List(ctx, &list, client.InNamespace(l.namespace))
		return list, err
	})
	if err != nil {
		return nil, err
	}
	for i := range cronJobs.Items {
		if w := workload.Of(&cronJobs.Items[i]); among(w.Uses) {
			users = append(users, w)
		}
	}
	for _, pod := range l.Cache.PodsIn(l.namespace) {
		chain := l.Cache.Chain(pod)
		if p := policy.Of(pod, chain, l.Cache.Namespace(l.namespace).Annotations); !pod.Active() || !among(p.Uses(pod)) {
			continue
		}
		if chain.Top(pod).ResourceVersion == "" {
			if chain, err = l.Chain(ctx, pod); err != nil {
				return nil, err
			}
		}
		users = append(users, chain.Top(pod))
	}
	slices.SortFunc(users, func(a, b *workload.Workload) int { return strings.Compare(a.String(), b.String()) })
	return slices.CompactFunc(users, func(a, b *workload.Workload) bool { return a.UID == b.UID }), nil
}
