package restart

import (
	"flag"
	"fmt"
	"reflect"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/lockstep-secrets/lockstep/api"
	"github.com/lockstep-secrets/lockstep/internal/cluster"
	"github.com/lockstep-secrets/lockstep/internal/control"
	"github.com/lockstep-secrets/lockstep/internal/policy"
	"github.com/lockstep-secrets/lockstep/internal/source"
	"github.com/lockstep-secrets/lockstep/internal/stamp"
	"github.com/lockstep-secrets/lockstep/internal/use"
	"github.com/lockstep-secrets/lockstep/internal/workload"
)

var (
	now = time.Unix(1e9, 0)
	db  = use.Ref{Kind: use.Secret, Name: "db"}
	key = &stamp.Key{1}
)

func ago(seconds int) time.Time { return now.Add(-time.Duration(seconds) * time.Second) }

func secret(changed int, pairs ...string) *stamp.Data {
	d := &stamp.Data{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "db"}, Kind: use.Secret, Keys: map[string]stamp.Sum{}, Changed: ago(changed)}
	for pair := range slices.Chunk(pairs, 2) {
		d.Keys[pair[0]] = stamp.SumOf([]byte(pair[1]))
	}
	return d
}

// scene is a workload whose pods were stamped 110 s ago and started 100 s ago, with a=1 and b=1.
type scene struct {
	kind        string
	annotations map[string]string
	uses        []use.Use
	data        *stamp.Data
	pods        int
	edit        func(*State)
}

func (c scene) state() *State {
	top := &workload.Workload{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "app", UID: "top", ResourceVersion: "1", Generation: 1, Annotations: c.annotations},
		Kind: c.kind, Replicas: int32(c.pods), Observed: true, Template: "t", Written: ago(500)}
	s := &State{
		Options: Options{Peers: policy.Peers{Reloader: true}, BarePods: true, MaxConcurrent: 2, Backoff: 15 * time.Second, Timeout: 10 * time.Minute},
		Timing:  control.Timing{HoldTimeout: time.Minute, Settle: 2 * time.Second},
		Key:     key, Installed: ago(1000), Enforcing: true, Top: top, Used: cluster.Used{Data: map[use.Ref]*stamp.Data{db: c.data}},
	}
	for i := range c.pods {
		pod := &workload.Pod{Uses: c.uses, Lasting: true, Ready: true, ReadySince: ago(99), Starts: []workload.Start{{Container: "c", Env: ago(100), Volumes: ago(100)}}}
		pod.Namespace, pod.Name, pod.UID, pod.CreationTimestamp = "ns", fmt.Sprint("app-", i), types.UID(fmt.Sprint(i)), metav1.NewTime(ago(110))
		pod.Annotations = map[string]string{api.Stamp: stamp.Make(key, "ns", c.uses, map[use.Ref]*stamp.Data{db: secret(500, "a", "1", "b", "1")}, ago(110)).String()}
		chain := workload.Chain{top}
		if c.kind == workload.Deployment {
			chain = workload.Chain{{Kind: workload.ReplicaSet, Template: "t"}, top}
		}
		s.Members = append(s.Members, Member{Pod: pod, Chain: chain, Uses: c.uses, Policy: policy.RestartOf(pod, chain, nil, s.Peers)})
	}
	if c.edit != nil {
		c.edit(s)
	}
	return s
}

var (
	optIn   = map[string]string{api.Restart: "true"}
	keyA    = []use.Use{{Ref: db, Key: "a", Container: "c"}}
	allKeys = []use.Use{{Ref: db, Container: "c"}}
	changed = secret(50, "a", "2", "b", "1")
)

func outcome(p Plan) string {
	switch {
	case p.Victim != nil:
		return fmt.Sprint(p.Action, " ", p.Victim.Name)
	case p.Action != None:
		return string(p.Action)
	case p.Pods[0].Verdict.Stale:
		return p.Pods[0].Verdict.Reason
	case p.Pods[0].Stamp != "":
		return "restamp"
	}
	return "current"
}

