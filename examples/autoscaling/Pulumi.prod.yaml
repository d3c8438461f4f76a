config:
  node-rollout:cluster: prod
  node-rollout:pools:
    # The autoscaler sets the count. A new image replaces however many nodes there are.
    workers:
      adopt: default-worker
      image: fedora-coreos-42
      flavor: m1.large
      minSize: 3
      maxSize: 12

    # Has no servers until a pod asks for it.
    batch:
      image: fedora-coreos-42
      flavor: m1.xlarge
      minSize: 0
      maxSize: 6
      nodeLabels: { tier: batch }
