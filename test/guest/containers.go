package guest

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
)

// HelperImage runs the helper, whose command comes in a container's args.
const HelperImage = "registry.example.com/helper:1"

// pauseImage is the sandbox_image of containerd's config.
const pauseImage = "registry.example.com/pause:1"

// Container is a container image of one layer.
type Container struct {
	Name string
	// Files has the host's path for each path in the image.
	Files  map[string]string
	Config ContainerConfig
}

// ContainerConfig is the part of an image's config that says how to run it.
type ContainerConfig struct {
	User       string
	Env        []string
	Entrypoint []string
}

// HelperContainers are HelperImage, and the image of every pod's sandbox.
func (i Image) HelperContainers() []Container {
	files := map[string]string{"/helper": i.Helper()}
	return []Container{
		{Name: pauseImage, Files: files, Config: ContainerConfig{Entrypoint: []string{"/helper", "pause"}}},
		{Name: HelperImage, Files: files, Config: ContainerConfig{Entrypoint: []string{"/helper"}}},
	}
}

// Load gives the guest's containerd images, as a pull would.
func (g *Guest) Load(ctx context.Context, containers ...Container) error {
	archive, err := archiveOf(containers)
	if err != nil {
		return err
	}
	// A guest runs commands before its containerd listens.
	const script = "until ctr version </dev/null &>/dev/null; do sleep 1; done; ctr --connect-timeout 10m --namespace k8s.io images import -"
	_, err = g.Run(ctx, script, bytes.NewReader(archive))
	return err
}

// archiveOf returns images as `docker save` does.
func archiveOf(containers []Container) ([]byte, error) {
	files := map[string][]byte{}
	var manifest []map[string]any
	for _, container := range containers {
		layer, err := layerOf(container.Files)
		if err != nil {
			return nil, err
		}
		layerID := fmt.Sprintf("%x", sha256.Sum256(layer))
		config, err := json.Marshal(map[string]any{
			"architecture": "amd64", "os": "linux", "config": container.Config,
			"rootfs": map[string]any{"type": "layers", "diff_ids": []string{"sha256:" + layerID}},
		})
		if err != nil {
			return nil, err
		}
		configID := fmt.Sprintf("%x", sha256.Sum256(config))
		files[layerID], files[configID] = layer, config
		manifest = append(manifest, map[string]any{"Config": configID, "Layers": []string{layerID}, "RepoTags": []string{container.Name}})
	}
	var err error
	files["manifest.json"], err = json.Marshal(manifest)
	if err != nil {
		return nil, err
	}
	return tarOf(files)
}

func layerOf(paths map[string]string) ([]byte, error) {
	files := map[string][]byte{}
	for inImage, onHost := range paths {
		content, err := os.ReadFile(onHost)
		if err != nil {
			return nil, err
		}
		files[strings.TrimPrefix(inImage, "/")] = content
	}
	return tarOf(files)
}

func tarOf(files map[string][]byte) ([]byte, error) {
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if err := writer.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(files[name]))}); err != nil {
			return nil, err
		}
		if _, err := writer.Write(files[name]); err != nil {
			return nil, err
		}
	}
	err := writer.Close()
	return archive.Bytes(), err
}
