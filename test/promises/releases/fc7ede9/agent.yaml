x-shared: &shared
  team: search
  gpu: false
labels:
  <<: *shared
  gpu: true
  version: 1.10
  none: null
annotations:
  Example.com/Note: "free text: {}"
taints:
  - &dedicated {key: dedicated, value: 1e3, effect: NoSchedule}
  - {<<: *dedicated, effect: PreferNoSchedule}
bootTaints:
  - key: yc-node/booting
    effect: NoExecute
gates:
  units: [containerd, data.mount]
  nics: yes
