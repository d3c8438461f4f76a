# Workers of a kubeadm cluster, as plain Nova servers. docs/guides/terraform.md says how to install the provider.
terraform {
  required_providers {
    noderollout = { source = "terraform.local/node-rollout/noderollout" }
    openstack   = { source = "terraform-provider-openstack/openstack", version = "~> 3.4" }
  }
}

data "openstack_networking_network_v2" "nodes" {
  name = var.network
}

# A newer upload under this name has another id, so the next apply rolls the pool.
data "openstack_images_image_v2" "nodes" {
  name        = var.image
  most_recent = true
}

resource "openstack_networking_secgroup_v2" "nodes" {
  name = "${var.cluster}-workers"
}

resource "openstack_networking_secgroup_rule_v2" "from_cluster" {
  security_group_id = openstack_networking_secgroup_v2.nodes.id
  direction         = "ingress"
  ethertype         = "IPv4"
  remote_ip_prefix  = var.cluster_cidr
}

resource "noderollout_pool" "workers" {
  cluster = var.cluster
  name    = "workers"
  image   = data.openstack_images_image_v2.nodes.id
  flavor  = var.flavor
  size    = var.size

  rollout = { max_surge = "50%", soak = var.soak }

  nova = {
    networks = [data.openstack_networking_network_v2.nodes.id]
    # Through the rule, so that no server boots before the cluster can reach it.
    security_groups = [openstack_networking_secgroup_rule_v2.from_cluster.security_group_id]
    join            = "kubeadm"
    kubeadm         = var.kubeadm
  }

  timeouts {
    update = "2h"
  }
}

output "nodes" {
  value = noderollout_pool.workers.nodes
}
