name: canary

on:
  push:
    branches: [main]

permissions:
  contents: read

concurrency: production

env:
  ROLLOUT_PACKAGE: ${{ vars.ROLLOUT_PACKAGE }}
  IMAGE: ${{ vars.IMAGE_REPOSITORY }}:${{ github.sha }}
  RELEASE: run-${{ github.run_id }}

jobs:
  canary:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - name: Install
        run: npm install --global --install-links "$ROLLOUT_PACKAGE"
      - name: Sign in
        env:
          CONFIG: ${{ secrets.KUBECONFIG }}
        run: |
          (umask 077 && printf '%s\n' "$CONFIG" >"$RUNNER_TEMP/kubeconfig")
          echo "KUBECONFIG=$RUNNER_TEMP/kubeconfig" >>"$GITHUB_ENV"
      - name: Release
        run: exec rollout canary web --image "$IMAGE" --id "$RELEASE" --weight 20 --check-http /
      - name: Abort
        if: cancelled()
        run: exec rollout abort web --id "$RELEASE" --wait-for-lock 1m

  promote:
    needs: canary
    # Give this environment required reviewers.
    environment: production
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - name: Install
        run: npm install --global --install-links "$ROLLOUT_PACKAGE"
      - name: Sign in
        env:
          CONFIG: ${{ secrets.KUBECONFIG }}
        run: |
          (umask 077 && printf '%s\n' "$CONFIG" >"$RUNNER_TEMP/kubeconfig")
          echo "KUBECONFIG=$RUNNER_TEMP/kubeconfig" >>"$GITHUB_ENV"
      - name: Promote
        run: exec rollout promote web --id "$RELEASE"

  # The promotion was rejected, or the run was cancelled while it waited or ran.
  abort:
    needs: [canary, promote]
    if: always() && needs.canary.result == 'success' && needs.promote.result != 'success'
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - name: Install
        run: npm install --global --install-links "$ROLLOUT_PACKAGE"
      - name: Sign in
        env:
          CONFIG: ${{ secrets.KUBECONFIG }}
        run: |
          (umask 077 && printf '%s\n' "$CONFIG" >"$RUNNER_TEMP/kubeconfig")
          echo "KUBECONFIG=$RUNNER_TEMP/kubeconfig" >>"$GITHUB_ENV"
      - name: Abort
        run: exec rollout abort web --id "$RELEASE" --wait-for-lock 1m
