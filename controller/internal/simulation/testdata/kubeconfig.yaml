# No request leaves the process: the simulation replaces the transport.
apiVersion: v1
kind: Config
current-context: simulation
contexts: [{name: simulation, context: {cluster: simulation}}]
clusters: [{name: simulation, cluster: {server: "http://api.invalid"}}]
