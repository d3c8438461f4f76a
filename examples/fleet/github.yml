# Save as .github/workflows/rollout.yml. The job in ../ci/ posts the plan on each pull request.
name: Rollout

on:
  push:
    branches: [main]
  schedule:
    - cron: "17 * * * *" # Each run takes the fleet as far as it may go, so one must fall into every window.
  workflow_dispatch:

permissions:
  contents: read

# A stack takes one update at a time, and a rollout is better finished than cancelled.
concurrency:
  group: rollout
  cancel-in-progress: false

jobs:
  up:
    runs-on: ubuntu-latest # It must reach the OpenStack and Kubernetes APIs.
    timeout-minutes: 300
    env:
      STACK: fleet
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

      - name: Write the credentials
        env:
          CLOUDS_YAML: ${{ secrets.ROLLOUT_CLOUDS_YAML }}
          KUBECONFIG_YAML: ${{ secrets.ROLLOUT_KUBECONFIG_YAML }}
        run: |
          umask 077
          printf '%s\n' "$CLOUDS_YAML" > "$RUNNER_TEMP/clouds.yaml"
          printf '%s\n' "$KUBECONFIG_YAML" > "$RUNNER_TEMP/kubeconfig"
          echo "OS_CLIENT_CONFIG_FILE=$RUNNER_TEMP/clouds.yaml" >> "$GITHUB_ENV"
          echo "KUBECONFIG=$RUNNER_TEMP/kubeconfig" >> "$GITHUB_ENV"

      - name: Roll out
        env:
          PULUMI_ACCESS_TOKEN: ${{ secrets.PULUMI_ACCESS_TOKEN }}
        run: pulumi up --stack "$STACK" --yes --skip-preview --continue-on-error

      - name: Say where each cluster stands
        if: ${{ !cancelled() }}
        env:
          PULUMI_ACCESS_TOKEN: ${{ secrets.PULUMI_ACCESS_TOKEN }}
        run: node_modules/.bin/node-rollout status --stack "$STACK"

      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: rollout-reports
          path: .node-rollout/reports/
          include-hidden-files: true
          if-no-files-found: ignore
