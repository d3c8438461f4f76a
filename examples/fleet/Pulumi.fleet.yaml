config:
  # Every cluster has these pools. A pull request that changes the image changes it for all of them.
  node-rollout:pools:
    workers:
      adopt: default-worker
      image: ubuntu-k8s-1.34-20261201
      flavor: m1.large
      size: 3
      repairAfter: 30m
      rollout:
        whenHeld: return

  node-rollout:clusters:
    # The first wave takes a new image as soon as it is merged.
    staging:
      cloud: staging
      context: staging

    # The second wave follows a day later, each cluster in its own night.
    prod-east:
      cloud: east
      context: prod-east
      pools:
        workers:
          size: 12
          promoteFrom: [{ cluster: staging, after: 1d }]
          rollout:
            windows: [{ start: "0 22 * * MON-THU", duration: 6h, timeZone: America/New_York }]
    prod-west:
      cloud: west
      context: prod-west
      pools:
        workers:
          size: 8
          promoteFrom: [{ cluster: staging, after: 1d }]
          rollout:
            windows: [{ start: "0 22 * * MON-THU", duration: 6h, timeZone: America/Los_Angeles }]
