package cluster

import (
	"errors"
	"log/slog"

	"github.com/go-logr/logr"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/lockstep-secrets/lockstep/api"
	dopplerapi "github.com/lockstep-secrets/lockstep/api/doppler/v1alpha1"
	sealedapi "github.com/lockstep-secrets/lockstep/api/sealed/v1alpha1"
	"github.com/lockstep-secrets/lockstep/api/v1alpha1"
)

// Clients talk to the API server over one connection. None of them has a cache.
type Clients struct {
	client.Client
	Typed    kubernetes.Interface
	Dynamic  dynamic.Interface
	Metadata metadata.Interface
}

// Connect makes the clients. It sends no request.
func Connect(config *rest.Config) (*Clients, error) {
	config = rest.CopyConfig(config)
	config.QPS = -1 // the API server's own fairness rules set the pace
	config.UserAgent = api.FieldManager
	if config.WarningHandler == nil {
		config.WarningHandler = rest.NoWarnings{} // another webhook's warning may quote the Secret that was sent
	}
	types := runtime.NewScheme()
	httpClient, err := rest.HTTPClientFor(config)
	if err := errors.Join(err, scheme.AddToScheme(types), apiextensionsv1.AddToScheme(types), sealedapi.AddToScheme(types), v1alpha1.AddToScheme(types), dopplerapi.AddToScheme(types)); err != nil {
		return nil, err
	}
	generic, err1 := client.New(config, client.Options{Scheme: types, HTTPClient: httpClient, Log: logr.FromSlogHandler(slog.DiscardHandler), FieldOwner: api.FieldManager})
	untyped, err2 := dynamic.NewForConfigAndClient(config, httpClient)
	meta, err3 := metadata.NewForConfigAndClient(config, httpClient)
	config.ContentType = runtime.ContentTypeProtobuf
	typed, err4 := kubernetes.NewForConfigAndClient(config, httpClient)
	return &Clients{Client: generic, Typed: typed, Dynamic: untyped, Metadata: meta}, errors.Join(err1, err2, err3, err4)
}
