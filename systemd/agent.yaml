# What yc-node-agent declares on this machine's Node. An edit applies without a restart.

#labels:
#  example.com/pool: batch
#taints:
#  - {key: dedicated, value: batch, effect: NoSchedule}
