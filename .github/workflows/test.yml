name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  kind:
    name: ${{ matrix.script }} with Node ${{ matrix.node }} on Kubernetes ${{ matrix.kubernetes }}
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        include:
          - { node: 20, kubernetes: 1.29.14, helm: 3.14.4, script: "test:core" }
          - { node: 22, kubernetes: 1.31.12, helm: 4.0.0, script: "test:core" }
          - { node: 24, kubernetes: 1.34.0, helm: 4.2.0, script: test }
          - { node: 22, kubernetes: 1.34.0, helm: 4.2.0, script: "test:on-cluster" }
    env:
      ROLLOUT_TEST_CLUSTER: kind
      KIND_IMAGE: kindest/node:v${{ matrix.kubernetes }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: ${{ matrix.node }}
          cache: npm
      - uses: azure/setup-kubectl@v4
        with:
          version: v${{ matrix.kubernetes }}
      - uses: azure/setup-helm@v4
        with:
          version: v3.19.0
      - run: echo "HELM3_DIR=$(dirname "$(command -v helm)")" >>"$GITHUB_ENV"
      - uses: azure/setup-helm@v4
        with:
          version: v${{ matrix.helm }}
      - name: Allow enough file watchers for a hundred pods
        run: sudo sysctl fs.inotify.max_user_instances=1024 fs.inotify.max_user_watches=524288
      - run: sudo apt-get install -y tmux zsh fish
      - run: npm ci
      - run: npm run lint
      - run: npm run typecheck
      - run: npm run ${{ matrix.script }}
