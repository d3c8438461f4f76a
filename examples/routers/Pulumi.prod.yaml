config:
  node-rollout:cluster: prod
  node-rollout:pools:
    # Routers on the host's network, behind a balancer of your own.
    routers:
      image: ubuntu-k8s-1.34
      flavor: m1.large
      size: 2
      nodeLabels: { role: router }
      rollout:
        soak: 10m
      hooks:
        loadBalancers:
          - pool: ingress-http
            waitForPods: { namespace: ingress, labels: { app: router } }
          - pool: ingress-https
            waitForPods: { namespace: ingress, labels: { app: router } }
            drain: 2m
        silences:
          - url: https://alertmanager.example.com
          - url: https://alertmanager.example.com
            matchers: ['instance=~"{{address}}:[0-9]+"']
        nodeReady:
          - job:
              image: busybox:1.37
              command: [nslookup, kubernetes.default.svc.cluster.local]
              onNode: true
            timeout: 2m
        soak:
          - prometheus:
              url: https://prometheus.example.com
              query: |
                sum(rate(haproxy_frontend_http_responses_total{code="5xx"}[2m]))
                  / sum(rate(haproxy_frontend_http_responses_total[2m]))
              max: 0.01

    # Workers whose ingress pods are behind a Service of type LoadBalancer.
    workers:
      image: ubuntu-k8s-1.34
      flavor: m1.large
      size: 4
      hooks:
        loadBalancers:
          - service: ingress-nginx/ingress-nginx-controller
        canary:
          - run: [sleep, 60]
          - prometheus:
              url: https://prometheus.example.com
              query: ALERTS{alertstate="firing", severity="page"}
              max: 0
              ifEmpty: pass
