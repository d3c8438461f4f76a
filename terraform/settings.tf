# Shows in a plan which settings change, with each secret marked as sensitive.

locals {
  secret_keys      = ["hooks", "controlPlane"]
  secret_nova_keys = ["userData", "secrets"]

  shown_nova = try({
    nova = merge(
      var.pool.nova,
      { for key, value in var.pool.nova : key => sensitive(value) if contains(local.secret_nova_keys, key) },
    )
  }, {})
  shown_pool = merge(
    var.pool,
    { for key, value in var.pool : key => sensitive(value) if contains(local.secret_keys, key) },
    local.shown_nova,
  )
}

# A plan respects the marks in triggers_replace. It would print an input in full, as the resource's output.
resource "terraform_data" "settings" {
  triggers_replace = merge(local.given_access, { name = var.name, pool = local.shown_pool })
}
