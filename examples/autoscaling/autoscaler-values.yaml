# For the cluster-autoscaler Helm chart. It finds groups by role, so a new generation needs no change here.
cloudProvider: magnum
cloudConfigPath: /etc/kubernetes/cloud-config
autoDiscovery:
  clusterName: prod
  roles: [worker]
