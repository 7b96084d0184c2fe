package hold

import (
	"fmt"
	"slices"
	"time"

	"github.com/lockstep-secrets/lockstep/api"
	"github.com/lockstep-secrets/lockstep/internal/cluster"
	"github.com/lockstep-secrets/lockstep/internal/control"
	"github.com/lockstep-secrets/lockstep/internal/object"
	"github.com/lockstep-secrets/lockstep/internal/source"
	"github.com/lockstep-secrets/lockstep/internal/use"
	"github.com/lockstep-secrets/lockstep/internal/workload"
)

// pinWaits waits until a Secret's sources carry the revision that the pod expects.
func pinWaits(f *cluster.Facts, t control.Timing, secret, token string) []Wait {
	written, sources := f.Chain.Written(f.Pod), f.Sources[secret]
	pinned := slices.DeleteFunc(slices.Clone(sources), func(s *source.Source) bool { return s.Annotations[api.Revision] == "" })
	if len(pinned) == 0 {
		pinned = sources
	}
	awaited := "its source"
	if i := slices.IndexFunc(pinned, func(s *source.Source) bool { return s.Annotations[api.Revision] != token }); i >= 0 {
		if pinned[i].Annotations[api.Revision] != "" && pinned[i].Changed.After(written) {
			return nil // the source has moved on, and this is an old pin
		}
		awaited = pinned[i].String()
	} else if data := f.Data[use.Ref{Kind: use.Secret, Name: secret}]; len(pinned) > 0 || data != nil && data.Annotations[api.Revision] == token {
		return nil
	}
	return []Wait{{Secret: secret, Cause: fmt.Sprintf("the pod expects %s at revision %s", awaited, token), Until: written.Add(t.HoldTimeout)}}
}

// settleWaits gives a deployer that leaves no trace a moment to write the sources after the workload.
func settleWaits(f *cluster.Facts, t control.Timing, secret string) []Wait {
	top, written := f.Chain.Top(f.Pod), f.Chain.Written(f.Pod)
	if len(f.Sources[secret]) == 0 || t.Settle == 0 || f.ByHelm || top.Kind == workload.BarePod || top.Annotations[object.HelmHook] != "" {
		return nil
	}
	var changes []time.Time
	for _, sources := range f.Sources {
		for _, s := range sources {
			changes = append(changes, s.Changed)
		}
	}
	slices.SortFunc(changes, time.Time.Compare)
	last := written
	for _, changed := range changes {
		if changed.After(last) && (f.Pod.Held || changed.Sub(last) <= t.Settle) {
			last = changed
		}
	}
	until := last.Add(t.Settle)
	if limit := written.Add(t.HoldTimeout); limit.Before(until) {
		until = limit
	}
	return []Wait{{Secret: secret, Until: until, Guess: true, Cause: fmt.Sprintf("%s has just changed, and %s may be about to", top, f.Sources[secret][0])}}
}

// unconfirmedWaits covers a source that cannot say which generation it has written: after a change, its Secret gets a while to follow.
func unconfirmedWaits(f *cluster.Facts, t control.Timing, secret string) (waits []Wait) {
	data := f.Data[use.Ref{Kind: use.Secret, Name: secret}]
	for _, s := range f.Sources[secret] {
		if s.Phase == source.Unconfirmed && s.Generation > 1 && (data == nil || data.Changed.Before(s.Changed)) {
			waits = append(waits, Wait{Secret: secret, Until: s.Changed.Add(min(5*t.Settle, t.HoldTimeout)), Guess: true,
				Cause: fmt.Sprintf("%s has just changed, and the Secret has not", s)})
		}
	}
	return waits
}
