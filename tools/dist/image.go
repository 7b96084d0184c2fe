package main

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

func (r *release) imageName() string { return "lockstep-operator_" + r.version + ".oci.tar" }

func imageOf(p platform, binary []byte) (v1.Image, error) {
	files, err := tarOf(tree{"lockstep-operator": program(binary)})
	if err != nil {
		return nil, err
	}
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(files)), nil }, tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
	if err != nil {
		return nil, err
	}
	base, err := mutate.ConfigFile(mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON), &v1.ConfigFile{
		OS: p.os, Architecture: p.arch, RootFS: v1.RootFS{Type: "layers"}, Config: v1.Config{Entrypoint: []string{"/lockstep-operator"}, User: "65532"},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(base, layer)
}

// imageArchive makes an OCI layout whose one entry is the image for every architecture.
func (r *release) imageArchive(operators map[platform][]byte) error {
	var index v1.ImageIndex = empty.Index
	for _, p := range slices.SortedFunc(maps.Keys(operators), func(a, b platform) int { return strings.Compare(a.arch, b.arch) }) {
		image, err := imageOf(p, operators[p])
		if err != nil {
			return err
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: p.os, Architecture: p.arch}}})
	}
	dir, err := os.MkdirTemp("", "lockstep-dist")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if _, err := layout.Write(dir, mutate.AppendManifests(empty.Index, mutate.IndexAddendum{Add: index, Descriptor: v1.Descriptor{Annotations: map[string]string{
		"org.opencontainers.image.ref.name": r.version, "io.containerd.image.name": "docker.io/library/lockstep-operator:" + r.version,
	}}})); err != nil {
		return err
	}
	r.files[r.imageName()], err = tarOf(os.DirFS(dir))
	return err
}

// push uses the logins of Docker's or Podman's configuration.
func (r *release) push() error {
	tag, err := name.NewTag(r.image, name.WithDefaultTag(r.version), name.WithDefaultRegistry(""))
	if err != nil || tag.RegistryStr() == "" {
		return errors.New("give IMAGE=REGISTRY/NAME[:TAG]")
	}
	dir, err := os.MkdirTemp("", "lockstep-dist")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if err := unpack(filepath.Join(r.out, r.imageName()), dir); err != nil {
		return fmt.Errorf("%w; run `make dist` first", err)
	}
	outer, err := layout.ImageIndexFromPath(dir)
	if err != nil {
		return err
	}
	entries, err := outer.IndexManifest()
	if err != nil {
		return err
	}
	index, err := outer.ImageIndex(entries.Manifests[0].Digest)
	if err == nil {
		err = remote.WriteIndex(tag, index, remote.WithAuthFromKeychain(authn.DefaultKeychain))
	}
	if err == nil {
		log.Printf("pushed %s", tag.Name())
	}
	return err
}

func unpack(archive, dir string) error {
	content, err := os.ReadFile(archive)
	files := tree{}
	for r := tar.NewReader(bytes.NewReader(content)); err == nil; {
		var header *tar.Header
		if header, err = r.Next(); err == nil && header.Typeflag == tar.TypeReg {
			content, err = io.ReadAll(r)
			files[header.Name] = program(content)
		}
	}
	if !errors.Is(err, io.EOF) {
		return err
	}
	return os.CopyFS(dir, files)
}
