package restart

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/lockstep-secrets/lockstep/internal/cluster"
	"github.com/lockstep-secrets/lockstep/internal/control"
	"github.com/lockstep-secrets/lockstep/internal/stamp"
	"github.com/lockstep-secrets/lockstep/internal/use"
	"github.com/lockstep-secrets/lockstep/internal/workload"
)

type controller struct {
	*control.Env
	options  Options
	ledger   *ledger
	replacer *replacer
	queue    control.Queue[Target]

	// turn is held from counting the free slots until one is taken.
	turn sync.Mutex
	// unindexed has, by namespace, the workloads that use objects which their pods' specs do not name.
	unindexed struct {
		sync.Mutex
		in map[string]map[Target]bool
	}
}

// AddTo registers the controllers that restart, and the webhook that tells them of a user's delete.
func AddTo(m manager.Manager, env *control.Env, o Options) error {
	c := &controller{Env: env, options: o, ledger: &ledger{client: env, namespace: env.Namespace},
		replacer: &replacer{Clients: env.Clients, namespace: env.Namespace, record: env.Events.Record}}
	c.unindexed.in = map[string]map[Target]bool{}
	env.Webhook(m.GetWebhookServer(), "cancel", c.replacer)
	return errors.Join(control.Loop[Target]{Name: "restart", Workers: 8, Watch: c.watch, Reconcile: c.reconcile}.AddTo(m), c.replacer.addTo(m, env.Cache))
}

func (c *controller) watch(queue control.Queue[Target]) {
	c.queue = queue
	wake := func(pods []*workload.Pod, backlog bool) {
		for _, pod := range pods {
			queue.Add(c.targetOfPod(pod), backlog)
		}
	}
	// A pass judges every pod of a workload, and each pod of a rollout brings several events. So the larger it is, the longer they are gathered.
	gather := func(t Target) {
		queue.AddAfter(t, time.Duration(len(c.Cache.PodsOf(t.Namespace, t.UID)))*time.Millisecond, false)
	}
	c.Cache.Pods.OnChange(func(change cluster.Change[*workload.Pod]) {
		if t := c.targetOfPod(change.Object); change.Backlog {
			queue.Add(t, true)
		} else {
			gather(t)
		}
	})
	for _, store := range c.Cache.Workloads {
		store.OnChange(func(change cluster.Change[*workload.Workload]) {
			if w := change.Object; !change.Backlog {
				gather(targetOf(w))
				if pods := c.Cache.PodsOf(w.Namespace, w.UID); metav1.GetControllerOfNoCopy(w) != nil && len(pods) > 0 {
					gather(c.targetOfPod(pods[0]))
				}
			}
		})
	}
	for _, store := range c.Cache.Data {
		store.OnChange(func(change cluster.Change[*stamp.Data]) {
			if d := change.Object; !change.Backlog {
				wake(c.Cache.PodsUsing(d.Namespace, d.Ref()), false)
				c.unindexed.Lock()
				defer c.unindexed.Unlock()
				for t := range c.unindexed.in[d.Namespace] {
					queue.Add(t, false)
				}
			}
		})
	}
	c.Cache.Namespaces.OnChange(func(change cluster.Change[*cluster.Meta]) {
		if !change.Backlog {
			wake(c.Cache.PodsIn(change.Object.Name), false)
		}
	})
	c.OnReset(func() { wake(c.Cache.Pods.List(), true) })
}

// track notes whether a workload must be woken by every change in its namespace, and reports whether that is new.
func (c *controller) track(t Target, s *State) bool {
	needed := s != nil && slices.ContainsFunc(s.Members, func(m Member) bool {
		return len(m.Policy.Declared) > 0 || m.Policy.HasNames(use.Secret) || m.Policy.HasNames(use.ConfigMap)
	})
	c.unindexed.Lock()
	defer c.unindexed.Unlock()
	targets := c.unindexed.in[t.Namespace]
	if needed == targets[t] {
		return false
	}
	switch {
	case needed && targets == nil:
		c.unindexed.in[t.Namespace] = map[Target]bool{t: true}
	case needed:
		targets[t] = true
	case len(targets) == 1:
		delete(c.unindexed.in, t.Namespace)
	default:
		delete(targets, t)
	}
	return needed
}

// reconcile decides from the cache, which costs no request. If that calls for any write, it decides again from live reads.
func (c *controller) reconcile(ctx context.Context, t Target) (time.Duration, error) {
	remembered, err := c.ledger.load(ctx)
	if err != nil {
		return 0, err
	}
	for _, target := range remembered {
		c.queue.Add(target, false)
	}
	var s *State
	if c.Selected(t.Namespace) {
		if s, err = c.state(ctx, t, false); err != nil {
			return 0, err
		}
	}
	if c.track(t, s) {
		c.queue.Add(t, false) // a change since the state was read has woken nothing
	}
	if s == nil || c.System(t.Namespace) && !slices.ContainsFunc(s.Members, func(m Member) bool { return m.Policy.OptedIn() }) {
		return c.retire(ctx, t)
	}
	c.reportProblems(s)
	plan := c.decide(s, t)
	if plan.writes(s) {
		if s, err = c.state(ctx, t, true); err != nil || s == nil || targetOf(s.Top) != t {
			return 0, err
		}
		if plan, err = c.carryOut(ctx, s, t); err != nil {
			return 0, err
		}
	}
	c.reportStep(s, &plan)
	if plan.Again == 0 && s.Last.Version != 0 && plan.Settled.Outcome != Failed {
		return c.forget(ctx, t)
	}
	return plan.Again, nil
}

func (c *controller) decide(s *State, t Target) Plan {
	now := time.Now()
	plan := Decide(s, now)
	// Most workloads are not due, and summing up the others is the costly part.
	if plan.Action != None {
		s.Others = c.ledger.others(t, s.Timeout, now)
		plan = Decide(s, now)
	}
	return plan
}

// retire frees the slot of a workload that is gone. One that is only between two pods keeps it.
func (c *controller) retire(ctx context.Context, t Target) (time.Duration, error) {
	e := c.ledger.get(t)
	if e.Version == 0 {
		return 0, nil
	}
	gone := c.Cache.Namespace(t.Namespace).DeletionTimestamp != nil || t.UID == "" && !c.replacer.pending(ctx, t)
	if store := c.Cache.Workloads[t.Kind]; store != nil {
		w := store.Get(t.Namespace, t.Name)
		gone = gone || w == nil || w.UID != t.UID || w.Replicas == 0
	}
	if gone {
		return 0, c.ledger.put(ctx, t, Entry{})
	}
	return c.forget(ctx, t)
}

// forget removes an entry once it is old.
func (c *controller) forget(ctx context.Context, t Target) (time.Duration, error) {
	if left := time.Until(c.ledger.get(t).Stepped.Add(max(memory, c.options.Timeout))); left > 0 {
		return left, nil
	}
	return 0, c.ledger.put(ctx, t, Entry{})
}
