// Package harness runs the built programs on Linux against a real etcd and
// kube-apiserver and a fake cloud, all on loopback.
//
// It returns errors and knows no test framework, so that the demo and the
// benchmarks can use it. Specs reach it through test/suite/support:
//
//	var suite = support.NewSuite(harness.Options{})
//
//	func TestAgent(t *testing.T) { support.Run(t, "Agent") }
//
//	var _ = It("initializes a new Node", func() {
//		vm := suite.AddVM("worker-1")
//		suite.StartAgent(vm)
//		suite.StartKubelet(harness.KubeletOptions{Name: "worker-1"})
//		Eventually(suite.Node("worker-1")).Should(support.BeInitialized())
//	})
//
// Whatever a Cluster starts ends with Cluster.Stop, or with this process,
// however that dies. Its files go the same way.
package harness
