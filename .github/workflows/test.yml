name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  kind:
    name: ${{ matrix.script }} with Node ${{ matrix.node }} on kind
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        node: [20, 22, 24]
        script: [test]
        include:
          - { node: 22, script: "test:on-cluster" }
    env:
      ROLLOUT_TEST_CLUSTER: kind
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: ${{ matrix.node }}
          cache: npm
      - uses: azure/setup-kubectl@v4
        with:
          version: v1.34.3
      - uses: azure/setup-helm@v4
        with:
          version: v3.19.0
      - run: echo "HELM3_DIR=$(dirname "$(command -v helm)")" >>"$GITHUB_ENV"
      - uses: azure/setup-helm@v4
        with:
          version: v4.2.0
      - name: Allow enough file watchers for a hundred pods
        run: sudo sysctl fs.inotify.max_user_instances=1024 fs.inotify.max_user_watches=524288
      - run: sudo apt-get install -y tmux zsh fish
      - run: npm ci
      - run: npm run lint
      - run: npm run typecheck
      - run: npm run ${{ matrix.script }}
