name: node-rollout
description: Kubernetes node pools on OpenStack, replaced blue/green
runtime:
  name: nodejs
  options:
    # Node strips the types itself, which is quicker than ts-node.
    typescript: false
# Without this, Pulumi would run the library that package.json exports, find no resources, and plan to delete them all.
main: index.ts
