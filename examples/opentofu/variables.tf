variable "cluster" {
  description = "Any name that no other cluster in the project has. It marks the servers, and cannot change."
  type        = string
}

variable "network" {
  description = "The name of the nodes' network."
  type        = string
}

variable "cluster_cidr" {
  description = "The addresses that may reach the nodes."
  type        = string
  default     = "10.0.0.0/8"
}

variable "image" {
  description = "The name of an image with kubeadm."
  type        = string
}

variable "flavor" {
  type    = string
  default = "m1.large"
}

variable "size" {
  type    = number
  default = 3
}

variable "soak" {
  description = "How long the old servers stay after their drain. Null takes the default."
  type        = string
  default     = null
}

variable "kubeadm" {
  type = object({
    kubelet_extra_args      = optional(map(string))
    ignore_preflight_errors = optional(list(string))
  })
  default = null
}
