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

  dynamic "ingress" {
    for_each = length(var.pod_cidrs) > 0 ? [var.pod_cidrs] : []
    content {
      description    = "Pods, over the route table"
      protocol       = "ANY"
      v4_cidr_blocks = ingress.value
    }
  }

  dynamic "ingress" {
    for_each = contains(var.controllers, "load-balancers") ? [[10256, 10256], [30000, 32767]] : []
    content {
      description       = "Load balancers' health checks"
      protocol          = "TCP"
      from_port         = ingress.value[0]
      to_port           = ingress.value[1]
      predefined_target = "loadbalancer_healthchecks"
    }
  }

  dynamic "ingress" {
    for_each = length(var.load_balancer_client_cidrs) > 0 ? ["TCP", "UDP"] : []
    content {
      description    = "Load balancers' clients, to the NodePorts"
      protocol       = ingress.value
      from_port      = 30000
      to_port        = 32767
      v4_cidr_blocks = var.load_balancer_client_cidrs
    }
  }

  egress {
    description    = "The metadata service, the API server, the Compute API and image registries"
    protocol       = "ANY"
    v4_cidr_blocks = ["0.0.0.0/0"]
  }
}
