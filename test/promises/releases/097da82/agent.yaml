labels: &labels
  gpu: true
  version: 1.10
  none: null
annotations:
  Example.com/Note: "free text: {}"
taints:
  - {key: dedicated, value: 1e3, effect: NoSchedule}
bootTaints:
  - key: yc-node/booting
    effect: NoExecute
gates:
  units: [containerd, data.mount]
  nics: yes
