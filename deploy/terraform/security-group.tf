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

  # The provider reads a range of one port back as port, so equal from_port and to_port would differ in every plan.
  dynamic "ingress" {
    for_each = contains(var.controllers, "load-balancers") ? ["TCP"] : []
    content {
      description       = "Load balancers' health checks"
      protocol          = ingress.value
      port              = 10256
      predefined_target = "loadbalancer_healthchecks"
    }
  }

  dynamic "ingress" {
    for_each = contains(var.controllers, "load-balancers") ? ["TCP"] : []
    content {
      description       = "Load balancers' health checks"
      protocol          = ingress.value
      from_port         = 30000
      to_port           = 32767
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
