package operator

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/lockstep-secrets/lockstep/internal/control"
	"github.com/lockstep-secrets/lockstep/internal/metrics"
	"github.com/lockstep-secrets/lockstep/internal/source"
)

func reportGauges(env *control.Env) {
	metrics.Report(func(set func(*prometheus.Desc, float64, ...string)) {
		held, stale, failing := map[string]float64{}, map[[2]string]float64{}, map[[2]string]float64{}
		var oldest, paused float64
		for _, pod := range env.Cache.Pods.List() {
			if pod.Held {
				held[pod.Namespace]++
				oldest = max(oldest, time.Since(pod.CreationTimestamp.Time).Seconds())
			} else if pod.Verdict.Stale && pod.Active() {
				stale[[2]string{pod.Namespace, pod.Verdict.Reason}]++
			}
		}
		for _, kind := range source.Kinds {
			for _, s := range env.Cache.Sources.List(kind) {
				if s.Phase == source.Failed {
					failing[[2]string{s.Namespace, kind.Kind}]++
				}
			}
		}
		for namespace, n := range held {
			set(metrics.HeldPods, n, namespace)
		}
		for labels, n := range stale {
			set(metrics.StalePods, n, labels[:]...)
		}
		for labels, n := range failing {
			set(metrics.FailingSources, n, labels[:]...)
		}
		if env.Paused() {
			paused = 1
		}
		set(metrics.OldestHold, oldest)
		set(metrics.Paused, paused)
	})
}
