# The stack's config. The machine that runs it needs OpenStack credentials and no kubeconfig.
config:
  node-rollout:cluster: prod
  node-rollout:pools:
    workers:
      image: ubuntu-k8s-1.34
      flavor: m1.large
      size: 8
      adopt: default-worker
      agent: {}
    # Drains only at night, so it may take days: "pulumi up" does not wait for it.
    batch:
      image: ubuntu-k8s-1.34
      flavor: m1.xlarge
      size: 40
      agent: { wait: false }
      rollout:
        maxSurge: 4
        windows: [{ start: "0 22 * * *", duration: 6h, timeZone: Europe/Berlin }]
