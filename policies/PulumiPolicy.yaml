description: No Kubernetes node is removed before it is drained
runtime: nodejs