func TestStaleness(t *testing.T) {
	unstamped := func(s *State) { delete(s.Members[0].Annotations, api.Stamp) }
	for name, c := range map[string]struct {
		want string
		uses []use.Use
		data *stamp.Data
		edit func(*State)
	}{
		"a used key":                   {"patch", keyA, changed, nil},
		"an unused key":                {"current", keyA, secret(50, "a", "1", "b", "2"), nil},
		"before the container started": {"restamp", keyA, secret(105, "a", "2"), nil},
		"in the second that it did":    {"patch", keyA, secret(100, "a", "2"), nil},
		"an undated removal":           {"patch", allKeys, secret(500, "a", "1"), nil},
		"a required key is gone":       {"current", keyA, secret(50, "b", "1"), nil},
		"a required Secret is gone":    {"current", keyA, nil, nil},
		"and another key changed":      {api.Waiting, append([]use.Use{{Ref: db, Key: "b", Container: "c"}}, keyA...), secret(50, "b", "2"), nil},
		"an optional Secret is gone": {"patch", []use.Use{{Ref: db, Container: "c", Optional: true}}, nil,
			func(s *State) { s.Members[0].Verdict.Since = ago(5) }},
		"a pull secret":               {"current", []use.Use{{Ref: db, How: use.Node}}, changed, nil},
		"not started yet":             {"current", keyA, changed, func(s *State) { s.Members[0].Starts = nil }},
		"a use was added":             {"restamp", keyA, secret(500, "a", "1", "b", "1"), func(s *State) { s.Members[0].Uses = allKeys }},
		"no stamp, changed since":     {"patch", keyA, changed, unstamped},
		"no stamp, changed before":    {"restamp", keyA, secret(100, "a", "2"), unstamped},
		"no stamp, installed since":   {"restamp", keyA, changed, func(s *State) { unstamped(s); s.Installed = ago(10) }},
		"the digest key is a new one": {"restamp", keyA, changed, func(s *State) { s.Key, s.Installed = &stamp.Key{2}, ago(10) }},
	} {
		if got := outcome(Decide(scene{workload.Deployment, optIn, c.uses, c.data, 1, c.edit}.state(), now)); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestWhatHappens(t *testing.T) {
	const deployment, set, stateful = workload.Deployment, workload.ReplicaSet, workload.StatefulSet
	value := key.Digest("ns", db, changed.Keys)
	reloader := func(pairs ...string) map[string]string {
		all := map[string]string{}
		for pair := range slices.Chunk(pairs, 2) {
			all[pair[0]+"reloader.stakater.com/"+pair[1]] = map[string]string{"auto": "true", "pause-period": "5m"}[pair[1]]
		}
		return all
	}
	replaced := func(s *State) { s.Members[1].Starts[0].Env, s.Members[1].Ready = ago(1), false }
	for name, c := range map[string]struct {
		want, kind  string
		annotations map[string]string
		edit        func(*State)
	}{
		"not opted in":             {api.NotOptedIn, deployment, nil, nil},
		"a Job":                    {api.NeverRestarted, workload.Job, optIn, nil},
		"a Rollout":                {"restart-at", workload.Rollout, optIn, nil},
		"a Rollout is restarting":  {api.Restarting, workload.Rollout, optIn, func(s *State) { s.Top.RestartAt = ago(5) }},
		"another controller":       {"evict app-1", "CloneSet.example.com", optIn, nil},
		"only for Reloader":        {api.NotOptedIn, "CloneSet.example.com", reloader("", "auto"), nil},
		"a ReplicaSet":             {"evict app-1", set, optIn, nil},
		"the unready pod first":    {"evict app-0", set, optIn, func(s *State) { s.Members[0].Ready = false }},
		"a replacement is unready": {api.Restarting, set, optIn, replaced},
		"a replacement is missing": {api.Restarting, set, optIn, func(s *State) { s.Top.Replicas = 3 }},
		"a rollout is under way":   {api.Restarting, deployment, optIn, func(s *State) { s.Top.Template = "newer" }},
		"a wedged StatefulSet":     {"evict app-1", stateful, optIn, func(s *State) { s.Top.Revision, s.Top.RestartedAt, s.Members[1].Ready = "new", "x", false }},
		"the patch was undone": {"evict app-1", deployment, optIn, func(s *State) {
			s.Top.Generation, s.Last = 3, Entry{Version: 1, Outcome: Running, Began: ago(9), Stepped: ago(9), Values: []string{value}, Token: "x", Generation: 1}
		}},
		"not quiet yet":  {api.Waiting, deployment, optIn, func(s *State) { s.Data[db] = secret(1, "a", "2") }},
		"never quiet":    {"patch", deployment, optIn, func(s *State) { s.Data[db], s.Members[0].Verdict.Since = secret(1, "a", "2"), ago(61) }},
		"a pause period": {api.Waiting, deployment, reloader("", "auto", "deployment.", "pause-period"), nil},
		"a source is pending": {api.Waiting, deployment, optIn, func(s *State) {
			s.Sources = map[string][]*source.Source{"db": {{Kind: source.Sealed, Phase: source.Pending, Changed: ago(5)}}}
		}},
		"audit":       {api.WouldRestart, deployment, optIn, func(s *State) { s.Enforcing = false }},
		"no slot":     {api.Waiting, deployment, optIn, func(s *State) { s.Others.Running = 2 }},
		"a bad value": {api.Braked, deployment, optIn, func(s *State) { s.Others.Balance = map[string]int{value: 1} }},
		"another one": {"patch", deployment, optIn, func(s *State) { s.Others.Balance = map[string]int{"other": 1} }},
		"a streak": {api.Braked, deployment, optIn, func(s *State) {
			s.Last = Entry{Version: 1, Outcome: Succeeded, Began: ago(60), Stepped: ago(60), Streak: 6}
		}},
	} {
		if got := outcome(Decide(scene{c.kind, c.annotations, keyA, changed, 2, c.edit}.state(), now)); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestProperties(t *testing.T) {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.checks", "2000")
	rapid.Check(t, func(t *rapid.T) {
		values := rapid.SampledFrom([]string{"1", "2"})
		a, b := values.Draw(t, "a"), values.Draw(t, "b")
		uses := rapid.SampledFrom([][]use.Use{keyA, allKeys, {{Ref: db, Key: "a", Container: "c", How: use.Volume}}}).Draw(t, "uses")
		kind := rapid.SampledFrom([]string{workload.Deployment, workload.StatefulSet, workload.ReplicaSet, workload.Job, workload.Rollout, "X.example.com"}).Draw(t, "kind")
		age, opted := rapid.IntRange(0, 109).Draw(t, "age"), rapid.Bool().Draw(t, "opted")
		s := scene{kind, map[string]string{api.Restart: fmt.Sprint(opted)}, uses, secret(age, "a", a, "b", b), rapid.IntRange(1, 4).Draw(t, "pods"), nil}.state()
		s.Others.Running = rapid.IntRange(0, 2).Draw(t, "running")
		anyGoing := false
		for _, m := range s.Members {
			if m.Ready = rapid.Bool().Draw(t, "ready"); rapid.IntRange(0, 5).Draw(t, "going") == 0 {
				m.DeletionTimestamp, anyGoing = &metav1.Time{}, true
			}
		}
		p := Decide(s, now)
		if !reflect.DeepEqual(p, Decide(s, now)) {
			t.Fatal("deciding changed the state")
		}
		stale := (a != "1" || b != "1" && uses[0].Key == "") && age <= 100
		allowed := stale && opted && kind != workload.Job && age >= 2 && s.Others.Running < 2
		if p.Action != None && !allowed || p.Action == Evict && anyGoing {
			t.Fatalf("%s, with no cause or against a brake", p.Action)
		}
		if allowed && !anyGoing && p.Action == None {
			t.Fatalf("nothing happens: %s", p.Note)
		}
		// Once the corrected stamps are written, there is nothing more to correct.
		for _, j := range p.Pods {
			if j.Verdict.Stale != (stale && (opted || uses[0].How != use.Volume)) {
				t.Fatalf("the verdict is %+v", j.Verdict)
			}
			if j.Stamp != "" {
				j.Annotations[api.Stamp] = j.Stamp
			}
		}
		if slices.ContainsFunc(Decide(s, now).Pods, func(j *Judgement) bool { return j.Stamp != "" }) {
			t.Fatal("a stamp is corrected twice")
		}
	})
}

// These texts are in clusters. If they no longer open, the version must change and a migration be written.
func TestFormat1(t *testing.T) {
	e, ok := parseEntry(`{"v":1,"target":{"namespace":"n","kind":"Deployment","name":"a","uid":"u"},"outcome":"failed","began":"2001-09-09T01:46:40Z",` +
		`"stepped":"2001-09-09T01:46:40Z","values":["x"],"sound":true,"streak":2,"token":"t","generation":3,"reverted":true,"evicted":"p","size":4}`)
	if want := (Entry{1, Target{"n", "Deployment", "a", "u"}, Failed, now.UTC(), now.UTC(), []string{"x"}, true, 2, "t", 3, true, "p", 4}); !ok || !reflect.DeepEqual(e, want) {
		t.Errorf("got %+v", e)
	}
	r, err := parsePodRecord(&corev1.Secret{Data: map[string][]byte{"record": []byte(`{"v":1,"uid":"u","successor":{"metadata":{"name":"p"}}}`)}})
	if err != nil || r.UID != "u" || r.Successor.Name != "p" || podRecordName(types.NamespacedName{Namespace: "n", Name: "p"}) != "lockstep-pod-15f51047e9eaeb082e89" {
		t.Errorf("got %+v, %v, %s", r, err, podRecordName(types.NamespacedName{Namespace: "n", Name: "p"}))
	}
}
