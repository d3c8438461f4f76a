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
  given_access = { for key, value in local.access : key => value if nonsensitive(sensitive(value != null)) }

  # Terraform hides all that a provisioner prints if any of its arguments is sensitive, so this has no such mark.
  # It must reach no resource's attribute as it is.
  spec = nonsensitive(sensitive(jsonencode(merge(local.given_access, { pools = { (var.name) = var.pool } }))))

  owner = coalesce(var.owner, "terraform-${terraform_data.pool.id}")
}

# The pool's identity.
resource "terraform_data" "pool" {
  # Release 0.1.0 kept the spec in this resource's input. Until an apply has cleared that, the destroy is done here.
  provisioner "local-exec" {
    when        = destroy
    interpreter = self.input == null ? ["true"] : concat(["sh", "${path.module}/run.sh"], self.input.command, ["destroy", "--yes", "--spec", "-"])
    command     = "--owner=${try(coalesce(self.input.owner), "terraform-${self.id}")}"
    environment = { POOL_SPEC = try(jsonencode(self.input.spec), "") }
    quiet       = true
  }
}

# One rollout. Replacing it destroys nothing. A failure taints it, so the next apply runs even with the old config.
resource "terraform_data" "rollout" {
  triggers_replace = [terraform_data.pool.id, local.owner, sensitive(sha256(local.spec))]

  # A rollout that fails or is killed may have made servers, which a destroy has to find.
  depends_on = [terraform_data.deletion]

  provisioner "local-exec" {
    interpreter = concat(["sh", "${path.module}/run.sh"], var.command, ["apply", "--spec", "-"])
    command     = "--owner=${local.owner}"
    environment = { POOL_SPEC = local.spec }
    quiet       = true
  }

  # The error of a variable's validation would quote the caller's source, secrets included.
  lifecycle {
    precondition {
      condition     = try(trimspace(lower(var.pool.rollout.whenHeld)), "") != "return"
      error_message = "Remove rollout.whenHeld. Terraform would take a held rollout for a finished one, and never go on with it."
    }
  }
}
