variables:
  IMAGE: $CI_REGISTRY_IMAGE:$CI_COMMIT_SHA
  RELEASE: pipeline-$CI_PIPELINE_ID

.rollout:
  stage: deploy
  image: node:22
  resource_group: production
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  before_script:
    - npm install --global --install-links "$ROLLOUT_PACKAGE"
  after_script:
    - if [ "$CI_JOB_STATUS" = canceled ]; then rollout abort web --id "$RELEASE" --wait-for-lock 1m; fi
  artifacts:
    when: always
    paths: [rollout.md]

canary:
  extends: .rollout
  script:
    - exec rollout canary web --image "$IMAGE" --id "$RELEASE" --weight 20 --check-http / --report rollout.md

promote:
  extends: .rollout
  needs: [canary]
  when: manual
  # Protect this environment, to choose who may promote.
  environment: production
  script:
    - exec rollout promote web --id "$RELEASE" --report rollout.md

abort:
  extends: .rollout
  needs: [canary]
  when: manual
  script:
    - exec rollout abort web --id "$RELEASE" --report rollout.md
