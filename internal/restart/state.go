package restart

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/lockstep-secrets/lockstep/internal/cluster"
	"github.com/lockstep-secrets/lockstep/internal/intent"
	"github.com/lockstep-secrets/lockstep/internal/policy"
	"github.com/lockstep-secrets/lockstep/internal/source"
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
	s := &State{
		Options: c.options, Timing: c.Timing, Key: &identity.Key, Installed: identity.Installed, Enforcing: c.Enforcing(),
		Data: map[use.Ref]*stamp.Data{}, Sources: map[string][]*source.Source{}, Last: c.ledger.get(t),
	}
	var err error
	if live {
		releases, err := look.Releases(ctx, 0)
		if s.Deploys = releases.Deploys; err != nil {
			return nil, err
		}
	}
	for _, pod := range c.pods(t) {
		m := Member{Pod: pod, Chain: c.Cache.Chain(pod)}
		// Nothing watches the kinds that are not built in.
		if live || t.UID != "" && cluster.Empty(t.Kind) == nil {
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
		s.Members = append(s.Members, m)
		for _, ref := range use.Refs(m.Uses) {
			if _, known := s.Data[ref]; !known && pod.Active() {
				if err := c.read(ctx, s, look, live, ref); err != nil {
					return nil, err
				}
			}
		}
	}
	if s.Top == nil {
		return nil, nil
	}
	return s, nil
}

func (c *controller) read(ctx context.Context, s *State, look *cluster.Look, live bool, ref use.Ref) (err error) {
	if !live {
		if s.Data[ref] = c.Cache.Data[ref.Kind].Get(s.Top.Namespace, ref.Name); ref.Kind == use.Secret {
			s.Sources[ref.Name] = c.Cache.Sources.Of(types.NamespacedName{Namespace: s.Top.Namespace, Name: ref.Name})
		}
		return nil
	}
	if ref.Kind == use.Secret {
		if s.Sources[ref.Name], err = look.Sources(ctx, ref.Name); err != nil {
			return err
		}
	}
	s.Data[ref], err = look.Data(ctx, ref)
	return err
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
