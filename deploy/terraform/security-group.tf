resource "yandex_vpc_security_group" "nodes" {
  folder_id  = var.folder_id
  network_id = var.network_id
  name       = var.name

  ingress {
    description       = "Nodes of this group"
    protocol          = "ANY"
    predefined_target = "self_security_group"
  }

  dynamic "ingress" {
    for_each = length(var.cluster_cidrs) > 0 ? [var.cluster_cidrs] : []
    content {
      description    = "The control plane and other nodes"
      protocol       = "ANY"
      v4_cidr_blocks = ingress.value
    }
  }

  dynamic "ingress" {
    for_each = length(var.ssh_cidrs) > 0 ? [var.ssh_cidrs] : []
    content {
      description    = "SSH"
      protocol       = "TCP"
      port           = 22
      v4_cidr_blocks = ingress.value
    }
  }

  egress {
    description    = "The metadata service, the API server, the Compute API and image registries"
    protocol       = "ANY"
    v4_cidr_blocks = ["0.0.0.0/0"]
  }
}
