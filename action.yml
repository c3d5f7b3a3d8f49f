name: rollout
description: Release on Kubernetes by Recreate, RollingUpdate, Canary or Blue/Green, and roll back in seconds
branding: { icon: upload-cloud, color: blue }

inputs:
  args:
    description: The command line, such as "blue-green web --check-http /". Quotes group words, and nothing is expanded
    required: true
  image:
    description: Values for --image, one a line
  message:
    description: The change cause. Any text is safe here, such as a commit message
  notify:
    description: A webhook for --notify. Empty means none
  working-directory:
    description: Where rollout.yaml and the manifests are
    default: .

outputs:
  outcome:
    description: succeeded, unchanged, paused, detached, aborted, failed or refused
    value: ${{ steps.rollout.outputs.outcome }}
  reason:
    description: A stable word, such as ImagePullFailed
    value: ${{ steps.rollout.outputs.reason }}
  message:
    description: The same for people
    value: ${{ steps.rollout.outputs.message }}
  restored:
    description: Whether a rollback ran to its end
    value: ${{ steps.rollout.outputs.restored }}
  id:
    description: The release's id
    value: ${{ steps.rollout.outputs.id }}
  weight:
    description: The first workload's share on the new version, in percent
    value: ${{ steps.rollout.outputs.weight }}
  preview-service:
    description: The Service in front of a paused green
    value: ${{ steps.rollout.outputs.preview-service }}
  json:
    description: The whole result
    value: ${{ steps.rollout.outputs.json }}

runs:
  using: composite
  steps:
    - name: Build
      shell: bash
      run: test -e "$GITHUB_ACTION_PATH/dist/rollout.js" || (cd "$GITHUB_ACTION_PATH" && npm ci --include=dev --no-audit --no-fund)
    - id: rollout
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_IMAGE: ${{ inputs.image }}
        INPUT_MESSAGE: ${{ inputs.message }}
        INPUT_NOTIFY: ${{ inputs.notify }}
      run: exec bash "$GITHUB_ACTION_PATH/scripts/action.sh"
