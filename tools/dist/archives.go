package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"debug/buildinfo"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"testing/fstest"
)

// tree is the files of an archive.
type tree = fstest.MapFS

func program(content []byte) *fstest.MapFile { return &fstest.MapFile{Data: content, Mode: 0o755} }

func tarOf(files fs.FS) ([]byte, error) {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	err := errors.Join(w.AddFS(files), w.Close())
	return out.Bytes(), err
}

func (r *release) pack(name string, files tree) error {
	var out bytes.Buffer
	var err error
	if strings.HasSuffix(name, ".zip") {
		w := zip.NewWriter(&out)
		err = errors.Join(w.AddFS(files), w.Close())
	} else {
		plain, failed := tarOf(files)
		w := gzip.NewWriter(&out)
		_, err = w.Write(plain)
		err = errors.Join(failed, err, w.Close())
	}
	r.files[name] = out.Bytes()
	return err
}

// archives makes, for each platform, the CLI's archive, which is also krew's, and the Helm plugin.
func (r *release) archives(clis map[platform][]byte) (err error) {
	file := func(path string, mode fs.FileMode) *fstest.MapFile {
		content, unread := os.ReadFile(path)
		err = errors.Join(err, unread)
		return &fstest.MapFile{Data: content, Mode: mode}
	}
	folder := &fstest.MapFile{Mode: fs.ModeDir | 0o755}
	var entries []string
	for p, binary := range clis {
		suffix, name := "", fmt.Sprintf("lockstep_%s_%s_%s.tar.gz", r.version, p.os, p.arch)
		files := tree{"LICENSE": file("LICENSE", 0o644), "kubectl_complete-lockstep": program([]byte("#!/bin/sh\nexec kubectl lockstep __complete \"$@\"\n"))}
		if p.os == "windows" {
			suffix, name = ".exe", strings.TrimSuffix(name, ".tar.gz")+".zip"
		}
		files["lockstep"+suffix] = program(binary)
		err = errors.Join(r.pack(name, files), r.pack(fmt.Sprintf("helm-lockstep_%s_%s_%s.tgz", r.version, p.os, p.arch), tree{
			"lockstep": folder, "lockstep/plugin.yaml": file("plugins/helm/plugin.yaml", 0o644),
			"lockstep/plugin.complete": file("plugins/helm/plugin.complete", 0o755), "lockstep/helm-lockstep" + suffix: program(binary),
		}), err)
		entries = append(entries, fmt.Sprintf("    - selector: {matchLabels: {os: %s, arch: %s}}\n      uri: %q\n      sha256: \"%x\"\n      bin: lockstep%s\n",
			p.os, p.arch, strings.TrimPrefix(strings.TrimSuffix(r.url, "/")+"/"+name, "/"), sha256.Sum256(r.files[name]), suffix))
	}
	slices.Sort(entries)
	r.files["lockstep.yaml"] = fmt.Appendf(nil, `apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: lockstep
spec:
  version: v%s
  shortDescription: Keep Secrets and the pods that use them in step
  description: Shows which pods are held or stale, seals Secrets, and checks charts for faults in their Secrets.
  caveats: |
    For completion, give the plugin a second name in krew's bin folder:
      ln -s kubectl-lockstep "${KREW_ROOT:-$HOME/.krew}/bin/kubectl_complete-lockstep"
  platforms:
%s`, r.version, strings.Join(entries, ""))
	return errors.Join(r.pack(fmt.Sprintf("helm-lockstep-pin_%s.tgz", r.version), tree{"lockstep-pin": folder, "lockstep-pin/plugin.yaml": file("plugins/helm-pin/plugin.yaml", 0o644)}), err)
}

// sbom lists, in CycloneDX, the modules that were linked into any binary.
func (r *release) sbom(binaries ...map[platform][]byte) (err error) {
	components := map[string]map[string]string{}
	add := func(name, version string) {
		purl := "pkg:golang/" + name + "@" + version
		components[purl] = map[string]string{"type": "library", "name": name, "version": version, "purl": purl}
	}
	for _, built := range binaries {
		for _, binary := range built {
			info, err := buildinfo.Read(bytes.NewReader(binary))
			if err != nil {
				return err
			}
			add("stdlib", info.GoVersion)
			for _, module := range info.Deps {
				add(module.Path, module.Version)
			}
		}
	}
	r.files["sbom.cdx.json"], err = json.MarshalIndent(map[string]any{
		"bomFormat": "CycloneDX", "specVersion": "1.5", "version": 1,
		"metadata":   map[string]any{"component": map[string]string{"type": "application", "name": "lockstep", "version": r.version}},
		"components": slices.SortedFunc(maps.Values(components), func(a, b map[string]string) int { return strings.Compare(a["purl"], b["purl"]) }),
	}, "", "  ")
	return err
}
