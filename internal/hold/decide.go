// Package hold keeps a pod from starting while a Secret that it uses is about to change.
package hold

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/lockstep-secrets/lockstep/internal/cluster"
	"github.com/lockstep-secrets/lockstep/internal/control"
	"github.com/lockstep-secrets/lockstep/internal/policy"
	"github.com/lockstep-secrets/lockstep/internal/source"
	"github.com/lockstep-secrets/lockstep/internal/use"
	"github.com/lockstep-secrets/lockstep/internal/workload"
)

// Wait is one reason for a pod to wait.
type Wait struct {
	Secret string
	Cause  string
	// Until is when the wait gives way.
	Until time.Time
	// Stalled says why the wait never gives way, if it does not.
	Stalled string
	Failed  bool
	// Guess marks a wait for something that may never come, so that its end is no failure.
	Guess bool
}

func (w Wait) String() string { return fmt.Sprintf("Secret %s: %s", w.Secret, w.Cause) }

// Verdict is what a pod waits for, and what it has given up waiting for.
type Verdict struct {
	Waits, GaveUp []Wait
}

// Held reports whether the pod is to wait.
func (v Verdict) Held() bool { return len(v.Waits) > 0 }

// Decide says whether a pod may start.
func Decide(f *cluster.Facts, t control.Timing, now time.Time) (v Verdict) {
	if f.Policy.Hold == policy.Never || f.Pod.Bound {
		return v
	}
	for _, secret := range use.Secrets(f.Uses) {
		for _, w := range slices.Concat(sourceWaits(f, t, secret), unconfirmedWaits(f, t, secret), intentWaits(f, t, secret)) {
			if w.Stalled != "" || now.Before(w.Until) {
				v.Waits = append(v.Waits, w)
			} else if !w.Guess {
				v.GaveUp = append(v.GaveUp, w)
			}
		}
	}
	return v
}

// sourceWaits has a wait for each source that has not written its latest generation.
func sourceWaits(f *cluster.Facts, t control.Timing, secret string) (waits []Wait) {
	for _, s := range f.Sources[secret] {
		w := Wait{Secret: secret, Until: s.Changed.Add(t.HoldTimeout), Failed: s.Phase == source.Failed}
		if !s.Owes() {
			continue
		}
		if w.Cause = fmt.Sprintf("%s has not written generation %d yet", s, s.Generation); w.Failed {
			w.Cause = fmt.Sprintf("%s has failed (%s)", s, s.Cause)
		}
		switch {
		case f.Policy.Hold == policy.Strict:
			w.Stalled = "its hold is strict"
		case w.Failed && f.Chain.Superseded(f.Pod):
			w.Until = time.Time{} // it was never meant for this template
		case rolloutCanStall(f, s, t):
			w.Stalled = "the older ReplicaSet still serves"
		}
		waits = append(waits, w)
	}
	return waits
}

// rolloutCanStall reports whether a source changed with a rollout that costs nothing while it waits.
func rolloutCanStall(f *cluster.Facts, s *source.Source, t control.Timing) bool {
	if f.Chain.Top(f.Pod).Kind != workload.Deployment || !f.OlderServes || f.Chain.Superseded(f.Pod) {
		return false
	}
	set := f.Chain[0]
	return !set.Reused && s.Changed.After(set.CreationTimestamp.Add(-t.HoldTimeout))
}

// intentWaits has a wait for each change to the Secret that a deploy has yet to make.
func intentWaits(f *cluster.Facts, t control.Timing, secret string) (waits []Wait) {
	if f.Chain.Superseded(f.Pod) {
		return nil
	}
	top, written := f.Chain.Top(f.Pod), f.Chain.Written(f.Pod)
	data := f.Data[use.Ref{Kind: use.Secret, Name: secret}]
	token, exact := f.Policy.Pins[secret]
	if exact {
		waits = pinWaits(f, t, secret, token)
	}
	for _, d := range f.Deploys {
		at, wrote := d.Wrote(top, written)
		if !wrote {
			continue
		}
		exact = true
		if awaited := d.Awaits(types.NamespacedName{Namespace: f.Pod.Namespace, Name: secret}, data, f.Sources[secret], at); awaited != "" {
			waits = append(waits, Wait{Secret: secret, Cause: fmt.Sprintf("%s has yet to apply %s", d.Record, awaited), Until: at.Add(t.HoldTimeout)})
		}
	}
	if !exact {
		return settleWaits(f, t, secret)
	}
	return waits
}

// describe puts waits into one sentence, the gravest first.
func describe(waits []Wait) string {
	var failed, rest []string
	for _, w := range waits {
		if w.Failed {
			failed = append(failed, w.String())
		} else {
			rest = append(rest, w.String())
		}
	}
	all := append(failed, rest...)
	if len(all) > 3 {
		all = append(all[:3], fmt.Sprintf("and %d more", len(all)-3))
	}
	return strings.Join(all, "; ")
}
