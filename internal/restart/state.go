package restart

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/lockstep-secrets/lockstep/internal/cluster"
	"github.com/lockstep-secrets/lockstep/internal/intent"
	"github.com/lockstep-secrets/lockstep/internal/policy"
	"github.com/lockstep-secrets/lockstep/internal/stamp"
	"github.com/lockstep-secrets/lockstep/internal/use"
	"github.com/lockstep-secrets/lockstep/internal/workload"
)

// pods lists a workload's pods, in order of name.
func (c *controller) pods(t Target) []*workload.Pod {
	pods := c.Cache.PodsOf(t.Namespace, t.UID)
	if pod := c.Cache.Pods.Get(t.Namespace, t.Name); t.UID == "" && pod != nil {
		pods = append(pods, pod)
	}
	pods = slices.DeleteFunc(pods, func(p *workload.Pod) bool { return c.targetOfPod(p) != t })
	slices.SortFunc(pods, func(a, b *workload.Pod) int { return cmp.Compare(a.Name, b.Name) })
	return pods
}

func (c *controller) targetOfPod(p *workload.Pod) Target { return targetOf(c.Cache.Chain(p).Top(p)) }

// state gathers a workload's state: from the cache, or live if it is to be acted on. It is nil if there are no pods.
func (c *controller) state(ctx context.Context, t Target, live bool) (*State, error) {
	identity, look := c.Identity.Load(), c.Look(t.Namespace)
	s := &State{Options: c.options, Timing: c.Timing, Key: &identity.Key, Installed: identity.Installed, Enforcing: c.Enforcing(), Last: c.ledger.get(t)}
	pods := c.pods(t)
	if len(pods) == 0 {
		return nil, nil
	}
	// Records come before the workload, or a deploy could write it and finish in between, and seem not to have been.
	if live {
		releases, err := look.Releases(ctx, c.Cache.Chain(pods[0]).Top(pods[0]), 0)
		if s.Deploys = releases.Deploys; err != nil {
			return nil, err
		}
	}
	var uses []use.Use
	for _, pod := range pods {
		m := Member{Pod: pod, Chain: c.Cache.Chain(pod)}
		// Nothing watches the kinds that are not built in.
		if live || t.UID != "" && cluster.Empty(t.Kind) == nil {
			var err error
			if m.Chain, err = look.Chain(ctx, pod); err != nil {
				return nil, err
			}
		}
		if t.Kind == workload.Job {
			m.Chain = m.Chain[:1] // the cache knows nothing of its CronJob
		}
		if top := m.Chain.Top(pod); s.Top == nil || top.Name == t.Name {
			s.Top = top
		}
		m.Policy = policy.RestartOf(pod, m.Chain, c.Cache.Namespace(t.Namespace).Annotations, c.options.Peers)
		m.Uses = c.withNamed(m)
		if s.Members = append(s.Members, m); pod.Active() {
			uses = append(uses, m.Uses...)
		}
	}
	if !live {
		s.Used = c.Cache.Used(t.Namespace, use.Refs(uses))
		return s, nil
	}
	var err error
	s.Used, err = look.Used(ctx, use.Refs(uses))
	return s, err
}

// withNamed adds to a pod's uses the objects that only a list of names ties it to.
func (c *controller) withNamed(m Member) []use.Use {
	uses := m.Policy.Uses(m.Pod)
	referenced := use.Refs(use.Where(uses, stamp.Counts))
	for _, kind := range []use.Kind{use.Secret, use.ConfigMap} {
		if !m.Policy.HasNames(kind) {
			continue
		}
		for _, d := range c.Cache.DataIn(m.Namespace, kind) {
			if ref := d.Ref(); m.Policy.Names(ref) && !slices.Contains(referenced, ref) && ref != use.RootCA && !strings.HasPrefix(ref.Name, intent.RecordPrefix) {
				uses = append(uses, use.Use{Ref: ref, How: use.Declared})
			}
		}
	}
	return uses
}
