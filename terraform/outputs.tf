output "rollout_id" {
  description = "New with each rollout. What refers to it waits until the rollout has succeeded."
  value       = terraform_data.rollout.id
}

output "spec" {
  description = "The spec as JSON, for \"node-rollout plan --spec -\" and the other commands."
  value       = local.spec
  sensitive   = true
}

output "owner" {
  description = "What to pass to the command as --owner."
  value       = local.owner
}
