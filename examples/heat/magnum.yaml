# Drains the nodes of a Magnum cluster before Heat changes or deletes their servers.
#   node-rollout agent --spec examples/heat/magnum.yaml
cluster: prod
heat:
  stackHooks: install
  maxUnavailable: 2
  rollout:
    drainTimeout: 30m
