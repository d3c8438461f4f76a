# Save as .github/workflows/rollout-plan.yml.
name: Rollout plan

on: pull_request

permissions:
  contents: read
  pull-requests: write

# An older run must not overwrite a newer one's comment.
concurrency:
  group: rollout-plan-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  plan:
    # A pull request from a fork gets no secrets.
    if: github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest # It must reach the OpenStack and Kubernetes APIs.
    timeout-minutes: 15
    env:
      STACK: prod
      OS_CLOUD: prod
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-node@v4
        with:
          node-version: 22
          cache: npm
      - uses: pulumi/actions@v6 # With no command, it only installs the CLI.
      - run: npm ci

      - name: Write the read-only credentials
        env:
          CLOUDS_YAML: ${{ secrets.CLOUDS_YAML }}
          KUBECONFIG_YAML: ${{ secrets.KUBECONFIG_YAML }}
        run: |
          umask 077
          printf '%s\n' "$CLOUDS_YAML" > "$RUNNER_TEMP/clouds.yaml"
          printf '%s\n' "$KUBECONFIG_YAML" > "$RUNNER_TEMP/kubeconfig"
          echo "OS_CLIENT_CONFIG_FILE=$RUNNER_TEMP/clouds.yaml" >> "$GITHUB_ENV"
          echo "KUBECONFIG=$RUNNER_TEMP/kubeconfig" >> "$GITHUB_ENV"

      - name: Preview with the policy pack
        id: preview
        env:
          PULUMI_ACCESS_TOKEN: ${{ secrets.PULUMI_ACCESS_TOKEN }}
        run: pulumi preview --stack "$STACK" --diff --policy-pack node_modules/pulumi-node-rollout/policies

      - name: Plan
        id: plan
        if: ${{ !cancelled() && steps.preview.outcome != 'skipped' }}
        env:
          PULUMI_ACCESS_TOKEN: ${{ secrets.PULUMI_ACCESS_TOKEN }}
        run: node_modules/.bin/node-rollout plan --stack "$STACK" --format markdown > plan.md

      - name: Keep one comment up to date
        if: ${{ !cancelled() && steps.plan.outcome != 'skipped' }}
        env:
          GITHUB_TOKEN: ${{ github.token }}
          PULL_REQUEST: ${{ github.event.pull_request.number }}
          PREVIEW: ${{ steps.preview.outcome }}
        run: node node_modules/pulumi-node-rollout/examples/ci/comment.mjs plan.md
