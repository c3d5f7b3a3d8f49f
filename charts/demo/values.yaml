image:
  repository: lab/web
  tag: v1
replicas: 10
