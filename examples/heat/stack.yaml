# The same for a stack of your own, whose group "workers" is made of nested stacks with a resource "server".
#   node-rollout agent --spec examples/heat/stack.yaml
heat:
  stacks: [edge]
  servers: [workers/*/server]
  stackHooks: install
  warnBefore: 20m
