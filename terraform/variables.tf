variable "name" {
  description = "The pool's name."
  type        = string
  nullable    = false
}

variable "pool" {
  description = "The pool's settings, with the keys of stack config: image, flavor, size, adopt, rollout, hooks and so on."
  type        = any
  nullable    = false
}

variable "cluster" {
  description = "The Magnum cluster, by name or uuid. For Nova pools, a name of your choice."
  type        = string
  nullable    = false
}

variable "cloud" {
  description = "A cloud in clouds.yaml. Defaults to OS_CLOUD, or else the other OS_* variables."
  type        = string
  default     = null
}

variable "region" {
  description = "The OpenStack region. Defaults to the one that the credentials name."
  type        = string
  default     = null
}

variable "kubeconfig" {
  description = "The path of a kubeconfig. Defaults to KUBECONFIG."
  type        = string
  default     = null

  # The error of a failed validation would quote the text.
  sensitive = true

  validation {
    condition     = !can(regex("[\n{]", var.kubeconfig))
    error_message = "Give the path of a kubeconfig, not its text. Write the text to a file first."
  }
}

variable "context" {
  description = "A context in the kubeconfig. Defaults to its current context."
  type        = string
  default     = null
}

variable "owner" {
  description = "The pool's recorded owner, for a pool that has one already. Defaults to a name unique to this module instance."
  type        = string
  default     = null
}

variable "command" {
  description = "How to start node-rollout, such as [\"node_modules/.bin/node-rollout\"]."
  type        = list(string)
  default     = ["node-rollout"]
  nullable    = false

  validation {
    condition     = length(var.command) > 0
    error_message = "Name the program to run, such as [\"node-rollout\"]."
  }
}
