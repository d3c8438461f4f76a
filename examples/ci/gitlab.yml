# Add to .gitlab-ci.yml. It needs these CI/CD variables:
#   OS_CLIENT_CONFIG_FILE, KUBECONFIG  of type File, with read-only credentials
#   PULUMI_ACCESS_TOKEN
#   GITLAB_TOKEN                       an access token with the scope api, as a job token cannot write comments
rollout-plan:
  image: node:22
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  # An older run must not overwrite a newer one's comment.
  interruptible: true
  resource_group: rollout-plan-$CI_MERGE_REQUEST_IID
  timeout: 15m
  variables:
    STACK: prod
    OS_CLOUD: prod
  before_script:
    - curl -fsSL https://get.pulumi.com | sh
    - export PATH="$HOME/.pulumi/bin:$PATH"
    - npm ci
  script:
    - export PREVIEW=success PLAN=success
    - pulumi preview --stack "$STACK" --diff --policy-pack node_modules/pulumi-node-rollout/policies || PREVIEW=failure
    - node_modules/.bin/node-rollout plan --stack "$STACK" --format markdown > plan.md || PLAN=failure
    - node node_modules/pulumi-node-rollout/examples/ci/comment.mjs plan.md
    - test "$PREVIEW $PLAN" = "success success"
