package kube

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	_ "k8s.io/client-go/plugin/pkg/client/auth" // The auth providers that kubectl has.
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/yc-node/yc-node/internal/textfile"
)

// load returns the client's settings, and the kubeconfig that they came from, if any.
func (t Target) load() (*rest.Config, *clientcmdapi.Config, error) {
	if t.Kubeconfig == "" && t.Context != "" {
		return nil, nil, errors.New("not given, and --context needs one; pass the flag or set KUBECONFIG")
	}
	if t.Kubeconfig == "" {
		config, err := rest.InClusterConfig()
		if errors.Is(err, rest.ErrNotInCluster) {
			return nil, nil, errors.New("not given, and this program is not running in a pod; pass the flag or set KUBECONFIG")
		}
		return config, nil, err
	}
	paths := filepath.SplitList(t.Kubeconfig)
	for _, path := range paths {
		// client-go would hang on a pipe, and pass over a missing file, which only a list may have.
		_, err := textfile.Read(path)
		if err != nil && (len(paths) == 1 || !errors.Is(err, fs.ErrNotExist)) {
			return nil, nil, err
		}
	}
	rules := &clientcmd.ClientConfigLoadingRules{Precedence: paths}
	kubeconfig, err := rules.Load()
	if err != nil {
		// A YAML error can quote the file, and so a token.
		return nil, nil, fmt.Errorf("%s is not a valid kubeconfig; `kubectl config view --kubeconfig FILE` shows what is wrong", t.Kubeconfig)
	}
	if t.Context != "" && kubeconfig.Contexts[t.Context] == nil {
		return nil, nil, fmt.Errorf("%s has no context %.80q; --context takes one of: %s",
			t.Kubeconfig, t.Context, strings.Join(slices.Sorted(maps.Keys(kubeconfig.Contexts)), ", "))
	}
	config, err := clientcmd.NewNonInteractiveClientConfig(*kubeconfig, t.Context, &clientcmd.ConfigOverrides{}, rules).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, nil, fmt.Errorf("%s names no cluster; check its current-context, or pass --context", t.Kubeconfig)
	}
	return config, kubeconfig, err
}

// HomeKubeconfig returns the file that kubectl reads by default. It is "" in a pod,
// and where there is no such file.
func HomeKubeconfig() string {
	home, err := os.UserHomeDir()
	if err != nil || os.Getenv("KUBERNETES_SERVICE_HOST") != "" {
		return ""
	}
	path := filepath.Join(home, clientcmd.RecommendedHomeDir, clientcmd.RecommendedFileName)
	if _, err := os.Stat(path); err != nil {
		return ""
	}
	return path
}

func transportFor(config *rest.Config) (http.RoundTripper, error) {
	if config.AuthProvider == nil {
		return rest.TransportFor(config)
	}
	// client-go keeps one OIDC provider for each address, and would ignore the tokens
	// of a replaced kubeconfig. So the tokens are made part of that address.
	settings := maps.Clone(config.AuthProvider.Config)
	cacheKey := config.Host + " " + settings["id-token"] + " " + settings["refresh-token"]
	provider, err := rest.GetAuthProvider(cacheKey,
		&clientcmdapi.AuthProviderConfig{Name: config.AuthProvider.Name, Config: settings}, saveIfWritable{config.AuthConfigPersister})
	if err != nil {
		return nil, err
	}
	config.AuthProvider = nil
	config.Wrap(provider.WrapTransport)
	return rest.TransportFor(config)
}

// saveIfWritable saves renewed tokens in the kubeconfig, as kubectl does. A daemon's
// is often read-only, and the tokens then stay in memory.
type saveIfWritable struct {
	file rest.AuthProviderConfigPersister
}

func (s saveIfWritable) Persist(settings map[string]string) error {
	_ = s.file.Persist(settings)
	return nil
}
