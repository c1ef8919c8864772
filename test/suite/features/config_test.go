package features_test

import (
	"os"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
)

const configLimit = 1 << 20

func teamConfig(team string) string {
	return "labels: {team: " + team + "}\ntaints: [{key: dedicated, effect: NoSchedule}]\n"
}

func padded(text string, size int) string { return text + "#" + strings.Repeat("x", size-len(text)-1) }

var _ = Describe("The config file", func() {
	It("keeps the spelling of unquoted values, with CRLF and a BOM", func() {
		join("--config=" + newConfig("\ufeff"+strings.ReplaceAll(`---
labels:
  version: 1.10
  gpu: true
  country: NO
  rack: 007
  since: 2024-01-02
  1.20: key
  bare:
  unset: null
annotations:
  notes: |
    two
    lines
taints:
  - key: version
    value: 1.10
    effect: NoSchedule
`, "\n", "\r\n")))
		Expect(node()).To(And(
			HaveLabel("version", "1.10"), HaveLabel("gpu", "true"), HaveLabel("country", "NO"), HaveLabel("rack", "007"),
			HaveLabel("since", "2024-01-02"), HaveLabel("1.20", "key"), HaveLabel("bare", ""), HaveLabel("unset", ""),
			HaveAnnotation("notes", "two\nlines\n"), haveTaints("version=1.10:NoSchedule"),
		))
	})

	It("may be 1 MiB", func() {
		join("--config=" + newConfig(padded(teamConfig("search"), configLimit)))
		Expect(node()).To(HaveLabel("team", "search"))
	})

	It("may hold a bad label, or more annotations than a Node can, and still initialize the Node", func() {
		join("--config=" + newConfig("labels:\n  good: x\n  bad: two words\nannotations:\n  small: x\n  huge: "+strings.Repeat("x", 300<<10)))
		Expect(node()).To(And(HaveLabel("good", "x"), lackLabel("bad"), HaveAnnotation("small", "x"), lackAnnotation("huge")))
		suite.ExpectWarning(worker, "DeclarationSkipped", `"bad"`, "line 3")
		suite.ExpectWarning(worker, "DeclarationSkipped", "annotation huge", "line 6")
	})

	DescribeTable("keeps a new Node uninitialized, with the line and key of each error",
		func(text string, errors ...string) {
			path := newConfig(text)
			register()
			agent := suite.StartAgent(vm, "--config="+path)
			suite.ExpectWarning(worker, "ConfigInvalid", "--config", path)
			for _, pattern := range errors {
				Expect(agent.Logs()).To(MatchRegexp(pattern))
			}
			Expect(node()).To(HaveTaint(harness.UninitializedTaint))
		},
		Entry("unknown keys", "lables: {a: b}\ntaints:\n  - key: a\n    efect: NoSchedule\ngates: {unit: a}\n",
			`line 1: lables: unknown key.* labels`, `line 4: taints\[0\]\.efect: unknown key`, `line 5: gates\.unit: unknown key`),
		Entry("wrong shapes", "labels: [a=b]\nannotations:\n  a: {b: c}\ntaints: {key: a}\nbootTaints: [a:NoSchedule]\ngates: {nics: maybe}\n",
			`line 1: labels: `, `line 3: annotations\.a: `, `line 4: taints: `, `line 5: bootTaints\[0\]: `, `line 6: gates\.nics: `),
		Entry("bad taints", "taints:\n  - {key: a, effect: Never}\n  - {effect: NoSchedule}\n  - {key: b}\n",
			`line 2: taints\[0\]: .*Never`, `line 3: taints\[1\]: .*key`, `line 4: taints\[2\]: .*effect`),
		Entry("a key given twice", "labels:\n  a: b\n  a: c\n", `line 3: labels\.a: .*line 2`),
		Entry("gates that hold nothing", "gates: {nics: true}\n", `line 1: gates: .*bootTaints`),
		Entry("a second document", "labels: {a: b}\n---\nlabels: {c: d}\n", `line 3: .*second`),
		Entry("a tab", "labels:\n\ta: b\n", `line 2`),
		Entry("over 1 MiB", padded(teamConfig("search"), configLimit+1), `limit of 1 MiB`),
	)

	It("keeps a new Node uninitialized until it exists", func() {
		path := filepath.Join(Must(suite.Cluster.TempDir()), "config.yaml")
		register()
		suite.StartAgent(vm, "--config="+path)
		suite.ExpectWarning(worker, "ConfigInvalid", path, "no such file")
		Expect(node()).To(HaveTaint(harness.UninitializedTaint))
		save(path, teamConfig("search"))
		Eventually(node, promptly).Should(And(BeInitialized(), HaveTaint("dedicated")))
	})

	DescribeTable("is followed with no restart, time after time,",
		func(write func(dir, text string)) {
			dir := filepath.Join(Must(suite.Cluster.TempDir()), "yc-node")
			Expect(os.Mkdir(dir, 0o700)).To(Succeed())
			write(dir, teamConfig("first"))
			join("--config=" + filepath.Join(dir, "config.yaml"))
			for _, team := range []string{"second", "third"} {
				write(dir, teamConfig(team))
				Eventually(node, promptly).Should(And(HaveLabel("team", team), HaveTaint("dedicated")))
			}
			Eventually(suite.AgentWrites(worker)).Should(HaveLen(2 + 2))
		},
		Entry("when it is written in place", func(dir, text string) {
			Expect(os.WriteFile(filepath.Join(dir, "config.yaml"), []byte(text), 0o600)).To(Succeed())
		}),
		Entry("through an editor's rename", func(dir, text string) { save(filepath.Join(dir, "config.yaml"), text) }),
		Entry("through a ConfigMap's symlink swap", projectConfigMap),
		Entry("when it is a link to a file elsewhere", func(dir, text string) {
			target := filepath.Join(filepath.Dir(dir), "shared.yaml")
			save(target, text)
			Expect(os.Symlink(target, filepath.Join(dir, "config.yaml"))).To(Or(Succeed(), MatchError(os.ErrExist)))
		}),
	)

	DescribeTable("leaves the last good one in force, with a Warning, when it is",
		func(spoil func(path string), cause string) {
			path := newConfig(teamConfig("search"))
			agent := join("--config=" + path)
			spoil(path)
			suite.ExpectWarning(worker, "ConfigInvalid", path, cause)

			By("going on with the last good one")
			vm.SetAttribute(labelsKey, "later=yes")
			Eventually(node).Should(And(HaveLabel("later", "yes"), HaveLabel("team", "search"), HaveTaint("dedicated")))
			Expect(agent.Ready()).To(Succeed())

			Expect(os.MkdirAll(filepath.Dir(path), 0o700)).To(Succeed())
			save(path, teamConfig("fixed"))
			Eventually(node, promptly).Should(HaveLabel("team", "fixed"))
			Eventually(suite.AgentWarnings(agent, "ConfigInvalid")).Should(BeZero())
		},
		Entry("saved with an error", func(path string) { save(path, "labels: {team: other}\ntanits: []\n") }, "line 2: tanits"),
		Entry("over the limit", func(path string) { save(path, padded("", configLimit+1)) }, "1 MiB"),
		Entry("deleted", func(path string) { Expect(os.Remove(path)).To(Succeed()) }, "no such file"),
		Entry("gone until its folder is made anew", func(path string) { Expect(os.RemoveAll(filepath.Dir(path))).To(Succeed()) }, "no such file"),
		Entry("emptied by a writer that has yet to write", func(path string) { Expect(os.Truncate(path, 0)).To(Succeed()) }, "empty"),
	)
})

// projectConfigMap updates a volume in the kubelet's steps.
func projectConfigMap(dir, text string) {
	GinkgoHelper()
	data := filepath.Join(dir, "..data")
	old, err := os.Readlink(data)
	first := err != nil

	fresh := Must(os.MkdirTemp(dir, ".."))
	Expect(os.WriteFile(filepath.Join(fresh, "config.yaml"), []byte(text), 0o600)).To(Succeed())
	Expect(os.Symlink(filepath.Base(fresh), data+"_tmp")).To(Succeed())
	Expect(os.Rename(data+"_tmp", data)).To(Succeed())
	if first {
		Expect(os.Symlink("..data/config.yaml", filepath.Join(dir, "config.yaml"))).To(Succeed())
	} else {
		Expect(os.RemoveAll(filepath.Join(dir, old))).To(Succeed())
	}
}
