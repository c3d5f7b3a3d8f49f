name: blue-green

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
  release:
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
        run: exec rollout blue-green web --image "$IMAGE" --id "$RELEASE" --check-cmd 'curl -fsS "$ROLLOUT_URL/"'
      - name: Abort
        if: cancelled()
        run: exec rollout abort web --id "$RELEASE" --wait-for-lock 1m
