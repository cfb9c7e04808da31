package main

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"slices"
	"sync"
	"time"
)

// fleet is a small service to deploy to. It keeps everything in memory, and each host serves the artifact of its latest release.
type fleet struct {
	mux   http.ServeMux
	hosts []string

	mu        sync.Mutex
	artifacts map[string]fs.FS
	releases  []release
}

const maxUpload = 64 << 20

func newFleet(hosts ...string) *fleet {
	f := &fleet{hosts: hosts, artifacts: map[string]fs.FS{}}
	f.mux.HandleFunc("GET /hosts", func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(hosts) })
	f.mux.HandleFunc("PUT /artifacts/{digest}", f.upload)
	f.mux.HandleFunc("DELETE /artifacts/{digest}", f.discard)
	f.mux.HandleFunc("PUT /releases/{id}", f.release)
	f.mux.HandleFunc("DELETE /releases/{id}", f.rollBack)
	f.mux.HandleFunc("GET /hosts/{host}/health", f.health)
	f.mux.HandleFunc("GET /hosts/{host}/site/{path...}", f.serve)
	return f
}

func (f *fleet) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.mux.ServeHTTP(w, r)
}

func (f *fleet) upload(w http.ResponseWriter, r *http.Request) {
	packed, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxUpload))
	if err != nil || fmt.Sprintf("%x", sha256.Sum256(packed)) != r.PathValue("digest") {
		http.Error(w, "the upload is too large, or does not match its digest", http.StatusBadRequest)
		return
	}
	files, err := zip.NewReader(bytes.NewReader(packed), int64(len(packed)))
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	f.artifacts[r.PathValue("digest")] = files
}

// discard leaves an artifact that a release still needs.
func (f *fleet) discard(_ http.ResponseWriter, r *http.Request) {
	digest := r.PathValue("digest")
	if !slices.ContainsFunc(f.releases, func(known release) bool { return known.Digest == digest }) {
		delete(f.artifacts, digest)
	}
}

// release does nothing for an id that it has.
func (f *fleet) release(w http.ResponseWriter, r *http.Request) {
	var wanted release
	err := json.NewDecoder(r.Body).Decode(&wanted)
	switch {
	case err != nil || wanted.ID != r.PathValue("id") || !slices.Contains(f.hosts, wanted.Host) || f.artifacts[wanted.Digest] == nil:
		http.Error(w, "a release needs its id, a known host and an uploaded artifact", http.StatusBadRequest)
	case !slices.Contains(f.releases, wanted):
		f.releases = append(f.releases, wanted)
	}
}

func (f *fleet) rollBack(_ http.ResponseWriter, r *http.Request) {
	f.releases = slices.DeleteFunc(f.releases, func(known release) bool { return known.ID == r.PathValue("id") })
}

// serving returns the digest of what a host serves, or "".
func (f *fleet) serving(host string) string {
	for _, r := range slices.Backward(f.releases) {
		if r.Host == host {
			return r.Digest
		}
	}
	return ""
}

func (f *fleet) health(w http.ResponseWriter, r *http.Request) {
	digest := f.serving(r.PathValue("host"))
	if digest == "" {
		http.Error(w, "the host has no release", http.StatusServiceUnavailable)
	} else if _, err := fs.Stat(f.artifacts[digest], "index.html"); err != nil {
		http.Error(w, "the site has no index.html", http.StatusNotFound)
	} else {
		_, _ = io.WriteString(w, digest)
	}
}

func (f *fleet) serve(w http.ResponseWriter, r *http.Request) {
	files := f.artifacts[f.serving(r.PathValue("host"))]
	if files == nil {
		http.NotFound(w, r)
		return
	}
	name := r.PathValue("path")
	if name == "" {
		name = "index.html"
	}
	content, err := fs.ReadFile(files, name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
}
