package source

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/lockstep-secrets/lockstep/api"
)

func row(group, kind string, targets func(fields) []types.NamespacedName, progress func(fields) (Phase, string)) *Kind {
	return &Kind{GroupKind: schema.GroupKind{Group: group, Kind: kind}, Resource: strings.ToLower(kind) + "s", targets: targets, progress: progress}
}

// observed are the kinds that only other controllers write.
var observed = []*Kind{
	row("external-secrets.io", "ExternalSecret", externalTargets, externalProgress),
	row("cert-manager.io", "Certificate", named("spec.secretName"), func(f fields) (Phase, string) {
		phase, cause := f.verdict("Ready")
		// Ready is False all through an issuance. It has failed only once Issuing says so.
		if phase == Failed && f.condition("Issuing").text("status") != "False" {
			return Pending, ""
		}
		return phase, cause
	}),
	row("secrets.hashicorp.com", "VaultStaticSecret", named("spec.destination.name"), vaultProgress("Healthy")),
	row("secrets.hashicorp.com", "VaultDynamicSecret", named("spec.destination.name"), vaultProgress("Healthy", "SecretSynced")),
	row("secrets.hashicorp.com", "VaultPKISecret", named("spec.destination.name"), vaultProgress("Healthy")),
	row("isindir.github.com", "SopsSecret", sopsTargets, func(f fields) (Phase, string) {
		switch message := f.text("status.message"); {
		case f.at("spec.suspend") == true:
			return Current, ""
		case message == "":
			return Pending, ""
		case message == "Healthy":
			return Unconfirmed, ""
		}
		return Failed, seeStatus
	}),
	row("onepassword.com", "OnePasswordItem", nil, func(f fields) (Phase, string) { return f.condition("Ready").unconfirmed() }),
	row("secrets.infisical.com", "InfisicalSecret", func(f fields) []types.NamespacedName {
		targets := f.target("spec.managedSecretReference.secretNamespace", "spec.managedSecretReference.secretName")
		for _, item := range f.list("spec.managedKubeSecretReferences") {
			targets = append(targets, f.targetIn(item, "secretNamespace", "secretName")...)
		}
		return targets
	}, func(f fields) (Phase, string) {
		return f.condition("secrets.infisical.com/ReadyToSyncSecrets").unconfirmed()
	}),
	row("secrets.infisical.com", "InfisicalStaticSecret", func(f fields) (targets []types.NamespacedName) {
		for _, item := range f.list("spec.targets") {
			if item.text("kind") == "Secret" {
				targets = append(targets, f.targetIn(item, "namespace", "name")...)
			}
		}
		return targets
	}, func(f fields) (Phase, string) {
		if f.condition("secrets.infisical.com/LastSuccessfulReconcileAt").number("observedGeneration") == f.generation() {
			return Current, ""
		}
		return f.verdict("secrets.infisical.com/LastReconcileStatus")
	}),
}

func named(path string) func(fields) []types.NamespacedName {
	return func(f fields) []types.NamespacedName { return f.target("metadata.namespace", path) }
}

func externalTargets(f fields) []types.NamespacedName {
	if f.at("spec.target.manifest") != nil || f.text("spec.target.creationPolicy") == "None" {
		return nil
	}
	return []types.NamespacedName{{Namespace: f.text("metadata.namespace"), Name: cmp.Or(f.text("spec.target.name"), f.text("metadata.name"))}}
}

// externalProgress goes by syncedResourceVersion, which advances only on success and stays through a later outage.
func externalProgress(f fields) (Phase, string) {
	synced, policy := f.text("status.syncedResourceVersion"), cmp.Or(f.text("spec.refreshPolicy"), "Periodic")
	interval, err := time.ParseDuration(f.text("spec.refreshInterval"))
	once := policy == "CreatedOnce" || policy == "Periodic" && err == nil && interval == 0
	if once && synced != "" || strings.HasPrefix(synced, fmt.Sprint(f.generation(), "-")) {
		return Current, ""
	}
	if ready := f.condition("Ready"); ready.text("status") == "False" {
		return Failed, ready.cause()
	}
	return Pending, ""
}

// vaultProgress cannot go by lastGeneration alone, which a failure advances too.
func vaultProgress(conditions ...string) func(fields) (Phase, string) {
	return func(f fields) (Phase, string) {
		if f.number("status.lastGeneration") != f.generation() && f.condition("Healthy") == nil {
			return Pending, ""
		}
		for _, name := range conditions {
			if phase, cause := f.verdict(name); phase != Current && f.condition(name) != nil {
				return phase, cause
			}
		}
		if f.number("status.lastGeneration") != f.generation() {
			return Pending, ""
		}
		return Current, ""
	}
}

// sopsTargets finds only the names that are not encrypted, and those that an annotation gives.
func sopsTargets(f fields) (targets []types.NamespacedName) {
	names := strings.FieldsFunc(f.annotation(api.Makes), func(r rune) bool { return r == ',' || r == ' ' })
	for _, item := range f.list("spec.secretTemplates") {
		names = append(names, item.text("name"))
	}
	for _, name := range slices.DeleteFunc(names, func(name string) bool { return name == "" || strings.HasPrefix(name, "ENC[") }) {
		targets = append(targets, types.NamespacedName{Namespace: f.text("metadata.namespace"), Name: name})
	}
	return targets
}
