image:
  repository: lab/web
  tag: v1
replicas: 10
# Runs a Job before each upgrade.
migration: false
