# The agent's own spec. It is mounted in the agent's pods, and nothing in it is sent anywhere.
cluster: prod
cloud: prod
pools:
  workers:
    hooks:
      notify:
        - http: { url: "http://chat-relay.ops.svc/rollouts" }
      postDrain:
        - run: [./note.sh]
  batch: {}
