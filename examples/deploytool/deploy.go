package main

import (
	"archive/zip"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"example.com/dagrun/flow"
)

// deployment holds the inputs of a run. A resume and an undo get them back from its record.
type deployment struct{ address, site string }

// archive is a built site on this machine, and artifact one that the fleet has.
type (
	archive  struct{ Path, Digest string }
	artifact struct{ Digest string }
)

// release is one switch of a host to an artifact. The client chooses its ID, so that it can be repeated or taken back unseen.
type release struct{ ID, Host, Digest string }

// rollout is the order of the hosts.
type rollout struct {
	Canary string
	Others []string
}

func (d *deployment) graph() (*flow.Graph, flow.Value[[]release]) {
	g := flow.New("deploytool")
	flow.Input(g, "fleet", &d.address)
	site := flow.Input(g, "site", &d.site)
	remote := flow.Settings{Attempts: 3, Delay: time.Second, Timeout: 5 * time.Minute}

	built := flow.Then(g, "build", site, build)
	uploaded := flow.Then(g, "upload", built, d.upload).With(remote).Undo(d.discard)
	hosts := flow.Task(g, "hosts", d.hosts).With(remote)

	polled := remote
	polled.CheckEvery, polled.CheckTimeout = 200*time.Millisecond, time.Minute
	canary := flow.Then2(g, "canary", hosts, uploaded, func(ctx context.Context, r rollout, a artifact) (release, error) {
		return d.release(ctx, r.Canary, a)
	}).With(polled).Check(d.healthy).Undo(d.rollBack)

	others := flow.Then(g, "approve", hosts, func(_ context.Context, r rollout) ([]string, error) { return r.Others, nil }).
		After(canary).With(flow.Settings{Confirm: "The canary is healthy. Promote to every host?"})
	oneByOne := polled
	oneByOne.Pool = "fleet"
	return g, flow.Map(others, func(host flow.Value[string]) *flow.Step[release] {
		return flow.Then2(g, "promote", host, uploaded, d.release).With(oneByOne).Check(d.healthy).Undo(d.rollBack)
	})
}

func build(ctx context.Context, site string) (archive, error) {
	var packed bytes.Buffer
	w := zip.NewWriter(&packed)
	if err := errors.Join(w.AddFS(os.DirFS(site)), w.Close()); err != nil {
		return archive{}, fmt.Errorf("cannot pack %s: %w", site, err)
	}
	digest := fmt.Sprintf("%x", sha256.Sum256(packed.Bytes()))
	path, err := filepath.Abs(filepath.Join("dist", digest+".zip"))
	if err == nil {
		err = os.MkdirAll(filepath.Dir(path), 0o755)
	}
	if err == nil {
		err = os.WriteFile(path, packed.Bytes(), 0o644)
	}
	fmt.Fprintf(flow.Current(ctx).Log, "packed %d bytes as %.12s\n", packed.Len(), digest)
	return archive{path, digest}, err
}

func (d *deployment) upload(ctx context.Context, built archive) (artifact, error) {
	packed, err := os.ReadFile(built.Path)
	if err != nil {
		return artifact{}, flow.Permanent(err)
	}
	uploaded := artifact{built.Digest}
	if err := flow.Checkpoint(ctx, uploaded); err != nil {
		return artifact{}, err
	}
	_, err = d.request(ctx, http.MethodPut, "/artifacts/"+built.Digest, packed)
	return uploaded, err
}

func (d *deployment) discard(ctx context.Context, a artifact) error {
	_, err := d.request(ctx, http.MethodDelete, "/artifacts/"+a.Digest, nil)
	return err
}

func (d *deployment) hosts(ctx context.Context) (rollout, error) {
	reply, err := d.request(ctx, http.MethodGet, "/hosts", nil)
	if err != nil {
		return rollout{}, err
	}
	var names []string
	if err := json.Unmarshal(reply, &names); err != nil || len(names) == 0 {
		return rollout{}, flow.Permanent(fmt.Errorf("the fleet lists no hosts: %.100q", reply))
	}
	return rollout{names[0], names[1:]}, nil
}

func (d *deployment) release(ctx context.Context, host string, a artifact) (release, error) {
	r := release{ID: flow.Current(ctx).Key, Host: host, Digest: a.Digest}
	// If this process dies during the request, an undo still knows what to roll back.
	if err := flow.Checkpoint(ctx, r); err != nil {
		return release{}, err
	}
	body, _ := json.Marshal(r) // it holds only strings
	_, err := d.request(ctx, http.MethodPut, "/releases/"+r.ID, body)
	return r, err
}

func (d *deployment) healthy(ctx context.Context, r release) error {
	serving, err := d.request(ctx, http.MethodGet, "/hosts/"+r.Host+"/health", nil)
	if err == nil && string(serving) != r.Digest {
		err = fmt.Errorf("%s serves %.12s, not %.12s", r.Host, serving, r.Digest)
	}
	return err
}

func (d *deployment) rollBack(ctx context.Context, r release) error {
	_, err := d.request(ctx, http.MethodDelete, "/releases/"+r.ID, nil)
	return err
}

// request returns the body of the fleet's reply. A refusal is permanent; a fault of the fleet or the network is worth another attempt.
func (d *deployment) request(ctx context.Context, method, path string, body []byte) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, "http://"+d.address+path, bytes.NewReader(body))
	if err != nil {
		return nil, flow.Permanent(err)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if response.StatusCode == http.StatusOK {
		return reply, err
	}
	err = fmt.Errorf("%s %s: %s: %s", method, path, response.Status, bytes.TrimSpace(reply))
	if response.StatusCode < http.StatusInternalServerError {
		err = flow.Permanent(err)
	}
	return nil, err
}
