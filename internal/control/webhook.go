package control

import (
	"crypto/subtle"
	"encoding/hex"
	"net/http"

	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

// WebhookPath ends in a token that only the webhook configuration has. The API server presents no
// certificate by default, and without the token any pod could send a request in an admin's name.
func (e *Env) WebhookPath(name string) string {
	return "/" + name + "/" + hex.EncodeToString(e.Key().Derive("webhook", name)[:16])
}

// Webhook serves a handler at its WebhookPath.
func (e *Env) Webhook(server webhook.Server, name string, handler admission.Handler) {
	hook := &webhook.Admission{Handler: handler}
	server.Register("/"+name+"/", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.URL.Path), []byte(e.WebhookPath(name))) != 1 {
			http.NotFound(w, r)
			return
		}
		hook.ServeHTTP(w, r)
	}))
}
