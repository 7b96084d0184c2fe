package check

import (
	"encoding/base64"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// vanishing finds the Secrets, and the keys, that the upgrade takes away.
func (l *life) vanishing(all *findings) {
	next := l.upgrade.objects
	for _, then := range l.older.objects.where(func(o *object) bool {
		return !o.isHook() && !o.isKept() && (o.data != nil || o.GetKind() == "SealedSecret")
	}) {
		namespace, name := then.GetNamespace(), then.GetName()
		now, users := next.twin(then), next.users(namespace, name)
		// A new version may retire a Secret, and any may give it a name that follows its content.
		retired := len(users) == 0 && !next.mention(name, next.makers(namespace, name)...) &&
			(l.Previous != nil || slices.ContainsFunc(next.secrets(), func(o *object) bool { return o.file == then.file && l.older.objects.twin(o) == nil }))
		switch successor := next.makers(namespace, name).first(func(o *object) bool { return !o.isHook() }); {
		case now != nil && !now.isHook():
			for _, key := range then.keys() {
				if l.Previous == nil && !slices.Contains(now.keys(), key) {
					all.add(vanishes, Error, then, name, key, "the install renders this key and the upgrade does not, so the first `helm upgrade` removes it")
				}
			}
		case successor != nil:
			all.add(vanishes, Note, successor, name, "", "the upgrade replaces %s by %s. Lockstep hands the Secret over in place; without it, Helm deletes the Secret", then, successor)
		case now != nil && !now.runsAt("post-upgrade"):
			all.add(vanishes, Error, now, name, "", "it was an ordinary object and is now a hook, so `helm upgrade` deletes it as one that the chart has dropped")
		case now == nil && !retired:
			all.add(vanishes, Error, then, name, "", "the install renders it and the upgrade does not, so the first `helm upgrade` deletes it%s", usedBy(users))
		}
	}
}

func usedBy(users objects) string {
	if len(users) == 0 {
		return ""
	}
	return ", while " + users[0].String() + " still needs it"
}

func valueIn(r objects, secret *object, key string) (string, bool) {
	if twin := r.twin(secret); twin != nil {
		value, ok := twin.data[key]
		return value, ok
	}
	return "", false
}

// changing finds the values that the upgrade alters.
func (l *life) changing(all *findings) {
	for _, now := range l.upgrade.objects.secrets().where(func(o *object) bool { return o.appliedBy("upgrade") && !o.isTransient() }) {
		name, then := now.GetName(), l.older.objects.twin(now)
		if then == nil || !slices.Contains(l.stored, then) {
			continue
		}
		// Helm deletes a hook before it makes it again.
		if then.secretType() != now.secretType() && !now.isHook() {
			all.add(immutable, Error, now, name, "", "the upgrade changes its type from %s to %s, which the API server refuses", then.secretType(), now.secretType())
		}
		for _, key := range slices.Sorted(maps.Keys(now.data)) {
			old, had := then.data[key]
			value := now.data[key]
			if then.Object["immutable"] == true && !now.isHook() && (!had || old != value) {
				all.add(immutable, Error, now, name, key, "it is immutable and the upgrade changes this key, which the API server refuses")
			}
			if !had || old == value || slices.Contains(now.malformed, key) {
				continue
			}
			again, _ := valueIn(l.upgradeAgain.objects, now, key)
			offline, rendersOffline := valueIn(l.offlineUpgrade.objects, now, key)
			olderAgain, _ := valueIn(l.olderAgain.objects, then, key)
			switch severity, remark := grade(old, value); {
			case again != value:
				all.add(regenerates, severity, now, name, key, "every `helm upgrade` and every sync gives it a new value%s", remark)
			case mangled(old, value):
				all.add(corrupts, Error, now, name, key, "the upgrade reuses the live value but alters it: its encoding, quotes or white space change")
			case l.Previous != nil && olderAgain == old:
				// The new version means to change it.
			case old == "":
				// The install left it for later.
			case l.Previous == nil && (!rendersOffline || offline != value) && slices.Contains(l.upgrade.calls, call{"Secret", name, true}):
				all.add(corrupts, Error, now, name, key, "the upgrade makes it from the live Secret, and it comes out different")
			default:
				all.add(regenerates, severity, now, name, key, "`helm upgrade` replaces the value that the install made%s", remark)
			}
		}
	}
}

func mangled(old, value string) bool {
	trim := func(s string) string { return strings.Trim(s, " \t\r\n\"'") }
	encode := func(s string) string { return base64.StdEncoding.EncodeToString([]byte(s)) }
	return old != "" && (trim(old) == trim(value) || trim(value) == encode(old) || encode(value) == old)
}

var salt = regexp.MustCompile(`(\$2a\$10\$)[A-Z2-7]{22}`)

// grade goes easier on a new salt or a new certificate than on a new password, which locks a program out of its own data.
func grade(old, value string) (Severity, string) {
	switch {
	case salt.ReplaceAllString(old, "$1") == salt.ReplaceAllString(value, "$1"):
		return Warning, ", though only its salt differs"
	case strings.Contains(old, "-----BEGIN "):
		return Warning, ", so whatever trusts the old certificate or key breaks"
	}
	return Error, ""
}

// changingOffline finds the values that differ between two renders with no cluster.
func (l *life) changingOffline(all *findings) {
	for _, secret := range l.offline.objects.secrets().where(func(o *object) bool { return (o.appliedBy("install") || o.appliedBy("upgrade")) && !o.isTransient() }) {
		for _, key := range slices.Sorted(maps.Keys(secret.data)) {
			again, ok := valueIn(l.offlineAgain.objects, secret, key)
			if !ok || again == secret.data[key] || slices.ContainsFunc(*all, func(f Finding) bool {
				return f.Rule == regenerates.Name && f.Secret == secret.GetName() && f.Key == key
			}) {
				continue
			}
			severity, remark := grade(secret.data[key], again)
			if secret.isHook() && l.Deployer == Any {
				severity = Warning // an install hook is Helm's own way to make a value once
			}
			all.add(regeneratesOffline, severity, secret, secret.GetName(), key,
				"Argo CD, Kustomize and `helm template` render an install with no cluster, so each sync gives it a new value%s", remark)
		}
	}
}

func malformed(all *findings, rendered objects) {
	for _, secret := range rendered.secrets() {
		for _, key := range secret.malformed {
			all.add(corrupts, Error, secret, secret.GetName(), key, "it is not base64 under data, or not a string, so the API server refuses the Secret")
		}
	}
}
