package source

import (
	"strings"

	sealedapi "github.com/lockstep-secrets/lockstep/api/sealed/v1alpha1"
)

// Kinds is the table of sources.
var Kinds = []*Kind{Sealed}

// Sealed is the row for SealedSecret.
var Sealed = &Kind{
	GroupKind: sealedapi.GroupVersion.WithKind(sealedapi.Kind).GroupKind(), Resource: "sealedsecrets",
	inputs: []string{"spec.encryptedData", "spec.data", "spec.template.data", "spec.template.type"},
	progress: func(f fields) (Phase, string) {
		synced := f.condition(sealedapi.Synced)
		switch {
		case synced == nil || f.number("status.observedGeneration") != f.generation():
			return Pending, ""
		case synced.text("status") == "True":
			return Current, ""
		}
		return Failed, sealedCause(synced.text("message"))
	},
}

// sealedCause repeats only known phrases: the stock controller puts a template's error in the message, plaintext and all.
func sealedCause(message string) string {
	for _, phrase := range []string{"no key could decrypt secret", "already exists and is not managed by SealedSecret", "the target Secret is immutable"} {
		if strings.Contains(message, phrase) {
			return phrase
		}
	}
	return "its status says why"
}
