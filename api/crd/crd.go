// Package crd embeds the definitions of the kinds that Lockstep can serve.
package crd

import _ "embed"

// SealedSecret is the CRD that the operator creates where the cluster has none.
//
//go:embed bitnami.com_sealedsecrets.yaml
var SealedSecret []byte

// DopplerSecret is the CRD that the operator creates where the cluster has none.
//
//go:embed secrets.doppler.com_dopplersecrets.yaml
var DopplerSecret []byte
