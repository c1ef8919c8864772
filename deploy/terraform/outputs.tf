output "pruner_service_account_id" {
  description = "The account with compute.auditor on the folder: attach it to other VMs, or make a key for it."
  value       = yandex_iam_service_account.pruner.id
}

output "security_group_id" {
  description = "The nodes' security group, for the control plane's rules."
  value       = yandex_vpc_security_group.nodes.id
}

output "instance_group_id" {
  description = "The instance group."
  value       = yandex_compute_instance_group.nodes.id
}

output "controller_service_account_id" {
  description = "Create a key for this account, and put it in the Secret that controller.existingSecret names."
  value       = one(yandex_iam_service_account.controller[*].id)
}
