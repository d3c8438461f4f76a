apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
mode: iptables
clusterCIDR: 10.78.0.0/16
clientConnection: { kubeconfig: /etc/kubernetes/kubelet.conf }
oomScoreAdj: 0
# With 0, kube-proxy leaves the kernel's own settings alone.
conntrack: { maxPerCore: 0, min: 0, tcpEstablishedTimeout: 0s, tcpCloseWaitTimeout: 0s }
