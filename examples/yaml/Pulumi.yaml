name: nodes
description: Adopts a Magnum cluster's workers, and replaces them when the image changes
runtime: yaml

config:
  cluster: { type: string }
  image: { type: string }
  size: { type: integer }
  soak: { type: string, default: 5m }

resources:
  workers:
    type: node-rollout:NodePool
    properties:
      organization: ${pulumi.organization}
      cluster: ${cluster}
      # The first update moves nothing, so the image, the flavor and the size must be those that this group has.
      adopt: default-worker
      image: ${image}
      flavor: m1.large
      size: ${size}
      rollout:
        maxSurge: 50%
        soak: ${soak}

outputs:
  generation: ${workers.generation}
  nodes: ${workers.nodes}
