config:
  node-rollout:cluster: prod
  node-rollout:pools:
    # Change the image, and Nova rebuilds each server with it.
    metal:
      adopt: metal
      image: fedora-coreos-42
      flavor: baremetal.large
      size: 4
      inPlace: { method: rebuild }
      rollout: { bootTimeout: 45m }

    # Change the version, and rebase.sh runs for each node.
    workers:
      adopt: default-worker
      image: fedora-coreos-42
      flavor: m1.large
      size: 8
      inPlace: { method: hook, version: 42.20250914.3.0, versionFrom: osImage }
      hooks:
        update:
          - run: [./rebase.sh, registry.example.com/os/node]
            timeout: 20m
