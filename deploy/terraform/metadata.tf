locals {
  kubelet_args = [for flag, value in merge(var.kubelet_args, { cloud-provider = "external" }) : "${flag}=${value}"]

  # The kubelet's own spelling, which is what the agent reads.
  node_labels = join(",", [for key, value in var.node_labels : "${key}=${value}"])
  taints = {
    for key, taints in { k8s-node-taints = var.node_taints, k8s-node-boot-taints = var.node_boot_taints } :
    key => join(",", [for taint in taints : taint.value == "" ? "${taint.key}:${taint.effect}" : "${taint.key}=${taint.value}:${taint.effect}"])
    if length(taints) > 0
  }

  # The operator's text goes in with no brace, which the instance group or cloud-init's Jinja might expand.
  user_data = templatefile("${path.module}/cloud-init.yaml.tftpl", {
    name                = var.name
    hostname_is_vm_name = var.hostname_is_vm_name
    ssh_public_keys     = replace(jsonencode([for key in var.ssh_public_keys : trimspace(key)]), "{", "\\u007b")
    kubeadm_env         = base64encode("KUBELET_EXTRA_ARGS=${join(" ", formatlist("--%s", local.kubelet_args))}\n")
    k3s_config          = base64encode(yamlencode({ "kubelet-arg+" = local.kubelet_args }))
    join_script         = base64encode(replace(trimspace(trimprefix(var.join_script, "\uFEFF")), "\r\n", "\n"))
  })

  metadata = merge(
    { user-data = local.user_data },
    local.node_labels == "" ? {} : { k8s-node-labels = local.node_labels },
    local.taints,
  )
}
