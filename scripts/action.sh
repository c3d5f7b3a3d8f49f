#!/usr/bin/env bash
# The step of action.yml. Its inputs come by the environment, and are never read as shell code.
set -euo pipefail

# xargs splits at blanks and honours quotes, and expands nothing.
lines=$(printf '%s' "$INPUT_ARGS" | xargs printf '%s\n') || { echo "::error::args has a quote that is not closed"; exit 2; }
words=()
while IFS= read -r word; do words+=("$word"); done <<<"$lines"
while read -r image; do [[ -z $image ]] || words+=("--image=$image"); done <<<"${INPUT_IMAGE:-}"
[[ -z ${INPUT_MESSAGE:-} ]] || words+=("--message=${INPUT_MESSAGE:0:4000}")
[[ -z ${INPUT_NOTIFY:-} ]] || words+=("--notify=$INPUT_NOTIFY")

# A runner that cancels the job signals this process alone.
exec node "$(dirname "$0")/../dist/rollout.js" "${words[@]}"
