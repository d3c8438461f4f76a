# Workers of a kubeadm cluster that has no Magnum. See docs/guides/nova.md.
# Copy this to Pulumi.<stack>.yaml, and set the token in encrypted form:
#   pulumi config set --secret --path 'node-rollout:pools.ingress.nova.secrets.token'
config:
  # Any name that no other cluster in the project has. It marks the servers, and cannot change.
  node-rollout:cluster: edge
  node-rollout:pools:
    # A new pool, spread over three zones, that boots from volumes.
    workers:
      image: ubuntu-24.04-k8s-1.34.3
      flavor: m1.large
      size: 6
      nodeLabels: { tier: general }
      rollout: { maxSurge: 3 }
      nova:
        networks: [private]
        securityGroups: [k8s-nodes]
        keyPair: ops
        serverGroup: edge-workers
        zones: [az1, az2, az3]
        bootVolume: { size: 80, type: ssd }
        metadata: { team: platform }
        # Each server gets a short-lived token of its own.
        join: kubeadm

    # Two servers that exist already, and whose successors join through user data. The first "pulumi up" moves nothing.
    ingress:
      image: ubuntu-24.04-k8s-1.33.6
      flavor: m1.medium
      size: 2
      nodeLabels: { tier: ingress }
      nova:
        adopt:
          nodeSelector: { tier: ingress }
          deleteLeftovers: true
        networks: [private]
        securityGroups: [k8s-nodes, web]
        secrets: { token: set-me }
        userData: |
          #!/bin/sh
          kubeadm join 10.0.0.10:6443 --token {{ secrets.token }} \
            --discovery-token-ca-cert-hash sha256:YOUR_CA_HASH
