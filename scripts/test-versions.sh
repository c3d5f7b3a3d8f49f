#!/usr/bin/env bash
# Runs the core of the suite on each supported Kubernetes, Node and Helm, in a lab of its own.
# Arguments such as 1.31/22/3.19 take the place of the usual rows.
set -uo pipefail
cd "$(dirname "$0")/.." || exit

rows=("$@")
((${#rows[@]})) || rows=(1.29/20/3.14 1.31/22/4.0 1.34/24/4.2)
failed=()

for row in "${rows[@]}"; do
  IFS=/ read -r kubernetes node helm <<<"$row"
  echo "== Kubernetes $kubernetes, Node $node, Helm $helm"
  home=/var/tmp/rollout-versions
  [[ -x $home/node-$node/bin/node ]] || micromamba create -y -q -p "$home/node-$node" -c conda-forge "nodejs=$node"
  PATH=$home/node-$node/bin:$PATH ROLLOUT_TEST_CLUSTER=lab LAB_KUBERNETES=$kubernetes LAB_HELM=$helm \
    LAB_TOOLS=$home/tools-$kubernetes-$helm LAB_DIR=/var/tmp/rollout-lab-versions LAB_PORT=16450 \
    npm run test:core || failed+=("$row")
done

((${#failed[@]} == 0)) || { echo "Failed: ${failed[*]}"; exit 1; }
echo "Passed: ${rows[*]}"
