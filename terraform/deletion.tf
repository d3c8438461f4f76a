# Drains and deletes the pool on a destroy, with the spec of the last apply.
#
# A destroy provisioner can read only its own resource, and the only attribute that changes without a replacement is
# input. terraform_data copies that to its output, which plans print even if it is sensitive:
# https://github.com/hashicorp/terraform/issues/35609
# So the input holds the spec encrypted, under a key in triggers_replace, which plans do hide. This keeps the spec out
# of plans, and not from whoever can read the state.
#
# Terraform has no symmetric cipher, so this is SHA-256 in counter mode: each digit of the spec's base64 is shifted
# along the alphabet by a hash of the key, the nonce and its position. A shift of 2 turns "A" into "C", and "=" into "B".

resource "terraform_data" "key" {
  triggers_replace = sensitive(uuid())

  lifecycle {
    ignore_changes = [triggers_replace]
  }
}

locals {
  alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/="
  digits   = split("", local.alphabet)
  key      = nonsensitive(sensitive(terraform_data.key.triggers_replace))

  # A delete boots no server, and user data would make the cipher slow: Terraform evaluates it digit by digit.
  nova_to_delete = try({
    nova = { for key, value in var.pool.nova : key => value if !contains(local.secret_nova_keys, key) }
  }, {})
  spec_to_delete = nonsensitive(sensitive(jsonencode(
    merge(local.given_access, { pools = { (var.name) = merge(var.pool, local.nova_to_delete) } })
  )))

  # Each spec has a nonce of its own, so that no two are shifted alike.
  nonce = sha256("${local.key} nonce ${sha256(local.spec_to_delete)}")
  encrypted_spec = join("", [
    for at, digit in split("", base64encode(local.spec_to_delete)) :
    element(local.digits, index(local.digits, digit) + parseint(substr(sha256("${local.key} ${local.nonce} ${at}"), 0, 7), 16))
  ])
}

# A change updates this resource in place, so only a destroy reaches its provisioner.
resource "terraform_data" "deletion" {
  triggers_replace = [terraform_data.pool.id, sensitive(local.key)]

  input = {
    command  = var.command
    owner    = local.owner
    alphabet = local.alphabet
    nonce    = local.nonce
    spec     = local.encrypted_spec
  }

  provisioner "local-exec" {
    when        = destroy
    interpreter = concat(["sh", "${path.module}/run.sh"], self.input.command, ["destroy", "--yes", "--spec", "-"])
    command     = "--owner=${self.input.owner}"
    quiet       = true

    # This shifts each digit back. A negative offset counts from the end of the alphabet.
    environment = {
      POOL_SPEC = base64decode(join("", [
        for at, digit in split("", self.input.spec) :
        substr(self.input.alphabet, (
          index(split("", self.input.alphabet), digit) -
          parseint(substr(sha256("${nonsensitive(sensitive(self.triggers_replace[1]))} ${self.input.nonce} ${at}"), 0, 7), 16)
        ) % length(self.input.alphabet), 1)
      ]))
    }
  }
}
