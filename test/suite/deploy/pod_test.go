package deploy_test

import (
	"context"
	"os"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/yc-node/yc-node/test/fakecloud"
	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
)

// enterPod runs a program with the folder $0 as its read-only root, as user 65534
// with no capabilities. It needs user namespaces, but not root. The host's
// libraries are there because a build with the race detector is not static.
const enterPod = `
for dir in /dev /proc /usr /lib /lib64; do
	if [ -d $dir ]; then mkdir -p "$0$dir" && mount --rbind $dir "$0$dir"; fi
done
touch "$0/entrypoint" && mount --bind "$1" "$0/entrypoint" && shift
mount --rbind "$0" "$0" && mount -o remount,bind,ro "$0"
exec unshare --map-user=65534 --map-group=65534 --root="$0" /entrypoint "$@"`

// pod is a Pod of the installed release, with the files that a kubelet would give it.
type pod struct {
	*corev1.Pod
	root string
}

func agentPodOn(node string) pod {
	GinkgoHelper()
	daemonSet := Must(suite.Cluster.Client.AppsV1().DaemonSets(namespace).Get(context.Background(), harness.AgentName, metav1.GetOptions{}))
	return createPod(daemonSet.Spec.Template, node)
}

func prunerPodOn(node string) pod {
	GinkgoHelper()
	deployment := Must(suite.Cluster.Client.AppsV1().Deployments(namespace).Get(context.Background(), harness.PrunerName, metav1.GetOptions{}))
	return createPod(deployment.Spec.Template, node)
}

func createPod(template corev1.PodTemplateSpec, node string) pod {
	GinkgoHelper()
	template.GenerateName, template.Spec.NodeName = template.Spec.ServiceAccountName+"-", node
	pods := suite.Cluster.Client.CoreV1().Pods(namespace)
	created := Must(pods.Create(context.Background(), &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}, metav1.CreateOptions{}))
	return pod{Pod: created, root: Must(suite.Cluster.TempDir())}
}

func (p pod) token() harness.Identity {
	GinkgoHelper()
	return tokenOf(p.Spec.ServiceAccountName, &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: p.Name, UID: p.UID})
}

func tokenOf(serviceAccount string, boundTo *authenticationv1.BoundObjectReference) harness.Identity {
	GinkgoHelper()
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{BoundObjectRef: boundTo}}
	reply := Must(suite.Cluster.Client.CoreV1().ServiceAccounts(namespace).CreateToken(context.Background(), serviceAccount, request, metav1.CreateOptions{}))
	return harness.Identity{Token: reply.Status.Token}
}

func (p pod) startAgent(vm *fakecloud.VM) *harness.Program {
	GinkgoHelper()
	return suite.LaunchAgent(vm, p.launch(""))
}

func (p pod) startPruner(host *fakecloud.VM) *harness.Program {
	GinkgoHelper()
	launch := p.launch("")
	launch.Host = host
	return suite.LaunchPruner(launch)
}

// launch has the pod's own arguments, environment and volumes. The harness adds
// only the addresses of the fake cloud.
func (p pod) launch(command string) harness.Launch {
	GinkgoHelper()
	p.syncVolumes()
	container := p.Spec.Containers[0]
	// A Service IP that does not work yet, as on a new node.
	env := []string{"KUBERNETES_SERVICE_HOST=127.0.0.1", "KUBERNETES_SERVICE_PORT=" + freePort()}
	for _, variable := range container.Env {
		if value, isSet := p.valueOf(variable); isSet {
			env = append(env, variable.Name+"="+value)
		}
	}
	if command != "" {
		container.Args = nil // kubectl exec passes on only the environment.
	}
	return harness.Launch{
		Command: command,
		Args:    container.Args,
		Env:     env,
		Unset:   []string{"KUBECONFIG", "NODE_NAME", "YANDEX_CLOUD_FOLDER_ID"},
		Wrapper: []string{"unshare", "--map-root-user", "--mount", "sh", "-ec", enterPod, p.root},
	}
}

func (p pod) valueOf(variable corev1.EnvVar) (value string, isSet bool) {
	GinkgoHelper()
	switch source := variable.ValueFrom; {
	case source == nil:
		return variable.Value, true
	case source.FieldRef != nil:
		fields := map[string]string{"spec.nodeName": p.Spec.NodeName, "metadata.namespace": p.Namespace}
		Expect(fields).To(HaveKey(source.FieldRef.FieldPath))
		return fields[source.FieldRef.FieldPath], true
	default:
		data, isSet := secretData(source.SecretKeyRef.Name)[source.SecretKeyRef.Key]
		if !isSet {
			Expect(source.SecretKeyRef.Optional).To(HaveValue(BeTrue()), "a kubelet would not start this pod")
		}
		return string(data), isSet
	}
}

func secretData(name string) map[string][]byte {
	GinkgoHelper()
	return Must(suite.Cluster.Client.CoreV1().Secrets(namespace).Get(context.Background(), name, metav1.GetOptions{})).Data
}

// syncVolumes brings the pod's files up to date with the API server.
func (p pod) syncVolumes() {
	GinkgoHelper()
	sources := map[string]corev1.VolumeSource{}
	for _, volume := range p.Spec.Volumes {
		sources[volume.Name] = volume.VolumeSource
	}
	for _, mount := range p.Spec.Containers[0].VolumeMounts {
		Expect(mount.SubPath).To(BeEmpty(), "a kubelet never updates a subPath")
		writeVolume(filepath.Join(p.root, mount.MountPath), p.filesOf(sources[mount.Name]))
	}
}

func (p pod) filesOf(source corev1.VolumeSource) map[string][]byte {
	GinkgoHelper()
	switch {
	case source.Secret != nil:
		return secretData(source.Secret.SecretName)
	case source.ConfigMap != nil:
		files := map[string][]byte{}
		configMap := Must(suite.Cluster.Client.CoreV1().ConfigMaps(namespace).Get(context.Background(), source.ConfigMap.Name, metav1.GetOptions{}))
		for name, text := range configMap.Data {
			files[name] = []byte(text)
		}
		return files
	case source.HostPath != nil:
		return nil // A host with nothing there, and never this machine's own folder.
	default:
		Expect(source.Projected).NotTo(BeNil(), "the only other volume is the token's, which the API server adds")
		return map[string][]byte{"token": []byte(p.token().Token), "ca.crt": Must(os.ReadFile(suite.Cluster.CAFile())), "namespace": []byte(p.Namespace)}
	}
}

// writeVolume does as a kubelet: it fills a new folder, and swaps the link ..data over to it.
func writeVolume(dir string, files map[string][]byte) {
	GinkgoHelper()
	Expect(os.MkdirAll(dir, 0o755)).To(Succeed())
	version := Must(os.MkdirTemp(dir, ".."))
	for name, content := range files {
		Expect(os.WriteFile(filepath.Join(version, name), content, 0o440)).To(Succeed())
	}
	Expect(os.Symlink(filepath.Base(version), filepath.Join(dir, "..data_tmp"))).To(Succeed())
	Expect(os.Rename(filepath.Join(dir, "..data_tmp"), filepath.Join(dir, "..data"))).To(Succeed())
	for name := range files {
		Expect(os.Symlink(filepath.Join("..data", name), filepath.Join(dir, name))).To(Or(Succeed(), MatchError(os.ErrExist)))
	}
}
