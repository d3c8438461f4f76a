# A kubeadm cluster. Set the secrets with:
#   pulumi config set --secret --path 'node-rollout:pools.control.nova.secrets.token' "$(kubeadm token create)"
# and likewise certificateKey, from "kubeadm init phase upload-certs --upload-certs". That key lasts two hours.
config:
  node-rollout:cluster: prod
  node-rollout:pools:
    control:
      image: ubuntu-k8s-1.34
      flavor: m1.large
      size: 3
      onDelete: retain
      controlPlane:
        etcd:
          # From /etc/kubernetes/pki/etcd/ on any control-plane node.
          ca: pki/ca.crt
          cert: pki/healthcheck-client.crt
          key: pki/healthcheck-client.key
      nova:
        adopt:
          nodeSelector: { node-role.kubernetes.io/control-plane: "" }
        networks: [cluster]
        securityGroups: [control-plane]
        zones: [az1, az2, az3]
        secrets: { token: set-me, certificateKey: set-me }
        userData: |
          #!/bin/sh
          kubeadm join api.prod.example.com:6443 --control-plane \
            --token {{ secrets.token }} --certificate-key {{ secrets.certificateKey }} \
            --discovery-token-ca-cert-hash "sha256:$(cat /etc/cluster-ca-hash)"

    # It waits for the control plane without being told to.
    workers:
      image: ubuntu-k8s-1.34
      flavor: m1.xlarge
      size: 6
      nova:
        networks: [cluster]
        securityGroups: [workers]
        secrets: { token: set-me }
        userData: |
          #!/bin/sh
          kubeadm join api.prod.example.com:6443 --token {{ secrets.token }} \
            --discovery-token-ca-cert-hash "sha256:$(cat /etc/cluster-ca-hash)"
