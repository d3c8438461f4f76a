terraform {
  required_version = ">= 1.4"
}

locals {
  access = {
    cluster    = var.cluster
    cloud      = var.cloud
    region     = var.region
    kubeconfig = var.kubeconfig
    context    = var.context
  }
  spec = merge({ for key, value in local.access : key => value if value != null }, { pools = { (var.name) = var.pool } })

  owner = coalesce(var.owner, "terraform-${terraform_data.pool.id}")
}

# The pool's life. A change updates this resource in place, so only a destroy reaches its provisioner.
resource "terraform_data" "pool" {
  input = { command = var.command, owner = var.owner, spec = local.spec }

  provisioner "local-exec" {
    when        = destroy
    interpreter = concat(["sh", "${path.module}/run.sh"], self.input.command, ["destroy", "--yes", "--spec", "-"])
    command     = "--owner=${coalesce(self.input.owner, "terraform-${self.id}")}"
    environment = { POOL_SPEC = jsonencode(self.input.spec) }
    quiet       = true
  }
}

# One rollout. Replacing it destroys nothing. A failure taints it, so the next apply runs even with the old config.
resource "terraform_data" "rollout" {
  triggers_replace = [terraform_data.pool.id, local.owner, sha256(jsonencode(local.spec))]

  provisioner "local-exec" {
    interpreter = concat(["sh", "${path.module}/run.sh"], var.command, ["apply", "--spec", "-"])
    command     = "--owner=${local.owner}"
    environment = { POOL_SPEC = jsonencode(local.spec) }
    quiet       = true
  }
}
