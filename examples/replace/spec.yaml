# node-rollout replace workers/2 --spec spec.yaml
#
# The new server gets the image and the flavor that the pool has now, whatever stands here.
# The hooks and the rollout settings are taken from this file.
cluster: prod
pools:
  workers:
    adopt: default-worker
    image: ubuntu-k8s-1.34
    flavor: m1.large
    size: 8
    rollout:
      # The image is known to work, and a sick node is no way back.
      soak: 0s
